//! Stores that are damaged, foreign, newer or half made.

use std::fs;

use remand::{Error, ErrorTable, Filter};
use remand_tests::Project;

use crate::support::{Embedded, bad, files_below, loader, noise, numbers, open, orders, texts};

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
    assert_refused_and_untouched(&project, "not a Remand error table");
}

#[test]
fn a_newer_store_asks_for_an_upgrade() {
    let project = loaded();
    project.write("errors/FORMAT", "remand error table, format 99\n");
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

/// The table `t` is loaded and has two open rows, beside the damaged writer of the table `u`.
fn beside_a_damaged_writer() -> Project {
    let u = "[load.u]\ncolumns = [{ name = 'amount', type = 'double' }]\nsink = { type = 'jsonl', path = 'u.jsonl' }";
    let project = loader("", u);
    project.write("in.csv", orders(4, |id| id % 2 == 0));
    project.run("load u in.csv").exits(0);
    project.write("errors/writers/u/db-1/db", "");
    project.run("load t in.csv").exits(0).says("2  cast.invalid  amount");
    project
}

#[test]
fn other_tables_load_and_replay_past_a_damaged_writer() {
    let project = beside_a_damaged_writer();
    project.run("load t in.csv --force").exits(0).says("dismissed 2");
    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    let replayed = project.run("replay t --json").exits(0).says("is damaged");
    assert_eq!(replayed.err.matches("writers/u").count(), 1, "{}", replayed.err);
    assert_eq!(replayed.json()["resolved"], 2);
    assert_eq!(project.json("replay t")["replayed"], 0);
    assert_eq!(numbers(&project.written(), "id"), [1, 3, 1, 3, 2, 4]);
    project.run("load u in.csv --force").exits(1).says("is damaged");
}

#[test]
fn commands_give_what_they_can_and_fail_naming_what_is_missing() {
    let project = beside_a_damaged_writer();
    let partial = |command: &str| project.run(command).exits(1).says("the rows of writer `u`");
    for command in ["errors list --json", "errors list --table t --json", "errors export"] {
        assert_eq!(partial(command).says("is damaged").out.lines().count(), 2);
    }
    let (summary, status) =
        (partial("errors summary --json").json(), partial("status --json").json());
    assert_eq!((&summary["rows"], &summary["missing"][0]["writer"]), (&2.into(), &"u".into()));
    assert_eq!(texts(status["writers"].as_array().unwrap(), "writer"), ["t"]);
    assert_eq!(status["missing"], summary["missing"]);

    let id = summary["causes"][0]["example_id"].as_str().unwrap();
    assert_eq!(project.json(&format!("errors show {id}"))["line"], 5);
    assert_eq!(project.json(&format!("errors dismiss {id} --reason no"))["dismissed"], 1);
    partial("errors show ffff");
    partial("errors dismiss --all --reason no").says("1 dismissed");
    partial("errors purge --all").says("2 purged");
}

#[test]
fn the_library_skips_a_damaged_writer_only_where_it_says_so() {
    let project = beside_a_damaged_writer();
    let (all, t) = (Filter::new(), Filter::new().table("t"));
    let strict = ErrorTable::open(project.path("errors")).unwrap();
    assert!(matches!(strict.rows(&t).next(), Some(Err(Error::StoreUnreadable { .. }))));
    assert!(strict.summary(&t).is_err() && strict.skipped().is_empty());

    let errors = open(&project).unwrap().errors();
    assert!(errors.summary(&all).is_err() && errors.status().is_err());
    let id = errors.follow(&t)().unwrap()[0].id;
    assert_eq!(errors.correct([(id, b"2,n2,1".to_vec())]).unwrap(), 1);
    assert_eq!(errors.resolve([id]).unwrap() + errors.dismiss([id], "again").unwrap(), 1);
    assert!(errors.get(id).unwrap().unwrap().edited_payload.is_some());
    assert_eq!(errors.skipped()[0].0, "u");

    // A writer that is restored is read again.
    fs::remove_dir_all(project.path("errors/writers/u/db-1")).unwrap();
    fs::remove_file(project.path("errors/writers/u/witness")).unwrap();
    assert_eq!(errors.summary(&all).unwrap().rows, 2);
}

#[test]
fn a_row_that_was_read_and_cannot_be_changed_is_an_error() {
    let project = loaded();
    let engine = open(&project).unwrap();
    engine.serve().unwrap();
    let id = engine.errors().rows(&Filter::new().table("t")).next().unwrap().unwrap().id;
    // This takes the database from the engine's reader, which then has to open it again.
    project.run("status").exits(0);
    project.write("errors/writers/t/db-1/db", "");
    assert!(matches!(engine.errors().resolve([id]), Err(Error::StoreUnreadable { .. })));
}

#[test]
fn damage_that_a_running_writer_reports_is_skipped_too() {
    let it = Embedded::new("");
    (0..40).for_each(|seed| _ = it.handle(&bad("x").payload(&noise(seed, 50_000))));
    let it = Embedded::open(it.close());
    it.engine.serve().unwrap();
    let db = it.project.path("errors/writers/default/db-1/db");
    let wanted = &noise(20, 50_000)[..64];
    let bytes = fs::read(&db).unwrap();
    let file = fs::File::options().write(true).open(&db).unwrap();
    for (at, _) in bytes.windows(64).enumerate().filter(|(_, bytes)| *bytes == wanted) {
        std::os::unix::fs::FileExt::write_all_at(&file, b"rot", at as u64).unwrap();
    }
    it.project.run("errors export").exits(1).says("is damaged").says("rows of writer `default`");
    assert!(it.engine.errors().rows(&Filter::new().table("t")).any(|row| row.is_err()));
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
