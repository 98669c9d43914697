//! A bounded disk: `max_size`, `max_age` and purges.

use std::time::Duration;

use remand::{Attempts, Error, Filter, Origin};
use remand_tests::{Finished, Project, wait_until};

use crate::support::{
    Embedded, LiveLoad, assert_loaded, bad, files_below, loader, noise, numbers, orders,
    wait_for_rows,
};

fn with_store(keys: &str) -> Embedded {
    Embedded::open(Project::new(&format!("[store]\n{keys}")))
}

#[test]
fn a_full_store_stops_the_load_before_the_record_and_a_repair_lets_it_go_on() {
    let project = loader("", "[store]\nmax_size = '50B'");
    project.write("in.csv", orders(10, |id| id == 5));
    project.run("load t in.csv").exits(1).says("remand errors purge");
    assert_eq!(numbers(&project.written(), "id"), [1, 2, 3, 4]);
    project.reconfigure("50B", "1MiB");
    project.run("load t in.csv").exits(0);
    assert_loaded(&project, 10, |id| id == 5);
}

#[test]
fn a_write_that_the_system_refuses_stops_the_load_and_loses_nothing() {
    let project = loader("", "batch_size = 100");
    project.write("in.csv", orders(6000, |id| id % 10 > 0));
    let mut limited = project.program("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\" load t in.csv"])
        .arg(Project::binary());
    Finished::of(&mut limited).exits(1).says("File too large");
    project.run("load t in.csv").exits(0);
    assert_loaded(&project, 6000, |id| id % 10 > 0);
}

#[test]
fn twenty_cycles_of_filling_and_purging_stay_within_the_stated_bound() {
    let (it, payloads) = (with_store("max_size = '20MB'"), noise(1, 1 << 20));
    for _ in 0..20 {
        let failures =
            payloads.chunks_exact(50_000).cycle().map(|payload| bad("x").payload(payload));
        let refused = failures.enumerate().find_map(|(rows, failure)| {
            Some((rows, it.table.handle(&failure, &mut Attempts::new()).err()?))
        });
        let Some((rows @ 390..400, Error::StoreFull { .. })) = refused else {
            panic!("{refused:?}")
        };
        assert_eq!(it.engine.errors().purge(&Filter::new()).unwrap(), rows as u64);
    }
    let on_disk: usize =
        files_below(&it.project.path("errors")).iter().map(|(_, bytes)| bytes.len()).sum();
    assert!(on_disk < 2 * 20_000_000 + (64 << 20), "{on_disk}");
}

#[test]
fn eviction_is_counted_and_takes_the_oldest() {
    let it = with_store("max_size = '100kB'\nwhen_full = 'evict'");
    (0..5000).for_each(|line| _ = it.handle(&bad("x").origin(Origin::line("f", line))));
    let status = it.engine.errors().status().unwrap().remove(0);
    assert!(status.bytes <= 100_000 && status.rows > 500, "{status:?}");
    assert!(it.rows().iter().filter_map(|row| row.line).eq(status.evicted..5000));
}

#[test]
fn rows_past_max_age_go_while_the_writer_runs() {
    let it = with_store("max_age = '100ms'");
    let _ = it.handle(&bad("x"));
    wait_until("the row has expired", || {
        std::thread::sleep(Duration::from_millis(100));
        it.rows().is_empty()
    });
    assert_eq!(it.engine.errors().status().unwrap()[0].expired, 1);
}

#[test]
fn a_purge_from_another_process_makes_room_for_a_running_load() {
    let project = loader("", "[store]\nmax_size = '3kB'");
    let mut load = LiveLoad::start(&project, "");
    for _ in 0..4 {
        load.send(&format!("{}x,y\n", "1,a,n/a\n".repeat(8)));
        wait_for_rows(&project, 9);
        assert_eq!(project.json("errors purge --code cast.*")["purged"], 8);
        assert_eq!(project.json("errors purge --all")["purged"], 1);
    }
    project.run("errors purge").exits(2).says("--all");
    load.finish();
}

/// sled never syncs a blob, so one would not survive a power cut.
#[test]
fn even_the_largest_rows_make_no_blobs() {
    let it = Embedded::new("limits.payload = '16MiB'");
    for (seed, len) in
        [(1, 16 << 20), (2, 3 << 20)].into_iter().chain((3..300).map(|seed| (seed, 64 << 10)))
    {
        let _ = it.handle(&bad("x").payload(&noise(seed, len)));
    }
    assert_eq!(it.rows()[0].payload, Some(noise(1, 16 << 20)));
    let blobs = it.project.path("errors/writers/default/db-1/blobs");
    assert_eq!(blobs.read_dir().unwrap().count(), 0);
}
