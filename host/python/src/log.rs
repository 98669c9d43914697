//! The library's log, for Python's logger `remand`. Its threads must stay out of Python, so their
//! lines wait here for the next call.

use std::io;
use std::sync::Mutex;

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

const MAX_WAITING: usize = 1000;
const INFO: u8 = 20;
const WARNING: u8 = 30;

static WAITING: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

pub(crate) fn collect() {
    // Only our own events: a driver's may quote records.
    let ours = Targets::new().with_target("remand", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(Line(INFO)).without_time();
    let lines = lines.with_level(false).with_target(false).with_ansi(false);
    let _set_by_an_earlier_import =
        tracing_subscriber::registry().with(lines).with(ours).try_init();
}

pub(crate) fn pass_on(py: Python<'_>) -> PyResult<()> {
    let lines = WAITING.try_lock().map(|mut lines| std::mem::take(&mut *lines));
    for (level, line) in lines.unwrap_or_default() {
        let logger = py.import("logging")?.call_method1("getLogger", ("remand",))?;
        logger.call_method1("log", (level, "%s", line))?;
    }
    Ok(())
}

/// Each write is one event, of this level.
struct Line(u8);

impl MakeWriter<'_> for Line {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line(self.0)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line(if *event.level() <= Level::WARN { WARNING } else { INFO })
    }
}

impl io::Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // To wait for the lock would hang a child that was forked while it was held.
        if let Ok(mut lines) = WAITING.try_lock()
            && lines.len() < MAX_WAITING
        {
            lines.push((self.0, String::from_utf8_lossy(line).trim().to_owned()));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
