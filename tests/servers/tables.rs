//! Tables that somebody else set up.

mod blame;
mod checkpoints;
mod kinds;
mod roles;
mod storms;
mod upserts;
mod values;

use remand_tests::support::{HEADER, counts, loader_into, numbers, orders, texts};
use remand_tests::{Postgres, Project};

/// The columns that [`loader_into`] declares.
const COLUMNS: &str = "id int, name text, amount numeric";
const APPEND: &str = "";
const UPSERT: &str = ", key = ['id']";

/// Empties the server, runs `sql`, and makes a project whose sink has these further keys.
#[track_caller]
fn project(server: &Postgres, sql: &str, sink_keys: &str) -> Project {
    server.sql(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {sql}"));
    let project = loader_into(server, "", "");
    project.reconfigure("'orders'", &format!("'orders'{sink_keys}"));
    project
}

/// Makes the project connect as the role `loader`, whose password is `x`.
fn as_loader(server: &Postgres, mut project: Project) -> Project {
    server.sql("GRANT ALL ON SCHEMA public TO loader");
    project.set_env("PG", format!("postgres://loader:x@127.0.0.1:{}/postgres", server.port));
    project
}

/// SQL for a row trigger on `orders`. It returns the row unless `body` returns first.
fn trigger(when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER fire {when} ON orders FOR EACH ROW EXECUTE FUNCTION fire()"
    )
}

/// Loads these records, and returns the line and code of each that was recorded. All others must
/// count as written.
#[track_caller]
fn load(project: &Project, records: &str) -> Vec<String> {
    project.write("in.csv", format!("{HEADER}{records}"));
    project.run("check").exits(0);
    let (report, errors) = (project.json("load t in.csv"), project.errors(""));
    let (read, recorded) = (records.lines().count() as u64, errors.len() as u64);
    assert_eq!(counts(&report), [read, read - recorded, recorded, 0], "{errors:?}");
    assert!(texts(&errors, "class").iter().all(|class| *class == "data"), "{errors:?}");
    let failures = numbers(&errors, "line").into_iter().zip(texts(&errors, "code"));
    failures.map(|(line, code)| format!("{line} {code}")).collect()
}

#[track_caller]
fn load_all(project: &Project, records: &str) {
    assert_eq!(load(project, records), [""; 0]);
}

#[track_caller]
fn assert_refused(project: &Project, cause: &str) {
    project.write("in.csv", orders(2, |_| false));
    project.run("check").exits(2).says(cause);
    project.run("load t in.csv").exits(3).says(cause);
}

/// The names in a table, in the order of their ids.
fn names(server: &Postgres, table: &str) -> String {
    server.sql(&format!("SELECT string_agg(name::text, ' ' ORDER BY id) FROM {table}"))
}
