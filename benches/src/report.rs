//! The figures, as a table and as a chart.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::Result;

pub(crate) struct Figure {
    work: String,
    ours: String,
    beside: String,
    aim: String,
    is_met: bool,
    /// Our rate over a peer's, for the chart.
    speedup: Option<f64>,
}

impl Figure {
    /// Our time beside a peer's for the same work. `aim` is the least ratio of our rate to its.
    pub(crate) fn race(
        work: &str,
        ours: Duration,
        peer: &str,
        theirs: Duration,
        aim: f64,
    ) -> Figure {
        let speedup = theirs.as_secs_f64() / ours.as_secs_f64();
        Figure {
            work: work.into(),
            ours: format!("{ours:.2?}"),
            beside: format!("{peer}: {theirs:.2?}"),
            aim: if aim > 0.0 { format!("{aim:.2}×") } else { String::new() },
            is_met: speedup >= aim,
            speedup: Some(speedup),
        }
    }

    /// A figure with no aim.
    pub(crate) fn plain(work: &str, time: Duration) -> Figure {
        Figure {
            ours: format!("{time:.2?}"),
            aim: String::new(),
            ..Figure::bound(work, 0.0, 0.0, "")
        }
    }

    /// A figure that must stay under a bound.
    pub(crate) fn bound(work: &str, value: f64, max: f64, unit: &str) -> Figure {
        Figure {
            work: work.into(),
            ours: format!("{value:.1} {unit}"),
            beside: String::new(),
            aim: format!("at most {max} {unit}"),
            is_met: value <= max,
            speedup: None,
        }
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
        "| Work | Remand | Beside | Our rate over theirs | Aim |\n|---|---|---|---|---|".to_owned();
    for Figure { work, ours, beside, aim, is_met, speedup } in figures {
        let speedup = speedup.map(|speedup| format!("{speedup:.2}×")).unwrap_or_default();
        let verdict = if *is_met { "" } else { ", **missed**" };
        let _ = write!(table, "\n| {work} | {ours} | {beside} | {speedup} | {aim}{verdict} |");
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
            if figure.is_met { "#2a7f62" } else { "#c0652b" },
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
