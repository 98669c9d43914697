//! Reaching PostgreSQL: URLs, TLS, and servers that stop answering.

use remand_tests::support::{loader_into, make_certificates};

use crate::postgres::{TABLE, server_with};

#[test]
fn tls_is_checked_as_sslmode_asks() {
    let mut server = server_with(TABLE);
    let mut project = loader_into(&server, "", "");
    make_certificates(&project);
    let url = server.url();
    project.run("check").exits(0);
    project.set_env("PG", format!("{url}?sslmode=require"));
    project.run("check").exits(2).says("TLS");

    server.add_file("data/server.crt", project.read("server.pem").as_bytes());
    server.add_file("data/server.key", project.read("server.key").as_bytes());
    server.add_file("data/pg_hba.conf", b"hostssl all all all password");
    server.sql("ALTER SYSTEM SET ssl = on");
    server.crash();
    server.start();
    let modes = [
        ("localhost", "sslmode=disable", false),
        ("localhost", "sslmode=require", true),
        ("localhost", "sslmode=verify-full", false),
        ("localhost", "sslmode=verify-full&sslrootcert=ca.pem", true),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem", false),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.pem", true),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=other.pem", false),
    ];
    for (host, parameters, right) in modes {
        project.set_env("PG", format!("{}?{parameters}", url.replace("127.0.0.1", host)));
        assert_eq!(project.run("check").code == Some(0), right, "{host} {parameters}");
    }
}
