//! An upsert counts as written only what the table holds, or holds a newer version of.

use remand_tests::Postgres;
use remand_tests::support::texts;

use super::{COLUMNS, UPSERT, load, load_all, names, project, trigger};

const VERSIONED: &str = ", key = ['id'], version = 'amount'";

fn holding_old(more: &str) -> String {
    format!(
        "CREATE TABLE orders ({COLUMNS}, UNIQUE (id));
         INSERT INTO orders VALUES (1, 'old', 5.00), (2, 'old', 5.00); {more}"
    )
}

#[test]
fn an_update_that_a_trigger_discards_is_recorded_and_a_stale_one_is_not() {
    let server = Postgres::new();
    for event in ["BEFORE INSERT", "BEFORE UPDATE"] {
        let sql = holding_old(&trigger(event, "IF NEW.name = 'bad' THEN RETURN NULL; END IF"));
        for (keys, records, rejected, held) in [
            (UPSERT, "1,bad,6\n2,new,6\n", 2, "old new"),
            (UPSERT, "1,new,6\n1,bad,7\n2,new,6\n", 3, "new new"),
            (UPSERT, "1,bad,6\n1,new,7\n", 2, "new old"),
            (VERSIONED, "2,stale,4\n2,unversioned,\n1,bad,5\n3,new,1\n", 4, "old old new"),
        ] {
            let failures = load(&project(&server, &sql, keys), records);
            assert_eq!(failures, [format!("{rejected} sink.rejected")], "{event}: {records}");
            assert_eq!(names(&server, "orders"), held);
        }
    }
}

#[test]
fn an_update_that_is_skipped_because_it_changes_nothing_is_written() {
    let server = Postgres::new();
    let sql = holding_old(
        "CREATE TRIGGER skip BEFORE UPDATE ON orders FOR EACH ROW
         EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    );
    load_all(&project(&server, &sql, UPSERT), "1,old,5\n2,new,5\n");
    assert_eq!(names(&server, "orders"), "old new");

    let sql = format!("{sql}; ALTER TABLE orders ADD UNIQUE (id, name, amount)");
    load_all(
        &project(&server, &sql, ", key = ['id', 'name', 'amount']"),
        "1,old,5\n3,new,5\n3,new,5\n",
    );
    assert_eq!(names(&server, "orders"), "old old new");
}

#[test]
fn a_null_in_a_key_costs_its_record_unless_the_index_treats_nulls_as_equal() {
    let server = Postgres::new();
    let (keys, records) = (", key = ['id', 'name']", "1,,1\n1,a,2\n1,,3\n2,\\N,4\n");
    let amounts =
        || server.sql("SELECT string_agg(amount::int::text, ' ' ORDER BY amount) FROM orders");
    let table = |nulls| format!("CREATE TABLE orders ({COLUMNS}, UNIQUE {nulls} (name, id))");

    let distinct = project(&server, &table(""), keys);
    assert_eq!(load(&distinct, records), ["2 sink.not_null", "4 sink.not_null"]);
    assert_eq!((amounts(), distinct.errors("--column name").len()), ("2 4".into(), 2));

    load_all(&project(&server, &table("NULLS NOT DISTINCT"), keys), records);
    assert_eq!(amounts(), "2 3 4");
}

#[test]
fn a_replay_finds_the_keys_that_the_table_has_among_keys_that_its_type_refuses() {
    let server = Postgres::new();
    for (column, refused, batch_size) in [
        ("ltree", "a..b", 2),
        ("ltree", "a..b", 100),
        ("varchar(1)", "ab", 100),
        ("\"char\"", "ab", 100),
    ] {
        let sql = format!(
            "CREATE EXTENSION ltree; CREATE TABLE orders (id int, name {column}, amount numeric, UNIQUE (id, name));
             INSERT INTO orders VALUES (1, 'a'), (2, 'a'), (3, 'c'), (5, 'e')"
        );
        let project = project(&server, &sql, ", key = ['name', 'id']");
        project.reconfigure("[load.t]", &format!("[load.t]\nbatch_size = {batch_size}"));
        let keys = format!("1,a 2,{refused} 3,c 4,{refused} 4,d 5,e 5,a");
        load(&project, &format!("0,z,1\n{},n/a\n", keys.replace(' ', ",n/a\n")));
        project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
        for replay in ["replay t --dry-run --json", "replay t --json"] {
            let report = project.run(replay).json();
            let counts = [&report["resolved"], &report["failed"], &report["replaced"]];
            assert_eq!(counts, [5, 2, 3], "{column}: {replay}");
        }
    }
}

#[test]
fn with_absent_keep_a_column_that_a_record_does_not_mention_stays_or_gets_its_default() {
    let server = Postgres::new();
    let table = "CREATE TABLE orders (id int PRIMARY KEY, name text NOT NULL DEFAULT 'it''s new', amount numeric CHECK (amount > 0))";
    let records = [
        r#"{"id":1,"name":"red"}"#,
        r#"{"id":1,"amount":5}"#,
        r#"{"id":2,"amount":6}"#,
        r#"{"id":1,"amount":-1}"#,
        r#"{"id":2,"amount":null}"#,
        r#"{"name":"keyless"}"#,
    ];
    let project = project(&server, table, &format!("{UPSERT}, absent = 'keep'"));
    project.write("in.jsonl", records.join("\n"));
    project.json("load t in.jsonl");
    assert_eq!(server.sql("TABLE orders ORDER BY id"), "1|red|5\n2|it's new|");
    assert_eq!(texts(&project.errors(""), "code"), ["cast.null", "sink.check"]);
}
