//! Stores that are damaged, foreign, newer or half made.

use std::fs;

use remand_tests::Project;

use crate::support::{files_below, loader, orders};

fn loaded() -> Project {
    let project = loader("", "batch_size = 100");
    project.write("in.csv", orders(2000, |id| id % 2 == 0));
    project.run("load t in.csv").exits(0);
    project
}

#[track_caller]
fn assert_refused_and_untouched(project: &Project, message: &str) {
    // The file `owner` names the last process that tried.
    let contents = || {
        files_below(&project.path("errors"))
            .into_iter()
            .filter(|(path, _)| !path.ends_with("owner"))
    };
    let before: Vec<_> = contents().collect();
    for command in ["errors list", "errors purge --all", "load t in.csv --force"] {
        project.run(command).exits(1).says(message);
    }
    assert!(contents().eq(before));
}

#[test]
fn a_directory_of_other_files_is_no_store() {
    let project = loader("", "");
    project.write("in.csv", orders(1, |_| false));
    fs::create_dir(project.path("errors")).unwrap();
    project.write("errors/thesis.txt", "years of work");
    assert_refused_and_untouched(&project, "no Remand error table");
}

#[test]
fn a_newer_store_asks_for_an_upgrade() {
    let project = loaded();
    project.write("errors/FORMAT", "remand error table, format 2\n");
    assert_refused_and_untouched(&project, "upgrade Remand");
}

#[test]
fn a_damaged_database_is_never_read_as_a_smaller_one() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|db| db.truncate(20_000), |db| db[10_000..30_000].fill(0x55), Vec::clear];
    for damage in damages {
        let (project, db) = (loaded(), "errors/writers/t/db-1/db");
        let mut bytes = fs::read(project.path(db)).unwrap();
        damage(&mut bytes);
        project.write(db, bytes);
        assert_refused_and_untouched(&project, "is damaged");
    }
}

#[test]
fn a_missing_database_is_not_taken_for_an_empty_one() {
    let project = loaded();
    fs::remove_dir_all(project.path("errors/writers/t/db-1")).unwrap();
    assert_refused_and_untouched(&project, "its database is missing");
}

#[test]
fn a_kill_or_a_full_disk_while_the_database_opens_is_no_damage() {
    let project = loaded();
    project.write("errors/writers/t/db-1/snap.00000000FFFFFFFF.generating", "");
    assert_eq!(project.errors("").len(), 1000);
}

#[test]
fn what_a_kill_leaves_of_a_new_store_does_not_block_the_next_start() {
    let marker = ("FORMAT", "remand error table, format 1\n");
    let leftovers: [&[(&str, &str)]; 3] = [
        &[("FORMAT.0199", "remand err")],
        &[marker, ("writers/t/owner", "")],
        &[marker, ("writers/t/db-1.incomplete", ""), ("writers/t/db-1/conf", "half")],
    ];
    for files in leftovers {
        let project = loader("", "");
        for (name, contents) in files {
            let path = project.path("errors").join(name);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(&path, contents))
                .unwrap();
        }
        project.write("in.csv", orders(2, |id| id == 2));
        assert_eq!(project.errors("").len(), 0);
        assert_eq!(project.json("load t in.csv")["recorded"], 1);
    }
}
