//! A project with error rows in it, and `remand-sql` run there.

use std::fs::File;
use std::process::Command;

use remand::{Attempts, Class, Config, Engine, Failure, Outcome};
use remand_tests::{Finished, Project, Running, wait_until};
use serde_json::Value;
use tokio_postgres::{Client, NoTls};

pub(crate) const PASSWORD: &str = "open sesame";

pub(crate) fn remand_sql(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.program(env!("CARGO_BIN_EXE_remand-sql"));
    command.args(arguments).env_remove("REMAND_SQL_PASSWORD");
    command
}

pub(crate) fn run(project: &Project, arguments: &[&str]) -> Finished {
    Finished::of(&mut remand_sql(project, arguments))
}

pub(crate) fn writer(project: &Project, name: &str) -> Engine {
    let mut config = Config::load(project.path("remand.toml")).unwrap();
    config.store.writer = name.into();
    Engine::open(config).unwrap()
}

pub(crate) fn record(engine: &Engine, table: &str, code: &str, payload: &[u8]) {
    let message = String::from_utf8_lossy(&payload[..payload.len().min(64)]);
    let failure = Failure::new(Class::Data, code, message).payload(payload).column("amount", "n/a");
    let outcome = engine.table(table).unwrap().handle(&failure, &mut Attempts::new()).unwrap();
    assert!(matches!(outcome, Outcome::Recorded(_)));
}

/// Three JSON rows of `orders`, then four awkward ones of `raw`, from a writer each.
pub(crate) fn sample() -> Project {
    let project = Project::new("");
    let orders = writer(&project, "orders");
    record(&orders, "orders", "cast.invalid", br#"{"id":1,"customer":{"name":"Ada"}}"#);
    record(&orders, "orders", "cast.invalid", br#"{"id":2,"customer":{"name":"Bo"}}"#);
    record(&orders, "orders", "sink.unique", br#"{"id":3}"#);
    orders.sync().unwrap();
    let raw = writer(&project, "raw");
    record(&raw, "raw", "raw.nul", b"a\0b");
    record(&raw, "raw", "raw.escaped_nul", br#"{"name":"a\u0000b"}"#);
    record(&raw, "raw", "raw.binary", b"\xff\xfe");
    record(&raw, "raw", "raw.escape", b"\x1b[2J\nnext");
    raw.sync().unwrap();
    project
}

/// `remand-sql serve` on a loopback port.
pub(crate) struct Server {
    pub(crate) process: Running,
    pub(crate) port: u16,
    pub(crate) password: String,
    pub(crate) project: Project,
}

impl Server {
    pub(crate) fn start(project: Project, flags: &str) -> Server {
        Server::with_password(project, flags, Some(PASSWORD))
    }

    pub(crate) fn with_password(project: Project, flags: &str, password: Option<&str>) -> Server {
        let mut command = remand_sql(&project, &["serve", "--json", "--listen", "127.0.0.1:0"]);
        command.args(flags.split_whitespace()).envs(password.map(|it| ("REMAND_SQL_PASSWORD", it)));
        let mut process =
            Running::start(command.stdout(File::create(project.path("serve.out")).unwrap()));
        wait_until("it listens", || {
            project.read("serve.out").ends_with('\n') || process.has_ended()
        });
        let said: Value = serde_json::from_str(&project.read("serve.out")).unwrap();
        assert_eq!(said["password"].is_null(), password.is_some(), "only a new one is printed");
        let password = password.or(said["password"].as_str()).unwrap().to_owned();
        Server { process, port: said["port"].as_u64().unwrap() as u16, password, project }
    }

    /// Later `settings` win over the right ones.
    pub(crate) fn conninfo(&self, settings: &str) -> String {
        let Server { port, password, .. } = self;
        format!("host=127.0.0.1 port={port} user=remand password='{password}' {settings}")
    }

    pub(crate) fn psql_with(&self, settings: &str, arguments: &[&str]) -> Finished {
        let mut psql = self.project.program("psql");
        Finished::of(psql.args(["-X", "-w", "-d", &self.conninfo(settings)]).args(arguments))
    }

    /// Rows come as lines, with `|` between their values.
    pub(crate) fn psql(&self, sql: &str) -> Finished {
        self.psql_with("", &["-At", "-v", "VERBOSITY=verbose", "-c", sql])
    }

    pub(crate) async fn driver(&self) -> Client {
        let (client, connection) =
            tokio_postgres::connect(&self.conninfo(""), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }
}
