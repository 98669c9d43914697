//! What a server says of a record is withheld like the record.

use remand_tests::Postgres;
use remand_tests::support::{SECRET, load_and_search, loader_into};

#[test]
fn postgres_quoting_the_row_leaks_neither_it_nor_the_password() {
    let server = Postgres::new();
    server.sql("CREATE TABLE orders (id int CHECK (id = 1), name text, amount numeric)");
    let project = loader_into(&server, "store_values = false", "");
    let (rows, leaked) = load_and_search(&project, &format!(r#"{{"id":2,"name":"{SECRET}"}}"#));
    assert!(!leaked && rows[0]["code"] == "sink.check");

    project.reconfigure("store_values = false", "policy = 'builtin:escalate'");
    let stopped = project.run("load t in.jsonl --force -v").exits(3).says("sink.check");
    assert!(!stopped.err.contains(SECRET), "{}", stopped.err);
}
