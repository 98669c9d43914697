//! `remand-sql serve`, through real psql and a real driver.

use std::io::Write;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use remand_tests::{Project, peak_memory, wait_until};
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use crate::store::{Server, record, sample, writer};

const ENDLESS: &str = "SELECT sum(value) FROM generate_series(1, 1000000000000000)";

#[test]
fn psql_describes_groups_and_exports() {
    let server = Server::start(sample(), "");
    server.psql(r"\dt").exits(0).says("public|errors|table");
    server.psql(r"\d errors").exits(0).says("time|timestamp with time zone").says("payload|text");

    let sql = "SELECT code, count(*) AS n FROM errors WHERE table_name = 'orders' \
               AND time > now() - interval '2 hours' GROUP BY code ORDER BY n DESC";
    let exported = server.psql_with("", &["--csv", "-c", sql]).exits(0);
    assert_eq!(exported.out, "code,n\ncast.invalid,2\nsink.unique,1\n");
    let old = server.psql("SELECT count(*) FROM errors WHERE now() - time > interval '1 day'");
    assert_eq!(old.exits(0).out, "0\n");
    assert_eq!(server.psql("BEGIN; SELECT 1; COMMIT").exits(0).out, "BEGIN\n1\nCOMMIT\n");
}

#[test]
fn a_correlated_subquery_gets_its_true_answer() {
    let sql = "SELECT (SELECT count(*) FROM errors b WHERE b.code = a.code) \
               FROM errors a WHERE a.table_name = 'orders' ORDER BY 1";
    assert_eq!(Server::start(sample(), "").psql(sql).exits(0).out, "1\n2\n2\n");
}

#[test]
fn nul_and_binary_payloads_can_be_read_in_psql() {
    let server = Server::start(sample(), "");
    let read = |what: &str, code: &str| {
        server.psql(&format!("SELECT {what} FROM errors WHERE code = '{code}'"))
    };
    let bytes = "decode(payload_base64, 'base64')";
    assert_eq!(read(&format!("payload, message, {bytes}"), "raw.nul").out, "a␀b|a␀b|\\x610062\n");
    assert_eq!(read("NULL, payload ->> 'name', 7", "raw.escaped_nul").out, "|a␀b|7\n");
    assert_eq!(read(&format!("payload IS NULL, {bytes}"), "raw.binary").out, "t|\\xfffe\n");
    read("(payload ->> 'name' || '!')::int", "raw.escaped_nul").exits(1).says(r"a\0b!");
    server.psql("SELECT * FROM errors").exits(0).says("raw.binary");
}

