//! Which errors are one row's, which are the set-up's, and which pass.

use remand_tests::Postgres;
use remand_tests::support::{counts, orders, texts};

use super::{APPEND, COLUMNS, UPSERT, as_loader, load, names, project, trigger};
use crate::postgres::{row_count, server_with};

#[test]
fn a_value_that_its_type_refuses_costs_its_row_whatever_the_sqlstate() {
    let server = Postgres::new();
    for keys in [APPEND, UPSERT] {
        let table = "CREATE EXTENSION ltree; CREATE TABLE orders (id int UNIQUE, name ltree, amount numeric)";
        let project = project(&server, table, keys);
        assert_eq!(load(&project, "1,a.b,1\n2,a..b,1\n3,a.b,1\n"), ["3 sink.invalid"]);
        assert_eq!(names(&server, "orders"), "a.b a.b");
        let row = project.errors("").remove(0);
        assert_eq!([&row["attributes"]["sqlstate"], &row["columns"][0]["name"]], ["42601", "name"]);
        // It is alone now, and still only a row.
        assert_eq!(project.run("replay t --json").json()["failed"], 1);
    }
    let table = "CREATE TABLE orders (id int, name regclass, amount numeric)";
    assert_eq!(
        load(&project(&server, table, APPEND), "1,nothing,1\n2,orders,1\n"),
        ["2 sink.invalid"]
    );
}

#[test]
fn an_error_that_lets_other_rows_through_is_its_own_rows() {
    let server = Postgres::new();
    let if_bad = |what: &str| format!("IF NEW.name = 'bad' THEN {what}; END IF");
    let causes = [
        trigger("BEFORE INSERT", &if_bad("RAISE SQLSTATE 'U0001'")),
        trigger("BEFORE INSERT", &if_bad("RAISE insufficient_privilege")),
        trigger("AFTER INSERT", &if_bad("EXECUTE format('TABLE %I', NEW.name)")),
        trigger("AFTER INSERT", "SELECT 1 INTO STRICT NEW.id WHERE NEW.name <> 'bad'"),
        "ALTER TABLE orders ADD CHECK (replace(name, 'bad', '&')::tsquery IS NOT NULL)".into(),
    ];
    for (cause, keys) in causes.iter().flat_map(|cause| [(cause, APPEND), (cause, UPSERT)]) {
        let sql = format!("CREATE TABLE orders ({COLUMNS}, UNIQUE (id)); {cause}");
        let failures = load(&project(&server, &sql, keys), "1,bad,1\n2,bad,1\n3,a,1\n4,bad,1\n");
        assert_eq!(failures, ["2 sink.rejected", "3 sink.rejected", "5 sink.rejected"], "{cause}");
        assert_eq!(names(&server, "orders"), "a");
    }

    // Alone in its batch, it is compared with a row of the batch before.
    let sql = format!("CREATE TABLE orders ({COLUMNS}); {}", causes[2]);
    let project = project(&server, &sql, APPEND);
    project.reconfigure("[load.t]", "[load.t]\nbatch_size = 1");
    assert_eq!(load(&project, "1,a,1\n2,bad,1\n3,b,1\n"), ["3 sink.rejected"]);
    assert_eq!(names(&server, "orders"), "a b");
}

#[test]
fn a_set_up_that_fails_every_row_stops_the_load_and_blames_none() {
    let server = server_with("CREATE ROLE loader LOGIN PASSWORD 'x'");
    let audit = trigger("AFTER INSERT", "INSERT INTO audit VALUES (1)");
    let sequence = "CREATE SEQUENCE numbers START 2147483643; GRANT USAGE ON numbers TO loader;
                    ALTER TABLE orders ADD number int DEFAULT nextval('numbers')";
    let causes = [
        (trigger("BEFORE INSERT", "NEW.missing := 1"), "sink.missing"),
        (trigger("AFTER INSERT", "PERFORM missing()"), "sink.failed"),
        (trigger("BEFORE INSERT", "RAISE feature_not_supported"), "sink.failed"),
        (format!("CREATE TABLE audit (id int); {audit}"), "sink.denied"),
        ("ALTER TABLE orders ADD number serial".into(), "sink.denied"),
        (
            "ALTER TABLE orders ADD n int GENERATED ALWAYS AS IDENTITY (MAXVALUE 5)".into(),
            "sink.failed",
        ),
        (sequence.into(), "sink.failed"),
    ];
    for ((cause, code), keys) in causes.iter().flat_map(|it| [(it, APPEND), (it, UPSERT)]) {
        let sql = format!(
            "CREATE TABLE orders ({COLUMNS}, UNIQUE (id)); GRANT ALL ON orders TO loader; {cause}"
        );
        let project = as_loader(&server, project(&server, &sql, keys));
        project.write("in.csv", orders(50, |_| false));
        project.run("load t in.csv").exits(3);
        let errors = project.errors("");
        assert_eq!(texts(&errors, "class"), ["fatal"], "{cause}");
        assert_eq!(texts(&errors, "code"), [*code], "{cause}");
        assert_eq!(row_count(&server), 0);
    }
}

#[test]
fn a_set_up_that_breaks_in_mid_load_is_not_blamed_on_the_rows_after_it() {
    let server = Postgres::new();
    let breaks = trigger(
        "AFTER INSERT",
        "IF (SELECT count(*) FROM orders) > 10 THEN PERFORM missing(); END IF",
    );
    for (index, keys) in [("", APPEND), (", UNIQUE (id)", APPEND), (", UNIQUE (id)", UPSERT)] {
        let project =
            project(&server, &format!("CREATE TABLE orders ({COLUMNS}{index}); {breaks}"), keys);
        project.reconfigure("[load.t]", "[load.t]\nbatch_size = 10");
        project.write("in.csv", orders(30, |_| false));
        project.run("load t in.csv").exits(3);
        assert_eq!(texts(&project.errors(""), "class"), ["fatal"]);
        assert_eq!(row_count(&server), 10);
    }
}

#[test]
fn a_timeout_is_retried() {
    let server = Postgres::new();
    // PostgreSQL has had `transaction_timeout`, which is 25P04, only since version 17.
    for sqlstate in ["57014", "25P04"] {
        let once = format!("IF nextval('calls') = 1 THEN RAISE SQLSTATE '{sqlstate}'; END IF");
        let sql = format!(
            "CREATE TABLE orders ({COLUMNS}); CREATE SEQUENCE calls; {}",
            trigger("BEFORE INSERT", &once)
        );
        let project = project(&server, &sql, APPEND);
        project.write("in.csv", orders(1, |_| false));
        let done = project.run("load t in.csv --json").exits(0).says("sink.timeout");
        assert_eq!((counts(&done.json()), row_count(&server)), ([1, 1, 0, 0], 1));
    }
}
