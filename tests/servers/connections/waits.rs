//! Servers that stop answering, and servers that are only slow.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use remand_tests::pgbouncer::PgBouncer;
use remand_tests::support::{assert_has, loader, loader_into, orders};
use remand_tests::{Finished, Postgres, Project, Running, Signal, wait_until};

use crate::postgres::{TABLE, assert_each_once, row_count, server_with};

/// The limits are multiples of this.
const HASTY: &str = "?connect_timeout=2";
const PATIENT: &str = "retry = { max_attempts = 1000, max_delay = '100ms' }";
const ONE_TRY: &str = "retry = { max_attempts = 1 }";
const SLOW_TRIGGER: &str = "
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN PERFORM pg_sleep(TG_ARGV[0]::float) WHERE new.id = 2; RETURN new; END $$;
    CREATE TRIGGER slow BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION slow";

/// A load of three records through `url`, one in each batch.
fn project_for(server: &Postgres, url: String, table: &str) -> Project {
    let mut project = loader_into(server, table, "batch_size = 1");
    project.set_env("PG", url);
    project.write("in.csv", orders(3, |_| false));
    project
}

/// A load that has committed its first record, and whose second waits for a lock.
struct HeldLoad {
    load: Running,
    holder: Running,
    backend: String,
}

impl HeldLoad {
    fn server() -> Postgres {
        server_with(&format!(
            "{TABLE}; CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql AS $$
               BEGIN PERFORM pg_advisory_xact_lock(1) WHERE new.id = 2; RETURN new; END $$;
             CREATE TRIGGER held BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION held()"
        ))
    }

    fn start(server: &Postgres, project: &Project) -> HeldLoad {
        server.sql("TRUNCATE orders; DROP TABLE IF EXISTS remand_checkpoints");
        let mut holder = Running::start(server.psql().stdin(Stdio::piped()).stdout(Stdio::null()));
        writeln!(holder.0.stdin.as_mut().unwrap(), "SELECT pg_advisory_lock(1);").unwrap();
        wait_until("the lock is held", || !on_the_lock(server, "granted").is_empty());
        let load = project.start("load", "load t in.csv --json");
        wait_until("the load waits for it", || !on_the_lock(server, "NOT granted").is_empty());
        HeldLoad { load, holder, backend: on_the_lock(server, "NOT granted") }
    }

    fn release(&mut self) {
        drop(self.holder.0.stdin.take());
        self.holder.wait();
    }

    #[track_caller]
    fn wait_for_word(&mut self, project: &Project, word: &str) {
        wait_until(word, || self.load.has_ended() || project.read("load.err").contains(word));
        assert_has(project.read("load.err"), word);
    }

    #[track_caller]
    fn assert_finishes(mut self, server: &Postgres, project: &Project) {
        assert_eq!(self.load.wait().code(), Some(0), "{}", project.read("load.err"));
        assert_each_once(server, 3);
    }
}

fn on_the_lock(server: &Postgres, condition: &str) -> String {
    let lock = "locktype = 'advisory' AND classid = 0 AND objid = 1";
    server.sql(&format!("SELECT pid FROM pg_locks WHERE {lock} AND {condition}"))
}

#[test]
fn a_server_that_is_frozen_from_the_start_times_out_and_the_next_host_is_tried() {
    let (stopped, living) = (server_with(TABLE), server_with(TABLE));
    let mut project = project_for(&stopped, stopped.url() + HASTY, ONE_TRY);
    let _frozen = stopped.freeze();
    project.run("check").exits(1).says("within the connect_timeout of 2 s");
    project.run("load t in.csv").exits(3).says("sink.timeout");

    let hosts = format!("{},127.0.0.1:{}", stopped.port, living.port);
    project.set_env("PG", stopped.url().replace(&stopped.port.to_string(), &hosts) + HASTY);
    project.run("load t in.csv").exits(0);
    assert_each_once(&living, 3);
}

