//! How time and memory grow: with the store's size, and with the number of tables. Each measurement
//! has a process of its own, so that its peak memory is its own.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use remand::{Attempts, Engine, ErrorTable, Filter, Outcome, Size};
use remand_tests::{Finished, Project, peak_memory};
use tracing_subscriber::Layer;
use tracing_subscriber::prelude::*;

use crate::report::{Figure, medians, timed};
use crate::{Result, catalog, work};

pub(crate) const CHILD: &str = "--child";
const SMALL: u64 = 1_000_000;
const TABLES: usize = 10;

pub(crate) fn store(rows: u64) -> Result<Vec<Figure>> {
    let [small, large] = [(); 2].map(|()| Project::new(""));
    let [small_time, _] = in_child("write", &small, SMALL)?;
    let [large_time, writing] = in_child("write", &large, rows)?;
    // It takes the database itself to find a row.
    let (first_open, first) = timed(|| Ok(large.errors("--limit 1")))?;
    assert_eq!(first[0]["line"], 1);
    let [scan, reading] = in_child("read", &large, rows)?;
    let disk = large.json("status")["writers"][0]["disk_bytes"].as_u64().ok_or("no status")?;

    let of = |work: &str| format!("{work} of {}M rows", rows / SMALL);
    let per_million = |nanos: u64, rows: u64| Duration::from_nanos(nanos / (rows / SMALL));
    let (ours, small_time) = (per_million(large_time, rows), per_million(small_time, SMALL));
    let mut figures = vec![
        Figure::race(&of("Writing each 1M"), ours, "a store of 1M", small_time),
        Figure::megabytes("Memory meanwhile", writing),
        Figure::megabytes(&of("The disk"), disk),
        Figure::plain(&of("The first open"), first_open),
        Figure::plain(&of("Reading all"), Duration::from_nanos(scan)),
        Figure::megabytes("Memory meanwhile", reading),
    ];
    let newest = |project: &Project| project.errors("--table t3 --newest --limit 100");
    let some_id =
        |project: &Project| newest(project)[99]["id"].as_str().unwrap_or_default().to_owned();
    let (small_id, large_id) = (some_id(&small), some_id(&large));
    type Read<'a> = &'a dyn Fn(&Project, &str, u64);
    let reads: [(&str, Read<'_>); 3] = [
        ("The newest 100 of a table, out", &|project, _, _| assert_eq!(newest(project).len(), 100)),
        ("A row by id, out", &|project, id, _| {
            assert_eq!(project.json(&format!("errors show {id}"))["id"], id)
        }),
        ("`errors summary`", &|project, _, rows| {
            assert_eq!(project.json("errors summary")["rows"], rows)
        }),
    ];
    for (work, read) in reads {
        let time = |project, id, rows| {
            let start = std::time::Instant::now();
            read(project, id, rows);
            Ok(start.elapsed())
        };
        let [large, small] =
            medians(9, [&|| time(&large, &large_id, rows), &|| time(&small, &small_id, SMALL)])?;
        figures.push(Figure::race(&of(work), large, "of 1M", small));
    }
    Ok(figures)
}

pub(crate) fn tables() -> Result<Vec<Figure>> {
    let [_, few] = in_child("tables", &Project::empty(), 3)?;
    let [compiled, many] = in_child("tables", &Project::empty(), 1000)?;
    let [rows, failed] = in_child("fail", &Project::empty(), 100_000)?;
    assert_eq!(rows, 100_000);
    let [swap, other] = catalog::swap()?;
    let stall = catalog::stall(&Project::empty().path(""))?;
    let ms = |work, time: Duration| Figure::amount(work, time.as_secs_f64() * 1e3, "ms");
    Ok(vec![
        Figure::amount("Compilations for 1,000 tables with 3 policies", compiled as f64, "modules"),
        Figure::amount(
            "Memory of an idle table",
            many.saturating_sub(few) as f64 / 997.0 / 1e3,
            "KB",
        ),
        Figure::amount("Memory of 100,000 tables that failed once", failed as f64 / 1e6, "MB"),
        ms("The longest swap of one table of 5,000", swap),
        ms("The longest `handle` of another table meanwhile", other),
        ms("The longest `handle` while 1 GiB is purged and compacted", stall),
    ])
}

/// Returns the task's own figure, and its peak memory.
fn in_child(task: &str, project: &Project, size: u64) -> Result<[u64; 2]> {
    let mut command = Command::new(std::env::current_exe()?);
    let done =
        Finished::of(command.args([CHILD, task]).arg(project.path("")).arg(size.to_string()))
            .exits(0);
    Ok(serde_json::from_str(&done.out)?)
}

pub(crate) fn child(arguments: &[String]) -> Result<()> {
    let [task, dir, size] = arguments else {
        return Err("expected a task, a directory and a size".into());
    };
    let (dir, size) = (Path::new(dir), size.parse()?);
    let figure = match task.as_str() {
        "write" => write(dir, size)?,
        "read" => read(dir, size)?,
        "fail" => catalog::fail_once(dir, size)?,
        _ => open_tables(dir, size)?,
    };
    println!("[{figure}, {}]", peak_memory(std::process::id()));
    Ok(())
}

fn write(dir: &Path, rows: u64) -> Result<u64> {
    let (engine, payloads) = (Engine::open(work::config(dir))?, work::payloads(10_007));
    let tables = (0..TABLES)
        .map(|index| engine.table(&format!("t{index}")))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let (time, ()) = timed(|| {
        for ((line, table), payload) in
            (1..=rows).zip(tables.iter().cycle()).zip(payloads.iter().cycle())
        {
            assert!(matches!(
                table.handle(&work::failure(payload, line), &mut Attempts::new())?,
                Outcome::Recorded(_)
            ));
            if line % 1000 == 0 {
                engine.sync()?;
            }
        }
        Ok(())
    })?;
    Ok(time.as_nanos() as u64)
}

fn read(dir: &Path, rows: u64) -> Result<u64> {
    let errors = ErrorTable::open(dir.join("errors"))?;
    let count = || errors.rows(&Filter::new()).try_fold(0, |count, row| row.map(|_| count + 1));
    let (time, listed) = timed(|| Ok(count()?))?;
    assert_eq!([listed, errors.summary(&Filter::new())?.rows], [rows; 2]);
    Ok(time.as_nanos() as u64)
}

fn open_tables(dir: &Path, count: u64) -> Result<u64> {
    static COMPILED: AtomicU64 = AtomicU64::new(0);
    struct CountCompilations;
    impl<S: tracing::Subscriber> Layer<S> for CountCompilations {
        fn on_event(
            &self,
            event: &tracing::Event<'_>,
            _: tracing_subscriber::layer::Context<'_, S>,
        ) {
            COMPILED.fetch_add(
                u64::from(event.metadata().target() == "remand::sandbox::module"),
                Relaxed,
            );
        }
    }
    tracing_subscriber::registry().with(CountCompilations).init();

    let mut config = work::config(dir);
    for (index, policy) in (0..count).zip(["standard", "drop", "escalate"].iter().cycle()) {
        let table = config.tables.entry(format!("t{index}")).or_default();
        table.policy = Some(format!("builtin:{policy}"));
        // No two tables share their rules.
        table.limits.payload = Some(Size::from(1000 + index));
    }
    let engine = Engine::open(config)?;
    let tables = (0..count)
        .map(|index| engine.table(&format!("t{index}")))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    assert!(tables.len() as u64 == count && COMPILED.load(Relaxed) > 0);
    Ok(COMPILED.load(Relaxed))
}
