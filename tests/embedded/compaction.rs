//! A database is copied in steps, and takes rows and changes meanwhile.

use std::collections::BTreeMap;

use remand::{Attempts, Class, Config, Engine, Failure, Filter, Outcome, RowId, Status, Table};
use remand_tests::Project;
use remand_tests::support::noise;

fn record(table: &Table, seed: u64) -> RowId {
    let failure =
        Failure::new(Class::Data, "cast.invalid", "bad").owned_payload(noise(seed, 20_000));
    match table.handle(&failure, &mut Attempts::new()).unwrap() {
        Outcome::Recorded(row) => row,
        other => panic!("{other:?}"),
    }
}

#[test]
fn rows_that_come_and_change_during_a_compaction_are_all_there_afterwards() {
    let project = Project::new("");
    let open = || Engine::open(Config::load(project.path("remand.toml")).unwrap()).unwrap();
    let engine = open();
    let [kept, purged] = ["kept", "purged"].map(|name| engine.table(name).unwrap());
    let mut expected: BTreeMap<_, _> =
        (0..1500).map(|seed| (record(&kept, seed), (seed, Status::Open))).collect();
    (0..4000).for_each(|seed| _ = record(&purged, seed));

    let copy_is_under_way = || project.path("errors/writers/default/db-2.incomplete").exists();
    let (mut meanwhile, mut random) = (0, fastrand::Rng::with_seed(1));
    std::thread::scope(|scope| {
        let purge = scope.spawn(|| engine.errors().purge(&Filter::new().table("purged")).unwrap());
        while !purge.is_finished() {
            let (was_under_way, seed) = (copy_is_under_way(), random.u64(..));
            expected.insert(record(&kept, seed), (seed, Status::Open));
            let (row, (_, status)) = random.choice(&mut expected).unwrap();
            engine.errors().resolve([*row]).unwrap();
            *status = Status::Resolved;
            meanwhile += u32::from(was_under_way && copy_is_under_way());
        }
        assert_eq!(purge.join().unwrap(), 4000);
    });
    assert!(meanwhile >= 3, "only {meanwhile} rows were written while the copy was made");
    assert!(!project.path("errors/writers/default/db-1").exists());

    drop((engine, kept, purged));
    let errors = open().errors();
    let rows: Vec<_> = errors.rows(&Filter::new()).map(Result::unwrap).collect();
    assert_eq!(
        [rows.len(), errors.summary(&Filter::new()).unwrap().rows as usize],
        [expected.len(); 2]
    );
    for (row, (id, (seed, status))) in rows.into_iter().zip(expected) {
        assert!(
            (row.id, row.status, row.payload) == (id, status, Some(noise(seed, 20_000))),
            "{id}"
        );
    }
}