#[test]
fn a_server_that_freezes_in_mid_load_times_out_and_the_load_goes_on_when_it_thaws() {
    let server = HeldLoad::server();
    let project = project_for(&server, server.url() + HASTY, PATIENT);
    let mut held = HeldLoad::start(&server, &project);
    let frozen = server.freeze();
    held.wait_for_word(&project, "the sink failed");
    assert_has(project.read("load.err"), "a new connection gets no answer either");
    drop(frozen);
    held.release();
    held.assert_finishes(&server, &project);
}

#[test]
fn a_server_that_freezes_behind_a_pooler_times_out() {
    let server = HeldLoad::server();
    let pooler = PgBouncer::new(&server, "transaction", "");
    let project = project_for(&server, pooler.url() + "?connect_timeout=1", ONE_TRY);
    let mut held = HeldLoad::start(&server, &project);
    let _frozen = server.freeze();
    let mut check = project.start("check", "check");
    assert_eq!(held.load.wait().code(), Some(3));
    assert_has(project.read("load.err"), "sink.timeout");
    assert_eq!(check.wait().code(), Some(1));
    assert_has(project.read("check.err"), "has not answered");
}

#[test]
fn one_frozen_backend_times_out_and_so_does_a_wait_for_its_locks() {
    let server = HeldLoad::server();
    let pooler = PgBouncer::new(&server, "transaction", "");
    for url in [server.url(), pooler.url()] {
        let project = project_for(&server, url + HASTY, "retry = { max_attempts = 2 }");
        let mut held = HeldLoad::start(&server, &project);
        let frozen = server.freeze_backend(&held.backend);
        held.release();
        assert_eq!(held.load.wait().code(), Some(3));
        assert_has(project.read("load.err"), &format!("backend {} has not woken", held.backend));
        assert_has(project.read("load.err"), "sink.timeout");
        drop(frozen);
        project.run("load t in.csv").exits(0);
        assert_each_once(&server, 3);
    }
}

/// Passes bytes on, but for the first connection only until `is_lost`. It closes nothing then.
fn lossy_relay(port: u16, is_lost: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let pass =
        |mut from: TcpStream, mut to: TcpStream, is_lost: Arc<AtomicBool>| -> io::Result<()> {
            let mut buffer = [0; 4096];
            loop {
                match from.read(&mut buffer).unwrap_or(0) {
                    _ if is_lost.load(Ordering::SeqCst) => std::thread::park(),
                    0 => return to.shutdown(std::net::Shutdown::Both),
                    len => to.write_all(&buffer[..len])?,
                }
            }
        };
    std::thread::spawn(move || {
        let mut first = Some(is_lost);
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let is_lost = first.take().unwrap_or_default();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let is_lost = Arc::clone(&is_lost);
                std::thread::spawn(move || pass(from, to, is_lost));
            }
        }
    });
    own_port
}

#[test]
fn a_connection_that_the_network_has_lost_times_out_and_its_locks_are_freed() {
    let (server, is_lost) = (HeldLoad::server(), Arc::new(AtomicBool::new(false)));
    let relay = lossy_relay(server.port, Arc::clone(&is_lost));
    let url = server.url().replace(&server.port.to_string(), &relay.to_string());
    let project = project_for(&server, url + HASTY, "retry = { max_attempts = 2 }");
    let mut held = HeldLoad::start(&server, &project);
    is_lost.store(true, Ordering::SeqCst);
    held.release();
    held.wait_for_word(&project, "is not working on the request");
    held.assert_finishes(&server, &project);
}

#[test]
fn a_long_trigger_is_not_cut_off() {
    // Longer than every limit but that for a backend which is seen to work.
    let server = server_with(&format!("{TABLE}; {SLOW_TRIGGER}(28)"));
    server.sql("CREATE DATABASE other");
    let mut other = server.psql();
    other.args(["-c", "\\c other", "-c", &format!("{TABLE}; {SLOW_TRIGGER}(28)")]);
    Finished::of(&mut other).exits(0);
    let pooler = PgBouncer::new(&server, "transaction", "");
    let pooled = pooler.url().strip_suffix("postgres").unwrap().to_owned() + "other";
    let projects = [server.url(), pooled].map(|url| project_for(&server, url + HASTY, ONE_TRY));
    let loads = projects.each_ref().map(|project| project.start("load", "load t in.csv"));
    for (mut load, project) in loads.into_iter().zip(&projects) {
        assert_eq!(load.wait().code(), Some(0), "{}", project.read("load.err"));
        assert_has(project.read("load.err"), "is busy");
    }
}

