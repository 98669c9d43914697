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
const LARGE: u64 = 10_000_000;
const TABLES: usize = 10;

pub(crate) fn store() -> Result<Vec<Figure>> {
    let [small, large] = [(); 2].map(|()| Project::new(""));
    let [small_time, _] = in_child("write", &small, SMALL)?;
    let [large_time, writing] = in_child("write", &large, LARGE)?;
    // sled reads its whole log at the first open after a run, and then never again.
    let (first_open, _) = timed(|| Ok(large.json("status")))?;
    let [_, reading] = in_child("read", &large, LARGE)?;

    let per_million = |nanos: u64, rows: u64| Duration::from_nanos(nanos / (rows / SMALL));
    let mut figures = vec![
        Figure::race(
            "Writing a store of 10M rows, per 1M",
            per_million(large_time, LARGE),
            "one of 1M",
            per_million(small_time, SMALL),
            0.8,
        ),
        Figure::bound("Memory, writing 10M rows", writing as f64 / 1e6, 150.0, "MB"),
        Figure::bound(
            "Memory, listing and summarising 10M rows",
            reading as f64 / 1e6,
            150.0,
            "MB",
        ),
        Figure::plain("The first open after writing 10M rows", first_open),
    ];
    let newest = |project: &Project| project.errors("--table t3 --newest --limit 100");
    let some_id =
        |project: &Project| newest(project)[99]["id"].as_str().unwrap_or_default().to_owned();
    let (small_id, large_id) = (some_id(&small), some_id(&large));
    type Read<'a> = &'a dyn Fn(&Project, &str, u64);
    let reads: [(&str, Read<'_>); 3] = [
        ("The newest 100 rows of a table, of 10M", &|project, _, _| {
            assert_eq!(newest(project).len(), 100)
        }),
        ("A row by id, of 10M", &|project, id, _| {
            assert_eq!(project.json(&format!("errors show {id}"))["id"], id)
        }),
        ("`errors summary` of 10M rows", &|project, _, rows| {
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
            medians(9, [&|| time(&large, &large_id, LARGE), &|| time(&small, &small_id, SMALL)])?;
        figures.push(Figure::race(work, large, "of 1M", small, 0.5));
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
    let ms = |work, time: Duration, max| Figure::bound(work, time.as_secs_f64() * 1e3, max, "ms");
    Ok(vec![
        Figure::bound(
            "Compilations for 1,000 tables with 3 policies",
            compiled as f64,
            3.0,
            "modules",
        ),
        Figure::bound(
            "Memory of an idle table",
            many.saturating_sub(few) as f64 / 997.0 / 1e3,
            10.0,
            "KB",
        ),
        Figure::bound(
            "Memory of 100,000 tables that failed once",
            failed as f64 / 1e6,
            300.0,
            "MB",
        ),
        ms("The longest swap of one table of 5,000", swap, 5.0),
        ms("The longest `handle` of another table meanwhile", other, 5.0),
        ms("The longest `handle` while 1 GiB is purged and compacted", stall, 100.0),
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
    let listed = errors.rows(&Filter::new()).try_fold(0, |count, row| row.map(|_| count + 1))?;
    assert_eq!([listed, errors.summary(&Filter::new())?.rows], [rows; 2]);
    Ok(listed)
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
