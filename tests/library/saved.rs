//! Bytes that embedders have in their own storage. Every later release must read them.

use remand::{Attempts, Checkpoint, Engine, Row, Status};
use remand_tests::Project;

use crate::support::config;

#[test]
fn a_row_of_version_1_is_read() {
    let row = Row::from_bytes(include_bytes!("../fixtures/saved/row-1.bin")).unwrap();
    assert_eq!(row.id.to_string(), "01a2b44e-8358-7000-b974-d8edf9c7a30f");
    assert_eq!((&*row.table, &*row.code, row.status), ("t", "cast.invalid", Status::Open));
    assert_eq!((row.operator.as_deref(), row.sequence), (Some("a"), Some(9)));
    assert_eq!(row.whole_payload(), Some(&b"7,n/a"[..]));
}

#[test]
fn attempts_of_version_1_are_read() {
    let attempts =
        Attempts::from_bytes(include_bytes!("../fixtures/saved/attempts-1.bin")).unwrap();
    assert_eq!((attempts.failed(), attempts.due().is_some()), (2, true));
}

#[test]
fn a_checkpoint_of_version_1_is_resumed() {
    let project = Project::new("defaults.budget.max_errors = 4");
    let table = Engine::without_store(config(&project)).unwrap().table("t").unwrap();
    let saved = Checkpoint::from_bytes(include_bytes!("../fixtures/saved/checkpoint-1.bin"));
    let counts = table.resume(&saved.unwrap()).unwrap().counts();
    assert_eq!((counts.records, counts.recorded, counts.retried), (10, 1, 2));
    assert_eq!(table.status().budget_used, Some(0.25));
}
