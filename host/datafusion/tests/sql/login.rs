//! Who may connect to `remand-sql serve`, and how.

use std::io::{Read, Write};
use std::net::TcpStream;

use remand_tests::{Finished, Project, Signal, wait_until};

use crate::store::{Server, remand_sql, run, sample};

const ASK: [&str; 2] = ["-Atc", "SELECT count(*) FROM errors"];

#[test]
fn only_the_right_user_database_and_password_get_in() {
    let server = Server::start(sample(), "");
    assert_eq!(server.psql_with("dbname=remand", &ASK).exits(0).out, "7\n");
    server.psql_with("password=wrong", &ASK).exits(2).says("authentication failed");
    server.psql_with("password=''", &ASK).exits(2).says("no password supplied");
    server.psql_with("user=postgres", &ASK).exits(2).says("the only user");
    server.psql_with("dbname=postgres", &ASK).exits(2).says("the only database");
}

#[test]
fn without_the_variable_each_start_prints_a_new_password() {
    let [mut one, other] = [(); 2].map(|()| Server::with_password(sample(), "", None));
    assert!(one.password.len() >= 20 && one.password != other.password);
    assert_eq!(one.psql_with("", &ASK).exits(0).out, "7\n");
    one.process.signal(Signal::TERM);
    assert!(one.process.wait().success());

    let mut empty = remand_sql(&one.project, &["serve", "--listen", "127.0.0.1:0"]);
    Finished::of(empty.env("REMAND_SQL_PASSWORD", ""))
        .exits(2)
        .says("REMAND_SQL_PASSWORD is empty");
}

#[test]
fn a_client_that_skips_or_fails_the_login_gets_no_answer() {
    let server = Server::start(sample(), "");
    let message =
        |kind: &[u8], body: &[u8]| [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let query = message(b"Q", b"SELECT code FROM errors\0");
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let startup = message(b"", b"\0\x03\0\0user\0remand\0\0");
    let no_such_method = message(b"p", b"PLAIN\0\xff\xff\xff\xff");
    socket.write_all(&[startup, query.clone(), no_such_method, query].concat()).unwrap();

    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).unwrap();
    let answer = String::from_utf8_lossy(&answer);
    assert!(answer.contains("SCRAM-SHA-256") && answer.contains("FATAL"), "{answer:?}");
    assert!(!answer.contains("cast.invalid") && !answer.contains("Z\0\0\0\x05"), "{answer:?}");
}

#[test]
fn the_default_address_is_loopback_and_another_needs_tls_or_a_flag() {
    let project = Project::new("");
    run(&project, &["serve", "--help"]).exits(0).says("[default: 127.0.0.1:5433]");
    // Refused before anything is bound.
    run(&project, &["serve", "--listen", "0.0.0.0:0"]).exits(2).says("--allow-plaintext");
}

#[test]
fn with_a_certificate_clients_must_use_tls() {
    let project = sample();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
                -subj /CN=localhost -keyout key.pem -out cert.pem";
    Finished::of(project.program("openssl").args(make.split_whitespace())).exits(0);
    let swapped =
        ["serve", "--listen", "127.0.0.1:0", "--tls-cert", "key.pem", "--tls-key", "cert.pem"];
    run(&project, &swapped).exits(2).says("cert.pem: expected an unencrypted private key");

    let server = Server::start(project, "--tls-cert cert.pem --tls-key key.pem");
    assert_eq!(
        server.psql_with("sslmode=verify-ca sslrootcert=cert.pem", &ASK).exits(0).out,
        "7\n"
    );
    server.psql_with("sslmode=disable", &ASK).exits(2).says("needs TLS");
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_limited_in_number() {
    let server = Server::start(sample(), "--max-connections 1");
    let _never_logs_in = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let first = server.driver().await;
    server.psql_with("", &ASK).exits(2).says("too many connections");
    drop(first);
    wait_until("the seat is free", || server.psql_with("", &ASK).out == "7\n");
}

#[tokio::test]
async fn a_huge_message_ends_its_connection_and_no_other() {
    let server = Server::start(sample(), "");
    let (client, other) = (server.driver().await, server.driver().await);
    let huge = "x".repeat(64 << 20);
    client.query("SELECT 1 FROM errors WHERE code = $1", &[&huge]).await.unwrap_err();
    client.simple_query("SELECT 1").await.unwrap_err();
    assert_eq!(other.query("SELECT id FROM errors", &[]).await.unwrap().len(), 7);
}
