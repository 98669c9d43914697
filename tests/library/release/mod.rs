//! A program written against release 0.1.0, which uses each public item of `remand` and of
//! `remand-policy`. It must compile and pass as it is: a change that needs an edit here breaks
//! somebody's program. It takes nothing from the other tests, so it also builds against the release.

mod config;
mod engine;
mod policy;
mod rows;
mod sdk;
mod traits;

use remand::{Attempts, Class, Config, Engine, Failure, Outcome, RowId, Table};
use tempfile::TempDir;

/// An engine under this config, and the directory that holds both the config and the store.
fn open(config: &str) -> (TempDir, Engine) {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("remand.toml"), config).unwrap();
    let engine = Engine::open(Config::load(dir.path().join("remand.toml")).unwrap()).unwrap();
    (dir, engine)
}

fn bad(code: &str) -> Failure<'_> {
    Failure::new(Class::Data, code, "it is bad").payload("7,n/a").column("amount", "n/a")
}

/// The match has no wildcard: a program may rely on there being four outcomes.
fn record(table: &Table, failure: &Failure<'_>) -> RowId {
    match table.handle(failure, &mut Attempts::new()).unwrap() {
        Outcome::Recorded(id) => id,
        other @ (Outcome::Dropped | Outcome::Retry(_) | Outcome::Escalated(_)) => {
            panic!("{other:?}")
        }
    }
}
