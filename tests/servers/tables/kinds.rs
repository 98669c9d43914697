//! Each kind of relation and column loads, or is refused by name.

use remand_tests::Postgres;
use remand_tests::support::{assert_has, orders};

use super::{APPEND, COLUMNS, UPSERT, assert_refused, load, load_all, names, project, trigger};

const CHECKED: &str = "id int PRIMARY KEY, name text CHECK (name <> 'bad'), amount numeric";

#[test]
fn partitions_views_and_foreign_tables_load_and_a_bad_row_costs_one() {
    let server = Postgres::new();
    let held = format!("CREATE TABLE held ({CHECKED})");
    let partitioned = format!(
        "CREATE TABLE orders ({CHECKED}) PARTITION BY HASH (id);
         CREATE TABLE held PARTITION OF orders FOR VALUES WITH (MODULUS 1, REMAINDER 0)"
    );
    let view = format!("{held}; CREATE VIEW orders AS TABLE held");
    let checked_view = format!(
        "CREATE TABLE held ({COLUMNS}); CREATE VIEW orders AS SELECT * FROM held WHERE name <> 'bad' WITH CHECK OPTION"
    );
    let fixed_view = format!("{held}; CREATE VIEW orders AS SELECT DISTINCT * FROM held");
    let with_trigger = trigger("INSTEAD OF INSERT", "INSERT INTO held VALUES (NEW.*)");
    let rule = "CREATE RULE pass AS ON INSERT TO orders DO INSTEAD INSERT INTO held VALUES (NEW.*)";
    let foreign = format!(
        "{held}; CREATE EXTENSION postgres_fdw;
         CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}');
         CREATE USER MAPPING FOR postgres SERVER own OPTIONS (user 'postgres', password '{}');
         CREATE FOREIGN TABLE orders ({COLUMNS}) SERVER own OPTIONS (table_name 'held')",
        server.port,
        Postgres::PASSWORD
    );
    for (sql, keys) in [
        (&partitioned, APPEND),
        (&partitioned, UPSERT),
        (&view, APPEND),
        (&view, UPSERT),
        (&checked_view, APPEND),
        (&format!("{fixed_view}; {with_trigger}"), APPEND),
        (&format!("{fixed_view}; {rule}"), APPEND),
        (&foreign, APPEND),
    ] {
        let failures = load(&project(&server, sql, keys), "1,a,1\n2,bad,1\n3,c,1\n");
        assert_eq!(failures, ["3 sink.check"], "{sql}");
        assert_eq!(names(&server, "held"), "a c");
    }
    assert_refused(&project(&server, &foreign, UPSERT), "is a foreign table");
}

#[test]
fn what_no_load_can_fill_is_refused_by_check_with_its_cause() {
    let server = Postgres::new();
    let table = format!("CREATE TABLE orders ({COLUMNS})");
    let over = |what: &str| format!("CREATE TABLE held ({COLUMNS}); CREATE {what}");
    let with = |more: &str| format!("{table}; {more}");
    let invalid = "CREATE UNIQUE INDEX half ON orders (id);
                   UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'half'::regclass";
    let statement_trigger =
        trigger("BEFORE INSERT", "RAISE 'closed today'").replace("ROW", "STATEMENT");
    let keyed =
        |columns: &str| format!("CREATE TABLE orders (id int UNIQUE, name text, {columns})");
    let rule = "CREATE RULE tell AS ON INSERT TO orders DO ALSO SELECT 1";
    let file = format!(
        "CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
         CREATE FOREIGN TABLE orders ({COLUMNS}) SERVER files OPTIONS (filename '/dev/null')"
    );
    for (sql, keys, cause) in [
        (over("MATERIALIZED VIEW orders AS TABLE held"), APPEND, "is a materialized view"),
        (over("VIEW orders AS SELECT DISTINCT * FROM held"), APPEND, "cannot insert into view"),
        (over("VIEW orders AS TABLE held"), UPSERT, "no unique or exclusion constraint"),
        (over("SEQUENCE orders"), APPEND, "is not a table"),
        (file, APPEND, "cannot insert into foreign table"),
        (with(invalid), UPSERT, "half is invalid"),
        (with("CREATE UNIQUE INDEX part ON orders (id) WHERE id > 0"), UPSERT, "part is partial"),
        (
            with("CREATE UNIQUE INDEX mixed ON orders (id, lower(name))"),
            UPSERT,
            "has an expression",
        ),
        (
            with("ALTER TABLE orders ADD UNIQUE (id), ADD PRIMARY KEY (id) DEFERRABLE"),
            UPSERT,
            "is deferrable",
        ),
        (with(&statement_trigger), APPEND, "closed today"),
        (format!("{}; {rule}", keyed("amount numeric")), UPSERT, "rules"),
        (keyed("amount numeric GENERATED ALWAYS AS (id) STORED"), APPEND, "is a generated column"),
        (keyed("amount numeric GENERATED ALWAYS AS (id) STORED"), UPSERT, "generated column"),
        (keyed("amount bigint GENERATED ALWAYS AS IDENTITY"), UPSERT, "is an identity"),
    ] {
        assert_refused(&project(&server, &sql, keys), cause);
    }
}

#[test]
fn columns_that_fill_themselves_need_not_be_declared() {
    let server = Postgres::new();
    let sql = "CREATE DOMAIN state AS text DEFAULT 'new'; CREATE DOMAIN order_state AS state;
        CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, amount numeric,
            state order_state NOT NULL, number int GENERATED ALWAYS AS IDENTITY,
            twice int NOT NULL GENERATED ALWAYS AS (id * 2) STORED)";
    for keys in [APPEND, UPSERT] {
        load_all(&project(&server, sql, keys), "7,a,1\n");
        assert_eq!(server.sql("TABLE orders"), "7|a|1|new|1|14");
    }
}

#[test]
fn a_key_says_that_triggers_route_rows_to_other_tables() {
    let server = Postgres::new();
    let sql = format!(
        "CREATE TABLE orders ({CHECKED}); CREATE TABLE child () INHERITS (orders); {}",
        trigger("BEFORE INSERT", "INSERT INTO child VALUES (NEW.*); RETURN NULL")
    );
    let unaware = project(&server, &sql, APPEND);
    unaware.write("in.csv", orders(1, |_| false));
    unaware.run("load t in.csv").exits(3).says("1 recorded");
    assert_has(&unaware.errors("")[0]["message"], "triggers_route = true");
    assert_eq!(names(&server, "child"), "");

    for keys in [APPEND, UPSERT] {
        let aware = project(&server, &sql, &format!("{keys}, triggers_route = true"));
        assert_eq!(load(&aware, "1,a,1\n2,bad,1\n3,c,1\n"), ["3 sink.check"]);
        assert_eq!(names(&server, "child"), "a c");
    }
}
