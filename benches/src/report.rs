//! The figures, as a table and as a chart.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::Result;

pub(crate) struct Figure {
    work: String,
    ours: String,
    beside: String,
    /// Our rate over a peer's, for the chart.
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

/// Bars on a logarithmic scale, which start at the peer's rate.
pub(crate) fn chart(figures: &[Figure]) -> String {
    const EVEN: f64 = 640.0;
    let bars: Vec<_> =
        figures.iter().filter_map(|figure| Some((figure, figure.speedup?))).collect();
    let height = 50 + 22 * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{EVEN}' y='20' text-anchor='middle'>Remand's rate over the other's (logarithmic)</text>\n\
         <path d='M{EVEN} 28V{height}' stroke='gray'/>\n"
    );
    for (index, (figure, speedup)) in bars.into_iter().enumerate() {
        let (y, end) = (36 + 22 * index, EVEN + 100.0 * speedup.log10());
        let (peer, colour) = (
            figure.beside.split(':').next().unwrap_or_default(),
            if speedup >= 1.0 { "#2a7f62" } else { "#c0652b" },
        );
        let (left, width, right, baseline) =
            (end.min(EVEN), (end - EVEN).abs(), end.max(EVEN) + 6.0, y + 12);
        let _ = writeln!(
            svg,
            "<text x='8' y='{baseline}'>{}, beside {peer}</text>\
             <rect x='{left:.0}' y='{y}' width='{width:.0}' height='15' fill='{colour}'/>\
             <text x='{right:.0}' y='{baseline}'>{speedup:.2}×</text>",
            figure.work.replace('`', "")
        );
    }
    svg + "</svg>\n"
}
