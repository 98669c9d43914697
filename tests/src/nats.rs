//! A NATS cluster of one's own, and just enough of its text protocol to set a stream up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Running, Signal, free_port, wait_until};

/// JetStream servers on loopback, with one stream, `ORDERS`, on the subject `orders`.
#[derive(Debug)]
pub struct Nats {
    nodes: Vec<Node>,
    dir: TempDir,
}

#[derive(Debug)]
struct Node {
    server: Option<Running>,
    port: u16,
    route_port: u16,
}

impl Nats {
    /// The password of the user `remand`.
    pub const PASSWORD: &str = "nat5-marker";
    /// The server's arguments that admit that user.
    pub const LOGIN: [&str; 4] = ["--user", "remand", "--pass", Nats::PASSWORD];

    /// Starts `size` servers, and replicates the stream on all of them.
    pub fn new(size: usize) -> Nats {
        let nodes = (0..size)
            .map(|_| Node { server: None, port: free_port(), route_port: free_port() })
            .collect();
        let mut nats = Nats { nodes, dir: TempDir::new().expect("a scratch directory") };
        (0..size).for_each(|node| nats.start(node));
        let stream =
            json!({ "name": "ORDERS", "subjects": ["orders"], "num_replicas": size }).to_string();
        let created = || nats.request("$JS.API.STREAM.CREATE.ORDERS", &stream);
        wait_until("the stream exists", || {
            created().is_some_and(|reply| reply.get("error").is_none())
        });
        nats
    }

    /// Every server's URL, with commas between.
    pub fn url(&self) -> String {
        let url = |node: &Node| format!("nats://remand:{}@127.0.0.1:{}", Nats::PASSWORD, node.port);
        self.nodes.iter().map(url).collect::<Vec<_>>().join(",")
    }

    /// Starts one server, and waits until it listens.
    pub fn start(&mut self, index: usize) {
        self.start_with(index, &Nats::LOGIN);
    }

    /// [`start`](Self::start), with these arguments in place of [`LOGIN`](Self::LOGIN).
    pub fn start_with(&mut self, index: usize, arguments: &[&str]) {
        let Node { port, route_port, .. } = self.nodes[index];
        let mut command = Command::new("nats-server");
        let options = format!("-js -a 127.0.0.1 -p {port} -sd {index} -n n{index}");
        command
            .args(options.split(' '))
            .args(arguments)
            .current_dir(self.dir.path())
            .stderr(Stdio::null());
        if self.nodes.len() > 1 {
            let routes: Vec<String> = self
                .nodes
                .iter()
                .map(|node| format!("nats://127.0.0.1:{}", node.route_port))
                .collect();
            let own = format!("nats://127.0.0.1:{route_port}");
            command.args([
                "--cluster_name",
                "test",
                "--cluster",
                &own,
                "--routes",
                &routes.join(","),
            ]);
        }
        self.nodes[index].server = Some(Running::start(&mut command));
        wait_until("NATS listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    /// Kills one server.
    pub fn kill(&mut self, index: usize) {
        self.nodes[index].server = None;
    }

    /// Sends one server a signal.
    pub fn signal(&self, index: usize, signal: Signal) {
        self.nodes[index].server.as_ref().expect("the server is running").signal(signal);
    }

    /// Has one server save its state and end.
    pub fn stop(&mut self, index: usize) {
        self.signal(index, Signal::INT);
        self.nodes[index].server.take().expect("the server is running").wait();
    }

    /// Starts a lone server again under this config file, which must admit the user `remand`.
    pub fn restart_under(&mut self, config: &str) {
        std::fs::write(self.dir.path().join("nats.conf"), config).expect("a config can be written");
        self.stop(0);
        self.start_with(0, &["-c", "nats.conf"]);
    }

    /// The port of one server.
    pub fn port(&self, index: usize) -> u16 {
        self.nodes[index].port
    }

    /// Calls JetStream's API at `$JS.API.{endpoint}`, which must succeed.
    #[track_caller]
    pub fn api(&self, endpoint: &str, body: &Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = self.ask(&format!("$JS.API.{endpoint}"), &body, Duration::from_secs(60));
        let reply = reply.expect("the broker answers");
        assert!(reply.get("error").is_none(), "{endpoint}: {reply}");
        reply
    }

    /// Adds messages to the stream, each acknowledged.
    pub fn publish(&self, messages: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut connection = self.connect().expect("a server is running");
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let window: Vec<_> = messages.by_ref().take(2000).collect();
            connection.send("orders", &window).expect("the server listens");
            for _ in &window {
                let reply = connection.receive(Duration::from_secs(60));
                assert!(reply.as_ref().is_some_and(|reply| reply["seq"].is_u64()), "{reply:?}");
            }
        }
    }

    /// What the broker says of a consumer, if it answers and has it.
    pub fn consumer(&self, name: &str) -> Option<Value> {
        self.request(&format!("$JS.API.CONSUMER.INFO.ORDERS.{name}"), "")
            .filter(|reply| reply.get("error").is_none())
    }

    /// How many messages the consumer has yet to acknowledge, delivered or not.
    pub fn outstanding(&self, name: &str) -> Option<u64> {
        let info = self.consumer(name)?;
        Some(info["num_pending"].as_u64()? + info["num_ack_pending"].as_u64()?)
    }

    /// Sends a request, and returns its answer if one comes and is JSON.
    pub fn request(&self, subject: &str, body: &str) -> Option<Value> {
        self.ask(subject, body, Duration::from_secs(2))
    }

    fn ask(&self, subject: &str, body: &str, patience: Duration) -> Option<Value> {
        let mut connection = self.connect()?;
        connection.send(subject, &[body])?;
        connection.receive(patience)
    }

    fn connect(&self) -> Option<Connection> {
        let mut stream =
            self.nodes.iter().find_map(|node| TcpStream::connect(("127.0.0.1", node.port)).ok())?;
        let hello = json!({ "verbose": false, "user": "remand", "pass": Nats::PASSWORD });
        let inbox = format!("_INBOX.{}", stream.local_addr().ok()?.port());
        write!(stream, "CONNECT {hello}\r\nSUB {inbox} 1\r\n").ok()?;
        Some(Connection { stream: BufReader::new(stream), inbox })
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    inbox: String,
}

impl Connection {
    fn send(&mut self, subject: &str, bodies: &[impl AsRef<[u8]>]) -> Option<()> {
        let mut bytes = Vec::new();
        for body in bodies.iter().map(AsRef::as_ref) {
            write!(bytes, "PUB {subject} {} {}\r\n", self.inbox, body.len()).ok()?;
            bytes.extend(body.iter().chain(b"\r\n"));
        }
        self.stream.get_mut().write_all(&bytes).ok()
    }

    fn receive(&mut self, patience: Duration) -> Option<Value> {
        self.stream.get_ref().set_read_timeout(Some(patience)).ok()?;
        loop {
            let mut line = String::new();
            self.stream.read_line(&mut line).ok().filter(|read| *read > 0)?;
            if line.starts_with("PING") {
                self.stream.get_mut().write_all(b"PONG\r\n").ok()?;
            } else if line.starts_with("MSG") {
                let mut body = vec![0; line.split_whitespace().last()?.parse::<usize>().ok()? + 2];
                self.stream.read_exact(&mut body).ok()?;
                return serde_json::from_slice(&body).ok();
            }
        }
    }
}
