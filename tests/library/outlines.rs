//! A closed writer is read from its outline, which must say what its database would.

use std::fs;
use std::path::Path;

use remand::{Attempts, Class, Config, Engine, ErrorTable, Failure, Filter, Origin, Row, Status};

fn record(store: &Path, lines: std::ops::Range<u64>) {
    let mut config = Config::default();
    config.store.path = store.to_owned();
    let engine = Engine::open(config).unwrap();
    for line in lines {
        let (table, payload) = (["a", "b"][line as usize % 2], format!("secret {line}"));
        let failure = Failure::new(Class::Data, "cast.invalid", "no").payload(&payload);
        let failure = failure.origin(Origin::line("in.csv", line));
        let _recorded =
            engine.table(table).unwrap().handle(&failure, &mut Attempts::new()).unwrap();
    }
}

fn rows(errors: &ErrorTable, filter: &Filter) -> Vec<Row> {
    errors.rows(filter).map(Result::unwrap).collect()
}

#[test]
fn an_outline_gives_the_databases_answers_and_leaves_it_closed() {
    for count in [6, 3000] {
        let store = tempfile::tempdir().unwrap();
        record(store.path(), 0..count);
        let open = || ErrorTable::open(store.path()).unwrap();
        let third = rows(&open(), &Filter::new())[2].id;
        let answers = || {
            let filters = [
                Filter::new().newest_first(),
                Filter::new().table("b"),
                Filter::new().table("none"),
                Filter::new().source("in.csv").ids(third, uuid::Uuid::max().into()),
            ];
            let errors = open();
            let answer = |it: &Filter| (rows(&errors, it), errors.summary(it).unwrap().rows);
            (filters.each_ref().map(answer), errors.status().unwrap()[0].rows)
        };
        let writer = store.path().join("writers/default");
        let modified = || fs::metadata(writer.join("db-1/db")).unwrap().modified().unwrap();

        let before = modified();
        assert_eq!(open().summary(&Filter::new().table("a")).unwrap().rows, count / 2);
        assert_eq!(modified(), before);
        let with_outline = answers();
        assert_eq!(modified() == before, count == 6, "only the rows of a small writer are in it");

        fs::write(writer.join("outline"), "torn").unwrap();
        assert!(answers() == with_outline);
    }
}

#[test]
fn a_reader_that_has_an_outline_sees_every_later_change() {
    let store = tempfile::tempdir().unwrap();
    let open = || ErrorTable::open(store.path()).unwrap();
    record(store.path(), 0..2);
    let (reader, outline) = (open(), store.path().join("writers/default/outline"));
    let (first, old_outline) = (rows(&reader, &Filter::new())[0].id, fs::read(&outline).unwrap());

    record(store.path(), 2..4);
    assert_eq!(rows(&reader, &Filter::new()).len(), 4);
    assert_eq!(open().dismiss([first], "seen").unwrap(), 1);
    assert_eq!(reader.get(first).unwrap().unwrap().status, Status::Dismissed);

    // As a release that knows no outline leaves it.
    fs::write(&outline, old_outline).unwrap();
    assert_eq!(rows(&open(), &Filter::new()).len(), 4);

    assert_eq!(open().purge(&Filter::new()).unwrap(), 4);
    assert_eq!(rows(&reader, &Filter::new()), []);
    assert!(!String::from_utf8_lossy(&fs::read(&outline).unwrap()).contains("secret"));
}
