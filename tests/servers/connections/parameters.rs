//! libpq's parameters, other than those of TLS.

use remand_tests::{Postgres, free_port};

use super::beside_psql::Bench;

#[test]
fn a_parameter_comes_from_the_string_or_its_service_or_the_environment() {
    let bench = Bench::new(&[("host", "ann", "scram-sha-256"), ("local", "bob", "trust")]);
    for (case, seen) in [
        ("user = 'ann'\tpassword= sec\\ret", "ann plain"),
        ("PGUSER=ann; PGPASSWORD=secret; PGAPPNAME=job; postgres://", "ann plain job"),
        ("PGUSER=x; PGHOST=SOCKET; postgres://x:%73ecret@localhost:PORT?user=ann", "ann plain"),
        ("PGOPTIONS=-ctest.mark=a; user=bob host=SOCKET", "bob socket a"),
        ("postgres://bob@/postgres?host=SOCKET&options=-c%20test.mark%3Db", "bob socket b"),
        ("user=bob host=SOCKET sslmode=verify-ca", "bob socket"),
        ("user=ann password=secret host=SOCKET hostaddr=127.0.0.1", "ann plain"),
        (
            "user=ann password=secret gssencmode=disable client_encoding=utf8 sslcompression=0 \
             krbsrvname=x keepalives=1 keepalives_idle=60 keepalives_interval=5 keepalives_count=3 \
             tcp_user_timeout=60000 connect_timeout=0 replication=off requirepeer=x sslpassword=x",
            "ann plain",
        ),
    ] {
        bench.both_connect(case, seen);
    }
    bench.we_connect("user=bob host=SOCKET fallback_application_name=job", "bob socket job");

    let services =
        "[other]\nuser=x\n\n[shop]\n# first\nuser=ann\nuser=x\napplication_name=a\n[last]\nport=x";
    bench.project.write(".pg_service.conf", services);
    bench.project.write("pg_service.conf", "[shared]\nuser=ann\n[broken]\nsecret");
    bench.both_connect("PGAPPNAME=b; service=shop password=secret", "ann plain a");
    bench.both_connect("PGSERVICE=shop; password=secret application_name=c", "ann plain c");
    bench.both_connect("PGSYSCONFDIR=.; service=shared password=secret", "ann plain");
    bench.both_refuse("PGSERVICEFILE=pg_service.conf; service=broken", "line 4", "line 4");
    bench.both_refuse("PGSYSCONFDIR=.; service=absent", "not found", "\"absent\", which is not");

    bench.both_refuse("user=ann", "no password", "asks for a password");
    let port = bench.server.port;
    bench.write_private(".pgpass", format!("*:*:*:bob:x\nlocalhost:{port}:postgres:ann:secret\n"));
    bench.both_connect("user=ann", "ann plain");
    bench.both_refuse("user=ann host=127.0.0.1", "no password", "asks for a password");
    bench.both_refuse("user=ann password=x", "authentication failed", "authentication failed");
    bench.write_private("passwords", "*:*:*:*:secret");
    bench.both_connect("user=ann host=127.0.0.1 passfile=passwords", "ann plain");
    bench.set_mode("passwords", 0o644);
    bench.both_refuse("PGPASSFILE=passwords; user=ann", "group or world", "others can read it");
}

