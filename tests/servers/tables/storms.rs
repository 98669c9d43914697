//! Many refused rows in one batch, which are found in one pass where that is safe.

use remand_tests::support::{HEADER, counts};
use remand_tests::{Postgres, Project};
use serde_json::{Value, json};

use super::{APPEND, as_loader, load, project, trigger};
use crate::postgres::server_with;

const ROWS: u64 = 600;
/// The sequence counts every row that the server has begun to insert.
const TABLES: &str = "
    CREATE TABLE customers (name text PRIMARY KEY); INSERT INTO customers VALUES ('ann'), ('b''ob');
    CREATE TABLE orders (id int PRIMARY KEY, name text NOT NULL REFERENCES customers,
                         amount numeric(12,2) CHECK (amount > 0), tries serial);
    INSERT INTO orders SELECT id, 'ann', 1 FROM generate_series(1, 600, 17) AS id";

/// Each kind of fault, alone and together with others.
fn records(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let record = |id: u64| {
        let name = ["eve", "", "b'ob"].get(rng.usize(..20)).unwrap_or(&"ann");
        let amount = ["-1", "0.001", ""].get(rng.usize(..20)).unwrap_or(&"2.5");
        format!("{},{name},{amount}\n", if id.is_multiple_of(200) { id - 2 } else { id })
    };
    (1..=ROWS).map(record).collect()
}

/// What the load left, and how many rows the server was sent for it.
fn outcome(server: &Postgres, project: &Project, records: &str) -> ((Vec<Value>, String), u64) {
    project.reconfigure("decimal(10,2)", "text");
    load(project, records);
    let mut rows = project.errors("");
    rows.sort_by_key(|row| row["line"].as_u64());
    let essence = |row: &Value| {
        // A detail quotes the whole row, which ends with the count of tries.
        let message = row["message"].as_str().unwrap();
        let message = message.rsplit_once(", ").map_or(message, |(start, _)| start);
        let attributes = &row["attributes"];
        json!([
            row["line"],
            row["code"],
            message,
            row["columns"],
            attributes["sqlstate"],
            attributes["constraint"]
        ])
    };
    let table = server.sql("SELECT id, name, amount FROM orders ORDER BY id");
    let tries = server.sql("SELECT last_value FROM orders_tries_seq").parse().unwrap();
    ((rows.iter().map(essence).collect(), table), tries)
}

#[test]
fn one_pass_finds_what_row_by_row_would_and_sends_few_rows_twice() {
    let server = Postgres::new();
    for seed in 0..2 {
        let in_batches_of = |size: usize| {
            let project = project(&server, TABLES, APPEND);
            project.reconfigure("[load.t]", &format!("[load.t]\nbatch_size = {size}"));
            outcome(&server, &project, &records(seed))
        };
        let ((one_by_one, _), (sifted, _)) = (in_batches_of(1), in_batches_of(200));
        assert!(one_by_one.0.len() > 120);
        assert_eq!(sifted, one_by_one);
    }

    let project = project(&server, TABLES, APPEND);
    project.reconfigure("[load.t]", "[load.t]\nbatch_size = 100");
    let strangers =
        (1001..3001).map(|id| format!("{id},{},1\n", if id % 5 == 0 { "eve" } else { "ann" }));
    let ((rows, _), tries) = outcome(&server, &project, &strangers.collect::<String>());
    assert_eq!(rows.len(), 400);
    assert!(tries < 2300, "a search would send each row several times, and this sent {tries}");
}

#[test]
fn a_row_that_needs_an_earlier_one_of_its_batch_is_not_refused() {
    let server = Postgres::new();
    // Each refers to the one before, but for the first.
    let chain: String = (1..=200).map(|id| format!("{id},a,{}\n", id - 1)).collect();
    let broken_first = format!("1000,a,999\n0,a,\n{chain}");
    let own_table =
        "CREATE TABLE orders (id int PRIMARY KEY, name text, amount int REFERENCES orders)";
    let by_trigger = format!(
        "CREATE TABLE seen (id int PRIMARY KEY);
         CREATE TABLE orders (id int, name text, amount int REFERENCES seen); {}",
        trigger("BEFORE INSERT", "INSERT INTO seen VALUES (NEW.id)")
    );
    for tables in [own_table, &by_trigger] {
        let project = project(&server, tables, APPEND);
        project.reconfigure("decimal(10,2)", "int");
        assert_eq!(load(&project, &broken_first), ["2 sink.foreign_key"], "{tables}");
    }
}

#[test]
fn a_role_that_may_only_insert_gets_the_same_rows() {
    let server = server_with("CREATE ROLE loader LOGIN PASSWORD 'x'");
    let (expected, _) = outcome(&server, &project(&server, TABLES, APPEND), &records(1));
    let lines = |rows: &[Value]| rows.iter().map(|row| json!([row[0], row[1]])).collect::<Vec<_>>();
    for grant in ["INSERT ON orders", "ALL ON orders, customers"] {
        let grants = format!(
            "{TABLES}; GRANT {grant} TO loader; GRANT USAGE ON orders_tries_seq TO loader;
             REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC"
        );
        let project = as_loader(&server, project(&server, &grants, APPEND));
        let ((rows, table), _) = outcome(&server, &project, &records(1));
        assert_eq!((lines(&rows), &table), (lines(&expected.0), &expected.1));
    }
}

#[test]
fn a_parent_that_the_role_cannot_see_is_still_a_parent() {
    let server = server_with("CREATE ROLE loader LOGIN PASSWORD 'x'");
    let hidden = format!(
        "{TABLES}; GRANT ALL ON orders, customers, orders_tries_seq TO loader;
         ALTER TABLE customers ENABLE ROW LEVEL SECURITY"
    );
    let project = as_loader(&server, project(&server, &hidden, APPEND));
    let known: String = (1001..1200).map(|id| format!("{id},ann,1\n")).collect();
    assert_eq!(load(&project, &format!("1000,eve,1\n{known}")), ["2 sink.foreign_key"]);
    assert_eq!(server.sql("SELECT count(*) FROM orders WHERE id >= 1000"), "199");
}

#[test]
fn a_storm_that_passes_the_budget_commits_all_before_that_record_and_nothing_after() {
    let server = Postgres::new();
    let project = project(&server, TABLES, APPEND);
    project.write(
        "remand.toml",
        format!("{}\n[defaults.budget]\nmax_errors = 20\n", project.read("remand.toml")),
    );
    let records =
        (1001..1400).map(|id| format!("{id},ann,{}\n", if id % 10 == 0 { -1 } else { 1 }));
    project.write("in.csv", format!("{HEADER}{}", records.collect::<String>()));
    let report = project.run("load t in.csv --json").exits(3).json();
    assert_eq!(counts(&report), [210, 189, 21, 0]);
    assert_eq!(server.sql("SELECT count(*), max(id) FROM orders WHERE id > 1000"), "189|1209");
    assert_eq!(project.errors("").len(), 21);
}
