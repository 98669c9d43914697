//! The values and locks that an executor keeps in the store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::sync::Barrier;

use remand::{Config, Engine, ErrorTable, Shelf};
use remand_tests::support::{assert_has, files_below};
use remand_tests::{Project, release};

fn shelf(project: &Project, name: &str) -> Shelf {
    ErrorTable::open(project.path("errors")).unwrap().shelf(name)
}

#[test]
fn reading_creates_nothing_and_writing_creates_a_store_that_an_engine_opens() {
    let project = Project::new("");
    assert_eq!(shelf(&project, "schemas").get("a").unwrap(), None);
    assert!(!project.path("errors").exists());

    assert_eq!(shelf(&project, "schemas").get_or_insert("a", b"first").unwrap(), b"first");
    let engine = Engine::open(Config::load(project.path("remand.toml")).unwrap()).unwrap();
    assert_eq!(engine.errors().shelf("schemas").get_or_insert("a", b"second").unwrap(), b"first");
    assert_eq!(engine.errors().shelf("others").get("a").unwrap(), None);
}

#[test]
fn callers_that_race_all_get_one_value_and_leave_one_file() {
    let (project, start) = (Project::empty(), Barrier::new(8));
    let insert = |value: u8| {
        let shelf = shelf(&project, "ids");
        start.wait();
        shelf.get_or_insert("a", &[value]).unwrap()
    };
    let values: BTreeSet<Vec<u8>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|value| scope.spawn(move || insert(value))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let files = files_below(&project.path("errors/shelves"));
    assert_eq!(Vec::from_iter(values), Vec::from_iter(files.into_iter().map(|(_, value)| value)));
}

#[test]
fn no_name_leaves_its_shelf_or_meets_another() {
    let (project, longest) = (Project::empty(), "/".repeat(80));
    let names = ["..", ".", "../../x", "a", "A", "a.lock", "%61", "\0", "writers", &longest];
    for name in names {
        let _lock = shelf(&project, name).try_lock(name).unwrap().unwrap();
        for shelf in [shelf(&project, name), shelf(&project, "all")] {
            assert_eq!(shelf.get_or_insert(name, name.as_bytes()).unwrap(), name.as_bytes());
        }
    }
    let shelves = project.path("errors/shelves");
    let files = files_below(&project.path("")).into_iter().map(|(path, _)| path);
    let (shelved, others): (Vec<_>, Vec<_>) =
        files.partition(|path| path.ancestors().nth(2) == Some(&shelves));
    assert_eq!((shelved.len(), others), (3 * names.len(), vec![project.path("errors/FORMAT")]));
}

#[test]
fn a_name_that_is_empty_or_too_long_is_refused() {
    let project = Project::empty();
    for name in [String::new(), "a".repeat(81)] {
        let (good, bad) = (shelf(&project, "good"), shelf(&project, &name));
        assert_has(good.get(&name).unwrap_err(), "1 to 80 bytes");
        assert_has(good.get_or_insert(&name, b"").unwrap_err(), "1 to 80 bytes");
        assert_has(bad.try_lock("good").unwrap_err(), "1 to 80 bytes");
    }
    assert!(!project.path("errors").exists());
}

#[test]
fn a_lock_has_one_holder_until_it_is_dropped() {
    let project = Project::empty();
    let lock = |name| shelf(&project, "replays").try_lock(name).unwrap();
    let held = lock("00ff").unwrap();
    assert!(lock("00ff").is_none());
    assert!(File::open(project.path("errors/replays/00ff.lock")).unwrap().try_lock().is_err());
    assert!(lock("00fe").is_some());
    drop(held);
    // A child that another test is starting shares the lock until it has run its program.
    remand_tests::wait_until("the lock is free", || lock("00ff").is_some());
}

#[test]
fn the_release_and_this_one_find_each_other_s_layouts_and_replays() {
    let project = release::unpacked("replayed");
    for name in ["layouts", "replays"] {
        let (shelf, directory) = (shelf(&project, name), project.path("errors").join(name));
        let (path, value) = files_below(&directory).remove(0);
        assert_eq!(shelf.get(path.file_name().unwrap().to_str().unwrap()).unwrap(), Some(value));

        shelf.get_or_insert("0123456789abcdef", b"ours").unwrap();
        assert_eq!(fs::read(directory.join("0123456789abcdef")).unwrap(), b"ours");
    }
}