#[test]
fn what_is_wrong_or_unsupported_is_refused_by_name() {
    let bench = Bench::new(&[("host", "ann", "trust"), ("local", "ann", "trust")]);
    for (case, psql_says, we_say) in [
        ("password=secret sslmod=require", "sslmod", "`sslmod`; did you mean sslmode?"),
        ("postgres://ann:secret@localhost?pgbouncer=true", "pgbouncer", "`pgbouncer`; remove it"),
        ("sslmode=required", "sslmode", "invalid sslmode; expected one of disable,"),
        ("sslmode=", "sslmode", "invalid sslmode"),
        ("PGSSLMODE=on; user=ann", "sslmode", "invalid sslmode (from PGSSLMODE)"),
        ("PGGSSENCMODE=require; user=ann", "GSSAPI", "gssencmode (from PGGSSENCMODE)"),
        ("channel_binding=yes", "channel_binding", "invalid channel_binding"),
        ("target_session_attrs=main", "target_session_attrs", "invalid target_session_attrs"),
        ("connect_timeout=5s", "connect_timeout", "invalid connect_timeout"),
        ("port=secret", "port", "invalid port"),
        ("port=PORT,PORT", "port numbers", "invalid port"),
        ("hostaddr=localhost", "network address", "invalid hostaddr"),
        ("password='secret", "unterminated", "holds no PostgreSQL URL"),
        ("postgres:/ann:secret@localhost?sslmode=require", "invalid", "holds no PostgreSQL URL"),
        ("user=ann host=SOCKET requirepeer=x", "requirepeer", "sets requirepeer"),
    ] {
        bench.both_refuse(case, psql_says, we_say);
    }
    for name in ["client_encoding=LATIN1", "replication=database"] {
        bench.only_psql_connects(&format!("user=ann {name}"), name.split('=').next().unwrap());
    }
    for name in ["min_protocol_version=3.2", "oauth_issuer=x", "scram_client_key=secret"] {
        bench.we_refuse(name, &format!("sets {}", name.split('=').next().unwrap()));
    }
}

#[test]
fn require_auth_limits_how_the_server_may_have_us_log_in() {
    let methods = [("none", "trust"), ("password", "password"), ("md5", "md5")];
    let methods = [&methods[..], &[("scram-sha-256", "scram-sha-256")]].concat();
    let roles = ["ann", "bob", "cy", "di"];
    let rules: Vec<_> =
        roles.iter().zip(&methods).map(|(role, it)| ("host", *role, it.1)).collect();
    let bench = Bench::new(&rules);
    for (role, (method, _)) in roles.iter().zip(methods) {
        let login = format!("user={role} password=secret require_auth");
        bench.we_connect(&format!("{login}=gss,{method}"), &format!("{role} plain"));
        bench.we_refuse(&format!("{login}=!{method}"), &format!("`{method}`, which require_auth"));
    }
    bench.we_connect("user=ann require_auth=!md5,!password", "ann plain");
    bench.we_refuse("PGREQUIREAUTH=scram-sha-256; user=ann", "`none`, which require_auth");
    bench.we_refuse("user=ann require_auth=none,!md5", "invalid require_auth");
}

#[test]
fn of_several_hosts_the_one_that_was_asked_for_is_taken() {
    let bench = Bench::new(&[("host", "ann", "trust")]);
    let mut standby = Postgres::new();
    standby.sql("CREATE ROLE ann LOGIN; CHECKPOINT");
    standby.add_file("data/pg_hba.conf", b"host all all all trust");
    standby.add_file("data/standby.signal", b"");
    standby.crash();
    standby.start();

    let two = |ports: String| format!("user=ann host=localhost,localhost port={ports}");
    let standby_first = two(format!("{},PORT", standby.port));
    let standby_last = two(format!("PORT,{}", standby.port));
    bench.both_connect(&two(format!("{},PORT", free_port())), "ann plain");
    for wanted in ["primary", "read-write"] {
        bench.both_connect(&format!("{standby_first} target_session_attrs={wanted}"), "ann plain");
    }
    // The standby is known by its lack of our table.
    for wanted in ["standby", "read-only", "prefer-standby"] {
        let case = format!("{standby_last} target_session_attrs={wanted}");
        bench.both_refuse(&case, "does not exist", "does not exist");
    }
    bench.both_connect("user=ann target_session_attrs=prefer-standby", "ann plain");
    let none_suits = bench.remand("check", "user=ann target_session_attrs=standby");
    none_suits.exits(1).says("not a standby, against target_session_attrs");

    let shuffled = format!("{standby_last} load_balance_hosts=random");
    for exit in [0, 2] {
        assert!((0..40).any(|_| bench.remand("check", &shuffled).code == Some(exit)));
    }
}
