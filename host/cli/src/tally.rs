//! What a job says when it ends.

use std::cmp::Reverse;

use remand_service::{Counts, Earlier, Recorded, Replayed, Tally};
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::context::Context;
use crate::output::{Output, shell_word};

const TOP_CAUSES: usize = 5;
const OUTDATED: &str = "error rows dismissed, as later records of their keys were written";

pub(crate) fn report_tally(
    context: &Context,
    out: &mut Output,
    table: &str,
    tally: Tally,
) -> Result {
    if out.wants_json {
        return out.json(&tally);
    }
    let Counts {
        read,
        written,
        recorded,
        dropped,
        waiting,
        retried,
        repaired,
        blank,
        outdated,
        earlier,
    } = tally.counts;
    let others = [
        (retried, "retried"),
        (repaired, "repaired"),
        (blank, "blank, not counted"),
        (outdated, OUTDATED),
        (tally.evicted, "error rows evicted for store.max_size"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, what)| format!("; {count} {what}")).collect();
    let and_waiting = if_waiting(waiting);
    out.line(format_args!(
        "{table}: {read} read, {written} written, {recorded} recorded, {dropped} dropped{and_waiting}{others}"
    ))?;
    if earlier != Earlier::default() {
        let Earlier { written, recorded, dropped, waiting } = earlier;
        out.line(format_args!(
            "Parked earlier: {written} written, {recorded} recorded, {dropped} dropped, {waiting} waiting"
        ))?;
    }
    if waiting + earlier.waiting > 0 {
        let command = format!("{} replay {} --due", context.remand(), shell_word(table));
        out.line(format_args!("Send those that come due with the next run, or with: {command}"))?;
    }
    let Some(Recorded { causes, evicted }) = tally.recorded else { return Ok(()) };
    let evicted = (evicted > 0).then(|| (evicted, "(evicted)".to_owned(), None));
    let causes = causes.into_iter().map(|it| (it.rows, it.code, it.column));
    list_top_causes(out, causes.chain(evicted))?;
    let command = format!("{} errors list --table {}", context.remand(), shell_word(table));
    out.line(format_args!("See them with: {command}"))
}

pub(crate) fn report_replay(
    out: &mut Output,
    table: &str,
    report: &Replayed,
    is_dry: bool,
) -> Result {
    let Replayed { replayed, resolved, failed, skipped, .. } = report;
    let dry = if is_dry { " (dry run)" } else { "" };
    let text = format!(
        "{table}{dry}: {replayed} replayed, {resolved} resolved, {failed} failed{}, {skipped} skipped",
        if_waiting(report.waiting)
    );
    let mut reported = out.report(report, text);
    if !out.wants_json && *failed > 0 {
        let causes = report.failed_because.iter();
        let causes = causes.map(|((code, column), rows)| (*rows, code.clone(), column.clone()));
        reported = reported.and_then(|()| list_top_causes(out, causes));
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

fn if_waiting(rows: u64) -> String {
    if rows > 0 { format!(", {rows} waiting") } else { String::new() }
}

/// Each cause is its rows, its code and its column. The smallest are summed up in one line.
fn list_top_causes(
    out: &mut Output,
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
    out.table(&[], causes.into_iter().map(line))
}
