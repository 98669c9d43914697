//! `remand errors summary`: the causes, and when each happened.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use clap::Args;
use remand::{Cause, ErrorTable, Filter, RowId};
use serde::Serialize;

use super::Selection;
use crate::cli::{Context, Missing};
use crate::exit::Result;
use crate::output::{shortened, time};

const STEPS: u32 = 16;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Count error rows by table, code and column, and draw each count over time
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors summary --status open --since 1d")]
pub(crate) struct Summary {
    #[command(flatten)]
    selection: Selection,
    /// At most this many causes, the largest
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

#[derive(Serialize)]
struct Report {
    rows: u64,
    causes: Vec<Line>,
    more_causes: usize,
    missing: Vec<Missing>,
}

#[derive(Serialize)]
struct Line {
    table: String,
    code: String,
    column: Option<String>,
    rows: u64,
    first: String,
    last: String,
    example_id: RowId,
    example: String,
    /// Counts in equal steps from the first of all the rows to the last.
    timeline: Vec<u64>,
}

impl Summary {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let (errors, filter) = (context.errors()?, self.selection.filter());
        let summary = errors.summary(&filter)?;
        let (first, last) = (
            summary.causes.iter().map(|it| it.first).min(),
            summary.causes.iter().map(|it| it.last).max(),
        );
        let Some((first, last)) = first.zip(last) else {
            let report =
                Report { rows: 0, causes: Vec::new(), more_causes: 0, missing: context.missing() };
            return context.out.report(&report, "No rows match.");
        };
        let causes = &summary.causes[..summary.causes.len().min(self.limit)];
        let timelines =
            timelines(&errors, &filter.ids(first, last), causes, first.time(), last.time())?;
        let lines =
            causes.iter().zip(timelines).map(|(cause, timeline)| line(&errors, cause, timeline));
        let report = Report {
            rows: summary.rows,
            causes: lines.collect::<Result<_>>()?,
            more_causes: summary.causes.len() - causes.len(),
            missing: context.missing(),
        };

        let out = &mut context.out;
        if out.wants_json {
            return out.json(&report);
        }
        let cells = |it: Line| {
            let (column, example) = (it.column.unwrap_or("-".into()), shortened(&it.example, 50));
            [
                it.rows.to_string(),
                it.table,
                it.code,
                column,
                drawn(&it.timeline),
                it.first,
                it.last,
                example,
            ]
        };
        out.table(
            &["ROWS", "TABLE", "CODE", "COLUMN", "OVER TIME", "FIRST", "LAST", "EXAMPLE"],
            report.causes.into_iter().map(cells),
        )?;
        let more = if report.more_causes > 0 {
            format!(" {} smaller causes are past --limit.", report.more_causes)
        } else {
            String::new()
        };
        let (rows, open) = (report.rows, summary.tables.iter().map(|it| it.open).sum::<u64>());
        let hint = if (1..rows).contains(&open) { " (--status open shows those)" } else { "" };
        out.line(format_args!(
            "{rows} rows, {open} open{hint}; one with several bad columns counts under each.{more}"
        ))
    }
}

fn line(errors: &ErrorTable, cause: &Cause, timeline: Vec<u64>) -> Result<Line> {
    // A purge may have taken it since.
    let example = errors.get(cause.last)?.map(|row| {
        let column =
            row.columns.into_iter().find(|column| Some(&column.name) == cause.column.as_ref());
        column
            .and_then(|column| column.value)
            .filter(|value| !value.is_empty())
            .unwrap_or(row.message)
    });
    Ok(Line {
        table: cause.table.clone(),
        code: cause.code.clone(),
        column: cause.column.clone(),
        rows: cause.rows,
        first: time(cause.first.time()),
        last: time(cause.last.time()),
        example_id: cause.last,
        example: example.unwrap_or_default(),
        timeline,
    })
}

fn timelines(
    errors: &ErrorTable,
    filter: &Filter,
    causes: &[Cause],
    first: SystemTime,
    last: SystemTime,
) -> Result<Vec<Vec<u64>>> {
    let step = last.duration_since(first).unwrap_or_default() / STEPS + Duration::from_millis(1);
    let key = |cause: &Cause| (cause.table.clone(), cause.code.clone(), cause.column.clone());
    let mut timelines = vec![Vec::new(); causes.len()];
    for start in (0..STEPS).map(|index| first + step * index) {
        let within = errors.summary(&filter.clone().since(start).until(start + step))?.causes;
        let counts: HashMap<_, _> = within.iter().map(|cause| (key(cause), cause.rows)).collect();
        for (cause, timeline) in causes.iter().zip(&mut timelines) {
            timeline.push(counts.get(&key(cause)).copied().unwrap_or(0));
        }
    }
    Ok(timelines)
}

fn drawn(counts: &[u64]) -> String {
    let peak = counts.iter().copied().max().unwrap_or(0);
    let bar = |count: u64| {
        if count == 0 {
            '·'
        } else {
            BARS[(count * BARS.len() as u64).div_ceil(peak) as usize - 1]
        }
    };
    counts.iter().copied().map(bar).collect()
}
