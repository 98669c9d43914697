//! What a job says when it ends.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use remand::{Config, Engine, ErrorTable, Filter, Status};
use remand_executors::{Counts, Replayed};
use remand_terminal::tell;
use serde::Serialize;

use crate::cli::Context;
use crate::exit::Result;
use crate::output::shell_word;

const TOP_CAUSES: usize = 5;
const OUTDATED: &str = "error rows dismissed, as later records of their keys were written";

/// The error table as it stood when a load or a worker started.
pub(crate) struct Tally<'a> {
    /// The job's own writer.
    errors: ErrorTable,
    table: &'a str,
    started: SystemTime,
    before: WriterRows,
}

#[derive(Default)]
struct WriterRows {
    stored: u64,
    evicted: u64,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    counts: Counts,
    evicted: u64,
}

impl<'a> Tally<'a> {
    pub(crate) fn start(engine: &Engine, config: &Config, table: &'a str) -> Result<Tally<'a>> {
        let errors = engine.errors().of_writer(&config.store.writer);
        // A row's time is rounded down to its millisecond.
        let started = SystemTime::now() - Duration::from_millis(1);
        Ok(Tally { before: WriterRows::of(&errors)?, errors, table, started })
    }

    pub(crate) fn report(&self, context: &mut Context, counts: Counts) -> Result {
        let evicted = WriterRows::of(&self.errors)?.evicted - self.before.evicted;
        if context.out.wants_json {
            return context.out.json(&Report { counts, evicted });
        }
        let Counts { read, written, recorded, dropped, retried, repaired, blank, outdated } =
            counts;
        let others = [
            (retried, "retried"),
            (repaired, "repaired"),
            (blank, "blank, not counted"),
            (outdated, OUTDATED),
            (evicted, "error rows evicted for store.max_size"),
        ];
        let others = others.iter().filter(|(count, _)| *count > 0);
        let others: String = others.map(|(count, what)| format!("; {count} {what}")).collect();
        let table = self.table;
        context.out.line(format_args!(
            "{table}: {read} read, {written} written, {recorded} recorded, {dropped} dropped{others}"
        ))?;
        if recorded == 0 {
            return Ok(());
        }
        let this_run = Filter::new().table(table).status(Status::Open).since(self.started);
        let causes = self.errors.summary(&this_run)?.causes;
        // The oldest rows go first, so this run's own go only after all the earlier ones.
        let own_evicted = evicted.saturating_sub(self.before.stored);
        let own_evicted = (own_evicted > 0).then(|| (own_evicted, "(evicted)".to_owned(), None));
        let causes = causes.into_iter().map(|it| (it.rows, it.code, it.column));
        list_top_causes(context, causes.chain(own_evicted))?;
        let command = format!("{} errors list --table {}", context.remand(), shell_word(table));
        context.out.line(format_args!("See them with: {command}"))
    }
}

impl WriterRows {
    fn of(errors: &ErrorTable) -> Result<WriterRows> {
        let own = errors.status()?.pop();
        Ok(own.map(|own| WriterRows { stored: own.rows, evicted: own.evicted }).unwrap_or_default())
    }
}

pub(crate) fn report_replay(
    context: &mut Context,
    table: &str,
    report: &Replayed,
    is_dry: bool,
) -> Result {
    let Replayed { replayed, resolved, failed, skipped, .. } = report;
    let dry = if is_dry { " (dry run)" } else { "" };
    let text = format!(
        "{table}{dry}: {replayed} replayed, {resolved} resolved, {failed} failed, {skipped} skipped"
    );
    let mut reported = context.out.report(report, text);
    if !context.out.wants_json && *failed > 0 {
        let causes = report.failed_because.iter();
        let causes =
            causes.map(|((code, column), rows)| (*rows, (*code).to_owned(), column.clone()));
        reported = reported.and_then(|()| list_top_causes(context, causes));
    }
    for (why, count) in &report.skipped_because {
        tell(format_args!("note: {count} skipped: {why}"));
    }
    let replaces = format!(
        "resolved rows {} a row with their key, which may be newer; --keep-existing skips such rows",
        if is_dry { "would replace" } else { "replaced" }
    );
    let notes = [
        (
            report.sent_before,
            "open rows are not sent, as an earlier load or replay has sent their records",
        ),
        (report.outdated, OUTDATED),
        (report.replaced, &replaces),
    ];
    for (count, what) in notes.iter().filter(|(count, _)| *count > 0) {
        tell(format_args!("note: {count} {what}"));
    }
    reported
}

/// Each cause is its rows, its code and its column. The smallest are summed up in one line.
fn list_top_causes(
    context: &mut Context,
    causes: impl Iterator<Item = (u64, String, Option<String>)>,
) -> Result {
    let mut causes: Vec<_> = causes.collect();
    causes.sort_by_key(|(rows, ..)| Reverse(*rows));
    if causes.len() > TOP_CAUSES {
        let rows = causes.drain(TOP_CAUSES..).map(|(rows, ..)| rows).sum();
        causes.push((rows, "(other causes)".to_owned(), None));
    }
    let line = |(rows, code, column): (u64, String, Option<String>)| {
        [format!("{rows:>8}"), code, column.unwrap_or_default()]
    };
    context.out.table(&[], causes.into_iter().map(line))
}
