//! Power cuts during each kind of write to the store. `power_cuts/disk.rs` is the disk, and
//! `tests/disks` does the like on ext4.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use remand::{Attempts, Config, Engine, ErrorTable, Filter, Mark, Origin, Row, Status, WhenFull};
use remand_tests::{Finished, Project, repository};

use crate::support::{bad, noise, open};

const ROWS: u64 = 1200;
const ROW_BYTES: usize = 20_000;
const WRITER: &str = "errors/writers/default";

static DISK: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("disk.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "tests/long/power_cuts/disk.rs", "-o"]);
    Finished::of(rustc.arg(&library).current_dir(repository())).exits(0);
    library
});

/// The payload of the row on `line`.
fn payload(line: u64) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(1, 1 << 20));
    &NOISE[line as usize % 50 * ROW_BYTES..][..ROW_BYTES]
}

/// Every fourth row comes from the source `b`, so that to remove those rewrites every pack.
fn record(engine: &Engine, lines: Range<u64>) {
    let table = engine.table("t").unwrap();
    for line in lines {
        let origin = Origin::line(if line % 4 == 0 { "b" } else { "a" }, line);
        let failure = bad("x").payload(payload(line)).origin(origin);
        let _ = table.handle(&failure, &mut Attempts::new()).unwrap();
    }
}

fn rows(errors: &ErrorTable) -> Vec<Row> {
    errors.rows(&Filter::new()).map(Result::unwrap).collect()
}

/// Runs the calling test again on the unkind disk. There it syncs `ROWS` rows, and calls `write` with
/// the mark from before them. Here, `check` is given the rows that `cut` has left.
fn cut_power(cut: &str, write: fn(Engine, Config, Mark), check: fn(&[Row], &ErrorTable)) {
    if std::env::var_os("CUTS").is_some() {
        let config = Config::load("remand.toml").unwrap();
        let engine = Engine::open(config.clone()).unwrap();
        let start = engine.sync().unwrap();
        record(&engine, 0..ROWS);
        engine.sync().unwrap();
        fs::write("armed", "").unwrap();
        return write(engine, config, start);
    }
    let project = Project::new("[tables.t]");
    let mut again = project.program(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]);
    again.env("LD_PRELOAD", &*DISK).env("CUTS", project.path("cuts"));
    Finished::of(&mut again).exits(0).says("1 passed");

    fs::remove_dir_all(project.path(WRITER)).unwrap();
    fs::rename(project.path("cuts").join(cut), project.path(WRITER)).expect("there was a cut");
    let errors = open(&project).unwrap().errors();
    let left = rows(&errors);
    assert!(left.iter().all(|row| row.payload.as_deref() == row.line.map(payload)));
    assert_eq!(errors.summary(&Filter::new()).unwrap().rows, left.len() as u64);
    check(&left, &errors);
}

fn lines(rows: &[Row]) -> impl Iterator<Item = u64> {
    rows.iter().filter_map(|row| row.line)
}

fn source_a_is_whole(rows: &[Row], _: &ErrorTable) {
    let from_a = |line: &u64| !line.is_multiple_of(4);
    assert!(lines(rows).filter(from_a).eq((0..ROWS).filter(from_a)));
}

fn only_the_oldest_are_gone(rows: &[Row], errors: &ErrorTable) {
    let status = errors.status().unwrap().remove(0);
    assert!(lines(rows).eq(status.expired + status.evicted..ROWS));
}

#[test]
fn in_a_purge() {
    cut_power(
        "segment",
        |engine, _, _| _ = engine.errors().purge(&Filter::new().source("b")).unwrap(),
        source_a_is_whole,
    );
}

#[test]
fn in_a_rewind() {
    cut_power(
        "segment",
        |engine, _, start| {
            engine.table("t").unwrap().rewind(start, Some(Origin::line("b", 0))).unwrap();
        },
        source_a_is_whole,
    );
}

#[test]
fn in_an_amendment() {
    cut_power(
        "segment",
        |engine, _, _| {
            let ids = rows(&engine.errors()).into_iter().map(|row| row.id);
            engine.errors().resolve(ids).unwrap();
        },
        |rows, _| {
            assert!(lines(rows).eq(0..ROWS));
            assert!(rows.is_sorted_by_key(|row| row.status == Status::Open));
        },
    );
}

#[test]
fn in_an_expiry() {
    cut_power(
        "segment",
        |engine, mut config, _| {
            drop(engine);
            config.store.max_age = Some(Duration::from_millis(1));
            Engine::open(config).unwrap();
        },
        only_the_oldest_are_gone,
    );
}

#[test]
fn in_an_eviction() {
    cut_power(
        "segment",
        |engine, mut config, _| {
            drop(engine);
            config.store.max_size = 1_000_000.into();
            config.store.when_full = WhenFull::Evict;
            Engine::open(config).unwrap();
        },
        only_the_oldest_are_gone,
    );
}

#[test]
fn in_a_compaction() {
    cut_power(
        "takeover",
        |engine, _, _| {
            let rows = rows(&engine.errors());
            engine.errors().purge(&Filter::new().ids(rows[0].id, rows[999].id)).unwrap();
        },
        |rows, _| assert!(lines(rows).eq(1000..ROWS)),
    );
}

#[test]
fn between_the_syncs_of_appends() {
    cut_power(
        "segment",
        |engine, _, _| record(&engine, ROWS..ROWS + 600),
        |rows, _| assert!(rows.len() as u64 >= ROWS && lines(rows).eq(0..rows.len() as u64)),
    );
}