#[test]
fn a_wait_for_a_lock_is_not_cut_off_even_if_it_takes_a_poolers_only_connection() {
    let server = HeldLoad::server();
    let pooler = PgBouncer::new(&server, "session", "default_pool_size = 1");
    for (url, account) in [
        (server.url(), "waits for a lock of backend"),
        (pooler.url(), "a query on a new connection gets no answer"),
    ] {
        let project = project_for(&server, url + HASTY, ONE_TRY);
        let mut held = HeldLoad::start(&server, &project);
        held.wait_for_word(&project, "has not answered for 8 s");
        assert_has(project.read("load.err"), account);
        held.release();
        held.assert_finishes(&server, &project);
    }
}

#[test]
fn a_stop_ends_any_wait_but_lets_a_healthy_server_commit() {
    let server = HeldLoad::server();
    let pooler = PgBouncer::new(&server, "transaction", "");
    let never = "?connect_timeout=100000";
    let stop = |held: &mut HeldLoad| {
        held.load.signal(Signal::TERM);
        assert_eq!(held.load.wait().code(), Some(143));
    };
    for url in [server.url(), pooler.url()] {
        let mut held = HeldLoad::start(&server, &project_for(&server, url + never, ONE_TRY));
        stop(&mut held);
        wait_until("its statement is cancelled", || on_the_lock(&server, "NOT granted").is_empty());
        held.release();
    }

    let project = project_for(&server, server.url() + never, ONE_TRY);
    let mut held = HeldLoad::start(&server, &project);
    let frozen = server.freeze();
    stop(&mut held);
    drop(frozen);
    held.release();
    project.run("load t in.csv").exits(0);
    assert_each_once(&server, 3);

    let project = project_for(&server, server.url() + never, ONE_TRY);
    let mut held = HeldLoad::start(&server, &project);
    held.load.signal(Signal::TERM);
    std::thread::sleep(std::time::Duration::from_millis(500));
    held.release();
    held.load.wait();
    assert!(row_count(&server) >= 2);
}

#[test]
fn forwarding_to_a_frozen_server_times_out_and_yields_to_a_stop() {
    let server = Postgres::new();
    let mut project = loader("", "[store.forward]\nurl_env = 'PG'");
    project.set_env("PG", server.url() + HASTY);
    project.write("in.csv", orders(2, |id| id == 2));
    let frozen = server.freeze();
    project.run("load t in.csv").exits(0).says("not forwarded yet");
    project.run("errors forward").exits(1).says("sink.timeout");
    drop(frozen);

    project.run("errors forward").exits(0);
    project.run("errors dismiss --code cast.invalid --reason seen").exits(0);
    let mut holder = Running::start(server.psql().stdin(Stdio::piped()).stdout(Stdio::null()));
    writeln!(holder.0.stdin.as_mut().unwrap(), "BEGIN; LOCK remand_errors;").unwrap();
    let locks = |condition: &str| {
        let table = "relation = 'remand_errors'::regclass";
        server.sql(&format!("SELECT count(*) FROM pg_locks WHERE {table} AND {condition}"))
    };
    wait_until("the table is locked", || locks("mode = 'AccessExclusiveLock'") == "1");
    project.set_env("PG", server.url() + "?connect_timeout=100000");
    let mut forward = project.start("forward", "errors forward");
    wait_until("forwarding waits for it", || locks("NOT granted") == "1");
    forward.signal(Signal::TERM);
    assert_ne!(forward.wait().code(), Some(0));
    assert_eq!(project.json("status")["writers"][0]["unforwarded"], 1);
}
