//! The figures, as a table.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::Result;

pub(crate) struct Figure {
    work: String,
    ours: String,
    beside: String,
    /// Our rate over a peer's.
    speedup: Option<f64>,
}

impl Figure {
    /// Our time beside a peer's for the same work.
    pub(crate) fn race(work: &str, ours: Duration, peer: &str, theirs: Duration) -> Figure {
        Figure {
            beside: format!("{peer}: {theirs:.2?}"),
            speedup: Some(theirs.as_secs_f64() / ours.as_secs_f64()),
            ..Figure::plain(work, ours)
        }
    }

    pub(crate) fn plain(work: &str, time: Duration) -> Figure {
        Figure {
            work: work.into(),
            ours: format!("{time:.2?}"),
            beside: String::new(),
            speedup: None,
        }
    }

    pub(crate) fn amount(work: &str, value: f64, unit: &str) -> Figure {
        Figure { ours: format!("{value:.1} {unit}"), ..Figure::plain(work, Duration::ZERO) }
    }

    pub(crate) fn megabytes(work: &str, bytes: u64) -> Figure {
        Figure::amount(work, bytes as f64 / 1e6, "MB")
    }
}

/// How long `work` takes, and what it returns.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    work().map(|value| (start.elapsed(), value))
}

/// Each contestant's median time. They take turns, so that a slow moment hits them alike.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    contestants: [&dyn Fn() -> Result<Duration>; N],
) -> Result<[Duration; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contestant, times) in contestants.iter().zip(&mut times) {
            times.push(contestant()?);
        }
    }
    Ok(times.map(|mut times| *times.select_nth_unstable(rounds / 2).1))
}

pub(crate) fn table(figures: &[Figure]) -> String {
    let mut table =
        "| Work | Remand | Beside | Our rate over theirs |\n|---|---|---|---|".to_owned();
    for Figure { work, ours, beside, speedup } in figures {
        let speedup = speedup.map(|speedup| format!("{speedup:.2}×")).unwrap_or_default();
        let _ = write!(table, "\n| {work} | {ours} | {beside} | {speedup} |");
    }
    table
}