#[tokio::test]
async fn a_driver_uses_prepared_statements() {
    let server = Server::start(sample(), "");
    let mut client = server.driver().await;
    let sql = "SELECT code, time, payload_len, truncated, payload ->> 'id' FROM errors \
               WHERE table_name = $1 AND time > $2 AND payload_len > $3 ORDER BY id LIMIT $4";
    let statement = client.prepare(sql).await.unwrap();
    let since = SystemTime::now() - Duration::from_secs(3600);

    let rows = client.query(&statement, &[&"orders", &since, &10_i64, &1_i64]).await.unwrap();
    let [row] = &rows[..] else { panic!("{rows:?}") };
    assert_eq!(
        (row.get(0), row.get(2), row.get(3), row.get(4)),
        ("cast.invalid", 34_i64, false, "1")
    );
    assert!(row.get::<_, SystemTime>(1) > since);
    let hostile = "orders' OR ''='";
    assert!(
        client.query(&statement, &[&hostile, &since, &0_i64, &9_i64]).await.unwrap().is_empty()
    );

    let sql = "SELECT count(*) FROM errors WHERE code = ANY($1) AND payload ->> $2::text LIKE $3 \
               AND (payload ->> 'id')::int <= (SELECT $4::int)";
    let codes = vec!["cast.invalid", "sink.unique"];
    let row = client.query_one(sql, &[&codes, &"id", &"_", &2_i32]).await.unwrap();
    assert_eq!(row.get::<_, i64>(0), 2);
    client.prepare("SELECT $4000000000").await.unwrap_err();

    let name = "SELECT payload ->> 'name' FROM errors WHERE code = $1";
    assert_eq!(
        client.query_one(name, &[&"raw.escaped_nul"]).await.unwrap().get::<_, &str>(0),
        "a␀b"
    );
    let wrong = client.query("SELECT nothing FROM errors", &[]).await.unwrap_err();
    assert_eq!(wrong.code(), Some(&SqlState::UNDEFINED_COLUMN));

    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind("SELECT * FROM errors", &[]).await.unwrap();
    for expected in [4, 3, 0] {
        assert_eq!(transaction.query_portal(&portal, 4).await.unwrap().len(), expected);
    }
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn nothing_writes_and_nothing_reaches_a_file() {
    let server = Server::start(sample(), "");
    server.project.write("secret.csv", "a\nclassified\n");
    let files = || std::fs::read_dir(server.project.path("")).unwrap().count();
    let (client, files_before) = (server.driver().await, files());
    for statement in [
        "INSERT INTO errors SELECT * FROM errors",
        "UPDATE errors SET note = 'x'",
        "DELETE FROM errors",
        "DROP TABLE errors",
        "CREATE TABLE copy AS SELECT 1",
        "CREATE VIEW copy AS SELECT 1",
        "SELECT * INTO copy FROM errors",
        "WITH a AS (SELECT 1) INSERT INTO errors SELECT * FROM errors",
        "COPY errors TO 'out.csv'",
        "COPY (SELECT 1) TO 'out.csv'",
        "CREATE EXTERNAL TABLE secret (a TEXT) STORED AS TEXTFILE LOCATION 'secret.csv'",
        "CREATE EXTERNAL TABLE secret STORED AS CSV LOCATION 'secret.csv'",
        "SELECT * FROM 'secret.csv'",
        "SET datafusion.runtime.temp_directory = 'out'",
        "SET datafusion.runtime.memory_limit = '100G'",
    ] {
        for prefix in ["", "EXPLAIN ANALYZE ", "PREPARE p AS ", "SELECT 1; "] {
            let sql = format!("{prefix}{statement}");
            let simple = client.simple_query(&sql).await.expect_err(&sql);
            let prepared = client.execute(&sql, &[]).await.expect_err(&sql);
            for error in [simple, prepared] {
                let code = error.code().unwrap().code();
                assert!(matches!(code, "25006" | "42601" | "42000"), "{sql}: {error:?}");
            }
        }
    }
    assert_eq!(files(), files_before);
    assert_eq!(server.psql(r"\dt").out.lines().count(), 1);
    assert_eq!(server.psql("SELECT count(*) FROM errors WHERE note IS NULL").out, "7\n");
    server.psql("DELETE FROM errors").exits(1).says("read-only");
}

#[tokio::test]
async fn a_query_is_stopped_by_time_by_memory_and_by_its_client() {
    let hurried = Server::start(sample(), "--timeout 500ms");
    let lift = ["-c", "SET statement_timeout = '1000s'", "-c", ENDLESS];
    hurried.psql_with("", &lift).exits(1).says("limit of 500ms");

    let server = Server::start(sample(), "--max-memory 1MiB");
    let client = server.driver().await;
    let code = async |sql| client.query(sql, &[]).await.unwrap_err().code().cloned().unwrap();
    let hungry =
        "SELECT count(DISTINCT value * value % 999999937) FROM generate_series(1, 1000000000)";
    assert_eq!(code(hungry).await, SqlState::OUT_OF_MEMORY);
    assert_eq!(
        code("SELECT * FROM generate_series(1, 9999999) ORDER BY value % 7").await,
        SqlState::OUT_OF_MEMORY
    );

    let cancel = async {
        loop {
            tokio::time::sleep(Duration::from_millis(300)).await;
            client.cancel_token().cancel_query(NoTls).await.unwrap();
        }
    };
    tokio::select! {
        code = code(ENDLESS) => assert_eq!(code, SqlState::QUERY_CANCELED),
        _ = cancel => {}
    }

    let client = server.driver().await;
    client.batch_execute("SET statement_timeout = '300ms'").await.unwrap();
    let late = client.query(ENDLESS, &[]).await.unwrap_err();
    assert!(late.as_db_error().unwrap().message().contains("limit of 300ms"), "{late:?}");
    client.batch_execute("SET statement_timeout = 0").await.unwrap();
    assert_eq!(client.query("SELECT id FROM errors", &[]).await.unwrap().len(), 7);
}

#[test]
fn statement_timeout_is_read_as_postgresql_reads_it_or_refused() {
    let server = Server::start(sample(), "");
    let after = |set: &str| {
        let set = ["-c", "SET statement_timeout = 7000", "-c", set, "-c", "SHOW statement_timeout"];
        server.psql_with("", &[&["-Atq", "-v", "VERBOSITY=verbose"], &set[..]].concat())
    };
    for (value, shown) in [
        ("'1.5s'", "1500ms"),
        ("'1h'", "3600000ms"),
        ("' 2 min '", "120000ms"),
        ("'1d'", "86400000ms"),
        ("'9000600us'", "9001ms"),
        ("2500.5", "2500ms"),
        ("'0s'", "0"),
        ("DEFAULT", "0"),
    ] {
        let set = format!("SET SESSION statement_timeout TO {value}");
        assert_eq!(after(&set).out.trim(), shown, "{value}");
    }
    for value in ["'soon'", "''", "-1", "'1H'", "'25d'", "'NaN'", "'18446744073709551615s'", "1, 2"]
    {
        let refused = after(&format!("SET statement_timeout = {value}")).says("22023");
        assert_eq!(refused.out.trim(), "7000ms", "{value}");
    }
    after("SET LOCAL statement_timeout = 1").says("use a plain SET");
    let together = format!("SET statement_timeout = '0.3s'; {ENDLESS}");
    server.psql(&together).exits(1).says("limit of 300ms");
}

#[tokio::test]
async fn a_load_starts_under_a_stalled_reader_and_its_rows_are_seen_live() {
    let config = "[load.orders]\nformat = 'csv'\ncolumns = [{ name = 'id', type = 'int' }]\n\
                  sink = { type = 'jsonl', path = 'out.jsonl' }";
    let project = Project::new(config);
    let earlier = writer(&project, "orders");
    (0..5000).for_each(|_| record(&earlier, "earlier", "cast.invalid", b"row"));
    drop(earlier);
    let server = Server::start(project, "");
    let mut client = server.driver().await;
    let transaction = client.transaction().await.unwrap();
    let sql = "SELECT id FROM errors WHERE table_name = 'earlier'";
    let stalled = transaction.bind(sql, &[]).await.unwrap();
    assert_eq!(transaction.query_portal(&stalled, 1).await.unwrap().len(), 1);

    let mut load = server.project.start("load", "load orders -");
    let mut input = load.0.stdin.take().unwrap();
    input.write_all(b"id\n1\nseven\n").unwrap();
    let live = "SELECT payload FROM errors WHERE table_name = 'orders'";
    wait_until("the row is seen", || server.psql(live).exits(0).out == "seven\n");
    assert!(!load.has_ended());
    assert_eq!(transaction.query_portal(&stalled, 0).await.unwrap().len(), 4999);
    drop(input);
    assert!(load.wait().success(), "{}", server.project.read("load.err"));
}

#[tokio::test]
async fn a_prepared_scan_streams_in_bounded_memory() {
    const ROWS: usize = 8192;
    const PAYLOAD: usize = 60_000;
    let project =
        Project::new("[defaults]\npolicy = 'builtin:standard'\nsettings.keep_bytes = 65536");
    let engine = writer(&project, "large");
    (0..ROWS).for_each(|_| record(&engine, "large", "cast.invalid", &[b'x'; PAYLOAD]));
    drop(engine);

    let server = Server::start(project, "");
    let client = server.driver().await;
    client.query("SELECT payload FROM errors LIMIT 1", &[]).await.unwrap();
    let before = peak_memory(server.process.0.id());
    let rows = client.query_raw("SELECT payload FROM errors", [""; 0]).await.unwrap();
    let bytes = rows.try_fold(0, async |bytes, row| Ok(bytes + row.get::<_, &str>(0).len()));
    assert_eq!(bytes.await.unwrap(), ROWS * PAYLOAD);
    let grown = peak_memory(server.process.0.id()).saturating_sub(before);
    assert!(grown < (ROWS * PAYLOAD / 3) as u64, "it grew by {grown} bytes");
}
