//! Reading the error table while it is written.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use remand::{ErrorTable, Filter, Status};
use remand_tests::{Finished, Project, wait_until};

use crate::support::{
    Embedded, LiveLoad, assert_has, bad, files_below, loader, numbers, open, orders, texts,
    wait_for_rows,
};

#[test]
fn every_command_works_during_a_load() {
    let project = loader("budget.max_errors = 10", "");
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    wait_for_rows(&project, 1);
    let _tail = project.start("tail", "errors tail --json");
    wait_until("tail shows the old row", || project.read("tail.out").contains("1,a,n/a"));
    load.send("2,b,n/a\n");
    wait_until("tail shows the new row", || project.read("tail.out").contains("2,b,n/a"));
    assert_eq!(project.read("tail.out").lines().count(), 2);

    let id = texts(&project.errors(""), "id").remove(0);
    assert_eq!(project.json(&format!("errors show {id}"))["line"], 3);
    project.run("errors export --format csv").exits(0).says("2,b,n/a");
    assert_eq!(project.json(&format!("errors dismiss {id} --reason no"))["dismissed"], 1);
    let status = project.json("status");
    let (writer, table) = (&status["writers"][0], &status["writers"][0]["tables"][0]);
    assert_eq!((&writer["pid"], &writer["rows"]), (&load.0.0.id().into(), &2.into()));
    assert_eq!((&table["counts"]["recorded"], &table["budget_used"]), (&2.into(), &0.2.into()));
    assert_eq!(table["policy_sha256"], project.errors("")[0]["policy_sha256"]);
    project.run("status").exits(0).says("20% spent");
    load.finish();
}

#[test]
fn two_tables_load_at_once_and_a_second_load_of_one_is_told_who_holds_it() {
    let project = loader(
        "",
        "[load.u]\ncolumns = [{ name = 'amount', type = 'double' }]\nsink = { type = 'jsonl', path = 'u.jsonl' }",
    );
    let mut load = LiveLoad::start(&project, "");
    project.write("in.csv", orders(2, |id| id == 1));
    project.run("load u in.csv").exits(0);
    project.run("load t in.csv").exits(1).says(&format!("in use by process {}", load.0.0.id()));
    load.send("1,a,n/a\n");
    wait_for_rows(&project, 2);
    assert_eq!(texts(&project.errors(""), "table"), ["u", "t"]);
    load.finish();
}

#[test]
fn two_hundred_commands_among_starting_and_ending_loads_meet_no_lock() {
    let project = loader("", "");
    project.write("in.csv", orders(10, |id| id == 3));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..10).for_each(|_| _ = project.run("load t in.csv --force").exits(0)));
        for command in ["errors list", "errors summary", "status", "errors purge --status resolved"]
        {
            scope.spawn(|| (0..50).for_each(|_| _ = project.run(command).exits(0)));
        }
    });
    assert_eq!(numbers(&project.errors(""), "line"), [4; 10]);
}

#[test]
fn the_store_is_its_owners_alone_and_works_under_a_long_path() {
    let path = format!("{0}/{0}", "long".repeat(30));
    let project = loader("", &format!("[store]\npath = '{path}'"));
    let mut load = LiveLoad::start(&project, "");
    load.send("1,a,n/a\n");
    wait_for_rows(&project, 1);
    let mode = |name: &str| {
        project.path(&path).join(name).metadata().unwrap().permissions().mode() & 0o777
    };
    assert_eq!([mode(""), mode("writers/t"), mode("writers/t/socket")], [0o700, 0o700, 0o600]);
    load.finish();
}

/// `tests/disks` does the same on a read-only mount.
#[test]
fn a_read_only_store_is_read_and_left_as_it_is() {
    const NOBODY: u32 = 65_534;
    let project = loader("", "");
    project.write("in.csv", orders(4, |id| id % 2 == 0));
    project.run("load t in.csv").exits(0);
    std::fs::remove_file(project.path("errors/writers/t/queue")).unwrap();
    // With it, so few rows would be read without their database.
    std::fs::remove_file(project.path("errors/writers/t/outline")).unwrap();
    let shell = |script: &str| Finished::of(project.program("sh").args(["-c", script])).exits(0);
    shell("chmod -R a+rX . && chmod -R a-w errors && mkdir -m 777 tmp");
    let before = files_below(&project.path("errors"));

    // Root may write anywhere, and another user may not reach the binary by its path.
    let is_root = project.path("tmp").metadata().unwrap().uid() == 0;
    let run = |arguments: &str, tmp: &str| {
        let mut command = project.program("/proc/self/fd/0");
        command.stdin(std::fs::File::open(Project::binary()).unwrap());
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        Finished::of(command.args(arguments.split(' ')).env("TMPDIR", project.path(tmp)))
    };
    assert_eq!(run("errors summary --json", "tmp").exits(0).json()["rows"], 2);
    run("errors export", "tmp").exits(0).says("4,n4,n/a");
    run("status", "tmp").exits(0);
    for command in ["errors purge --all", "errors dismiss --all --reason no", "replay t"] {
        run(command, "tmp").exits(1).says("copy the store");
    }
    run("errors list", "errors").exits(1).says("set TMPDIR");
    assert!(files_below(&project.path("errors")) == before);
    assert_eq!(project.path("tmp").read_dir().unwrap().count(), 0);
    shell("chmod -R u+w errors");
}

#[test]
fn an_embedder_serves_readers_with_one_call() {
    let it = Embedded::new("");
    let _ = it.handle(&bad("x"));
    it.project.run("errors list").exits(1).says("Engine::serve");
    it.engine.serve().unwrap();
    assert_eq!(it.project.errors("").len(), 1);
}

#[test]
fn a_reader_that_stalls_keeps_no_writer_from_starting() {
    let it = Embedded::new("");
    (0..3000).for_each(|_| _ = it.handle(&bad("x")));
    let project = it.close();
    let mut rows = ErrorTable::open(project.path("errors")).unwrap().rows(&Filter::new());
    rows.next().unwrap().unwrap();
    let it = Embedded::open(project);
    it.engine.serve().unwrap();
    assert_eq!(rows.map(Result::unwrap).count(), 2999);
}

#[test]
fn a_writers_name_is_never_a_path() {
    let it = Embedded::open(Project::new("store.writer = '../../Up'"));
    assert_has(&it.engine.errors().status().unwrap()[0].writer, "../../Up");
    assert_eq!(it.project.path("errors/writers").read_dir().unwrap().count(), 1);
}

#[test]
fn each_call_narrows_a_filter() {
    let it = Embedded::new("");
    let both = it.row_of(&bad("cast.null").column("a", "").column("b", ""));
    let _ = it.row_of(&bad("sink.null").column("b", ""));
    let errors = it.engine.errors();
    for filter in
        [Filter::new().code("cast.*").code("*.null"), Filter::new().column("a").column("b")]
    {
        assert!(errors.rows(&filter).map(|row| row.unwrap().id).eq([both.id]));
        assert_eq!(errors.summary(&filter).unwrap().rows, 1);
    }
    for filter in [
        Filter::new().status(Status::Resolved).status(Status::Open),
        Filter::new().table("u").table("t"),
    ] {
        assert_eq!(errors.purge(&filter).unwrap(), 0);
    }
}

#[test]
fn a_process_that_opens_its_own_writer_again_is_told_so() {
    let Embedded { engine, table: _still_held, project } = Embedded::new("");
    drop(engine);
    assert_has(open(&project).unwrap_err(), "open in this process");
}
