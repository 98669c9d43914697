//! What a job says when it ends.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use remand_service::{
    Counts, Earlier, FileOutcome, FileResult, Plan, Recorded, Replayed, RunCause, Tally, Totals,
    Unknown,
};
use remand_terminal::command::Result;
use remand_terminal::{counted, shortened, tell};
use serde_json::json;

use crate::context::Context;
use crate::output::{Output, shell_word};

const TOP_CAUSES: usize = 5;

pub(crate) fn report_tally(
    context: &Context,
    out: &mut Output,
    table: &str,
    tally: Tally,
    is_dry: bool,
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
        undone,
        retried,
        repaired,
        blank,
        outdated,
        earlier,
    } = tally.counts;
    let others = [
        (undone, format!("{undone} undone, as the file failed")),
        (retried, format!("{retried} retried")),
        (repaired, format!("{repaired} repaired")),
        (blank, format!("{blank} blank, not counted")),
        (outdated, outdated_rows(outdated)),
        (
            tally.evicted,
            format!("{} evicted for store.max_size", counted(tally.evicted, "error row")),
        ),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(_, text)| format!("; {text}")).collect();
    let and_waiting = if_waiting(waiting);
    let dry = if is_dry { " (dry run)" } else { "" };
    out.line(format_args!(
        "{table}{dry}: {read} read, {written} written, {recorded} recorded, {dropped} dropped{and_waiting}{others}"
    ))?;
    report_files(out, &tally.files)?;
    report_unknown(out, table, &tally.unknown_columns)?;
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
    let Some(Recorded { causes, open, evicted }) = tally.recorded else { return Ok(()) };
    let line = |RunCause { rows, code, column, constraint, shape, is_new, .. }| {
        let details = [column, constraint.or(shape), is_new.then(|| "new".into())];
        (rows, code, details.map(Option::unwrap_or_default))
    };
    let evicted_line = (evicted > 0).then(|| (evicted, "(evicted)".to_owned(), Default::default()));
    let unlisted =
        list_top_causes(out, causes.into_iter().map(line).chain(evicted_line), open + evicted)?;
    if is_dry {
        return Ok(());
    } else if unlisted {
        let new = tally.new_causes.len();
        let command = format!("{} errors causes --table {}", context.remand(), shell_word(table));
        out.line(format_args!("See all causes ({new} new) with: {command}"))?;
    }
    let command = format!("{} errors list --table {}", context.remand(), shell_word(table));
    out.line(format_args!("See the rows with: {command}"))
}

/// A lone file is all that the totals are about, and a note has named those that were loaded before.
fn report_files(out: &mut Output, files: &[FileResult]) -> Result {
    let listed =
        files.iter().filter(|it| files.len() > 1 && it.outcome != FileOutcome::AlreadyLoaded);
    for FileResult { file, outcome, totals, error } in listed {
        let Totals { read, written, recorded, dropped } = totals;
        match (outcome, error) {
            (_, Some(error)) => {
                let cause = error.strip_prefix(&format!("{file}: ")).unwrap_or(error);
                out.line(format_args!("  {file}: failed with {written} written: {cause}"))
            }
            (FileOutcome::Repeat, _) => {
                out.line(format_args!("  {file}: skipped, as its bytes are loaded already"))
            }
            (FileOutcome::NotReached, _) => out.line(format_args!("  {file}: not reached")),
            _ => out.line(format_args!(
                "  {file}: {read} read, {written} written, {recorded} recorded, {dropped} dropped"
            )),
        }?;
    }
    Ok(())
}

fn report_unknown(out: &mut Output, table: &str, unknown: &[Unknown]) -> Result {
    if !unknown.is_empty() {
        out.line(format_args!(
            "These are not loaded. Add each to the columns of `{table}`, or its name to ignore_columns:"
        ))?;
    }
    unknown.iter().try_for_each(|Unknown { records, add, renamed, .. }| {
        let renamed = renamed.as_ref().map(|advice| format!("; {advice}")).unwrap_or_default();
        out.line(format_args!("  {add},  # in {}{renamed}", counted(*records, "record")))
    })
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
        let causes = causes.map(|((code, column), it)| {
            let example = it.example.as_deref().map(|it| shortened(it, 200));
            (it.rows, code.clone(), [column.clone(), example, None].map(Option::unwrap_or_default))
        });
        reported = reported.and_then(|()| list_top_causes(out, causes, *failed).map(drop));
    }
    if !out.wants_json {
        let mut edits = report.edits.iter();
        reported = reported
            .and_then(|()| edits.try_for_each(|it| out.line(format_args!("For example, {it}"))));
    }
    for (why, count) in &report.skipped_because {
        tell(format_args!("note: {count} skipped: {why}"));
    }
    let Replayed { sent_before, outdated, replaced, .. } = *report;
    let not_sent = format!(
        "{} not sent, as an earlier load or replay has sent the same record",
        counted(sent_before, "open row")
    );
    let replaces = format!(
        "{} {} a row with the same key, which may be newer; --keep-existing skips such rows",
        counted(replaced, "resolved row"),
        if is_dry { "would replace" } else { "replaced" }
    );
    let notes =
        [(sent_before, not_sent), (outdated, outdated_rows(outdated)), (replaced, replaces)];
    for (_, text) in notes.iter().filter(|(count, _)| *count > 0) {
        tell(format_args!("note: {text}"));
    }
    reported
}

pub(crate) fn report_asked(out: &mut Output, id: &str, plan: &Plan) -> Result {
    let rows = counted(plan.rows(), "row");
    out.report(
        &json!({ "asked": plan.rows(), "id": id }),
        format_args!("Asked the workers to act on {rows}. Follow their progress with: remand errors history --fleet"),
    )
}

fn outdated_rows(rows: u64) -> String {
    format!(
        "{} dismissed, as a later record of the same key was written",
        counted(rows, "error row")
    )
}

fn if_waiting(rows: u64) -> String {
    if rows > 0 { format!(", {rows} waiting") } else { String::new() }
}

/// Each cause is its rows, its code and some details. The smallest, and any that make up the `total`,
/// are summed up in one line. Returns whether there is one.
fn list_top_causes(
    out: &mut Output,
    causes: impl Iterator<Item = (u64, String, [String; 3])>,
    total: u64,
) -> Result<bool> {
    // Causes that differ only in their messages would look the same.
    let mut alike = BTreeMap::new();
    for (rows, code, details) in causes {
        let place = alike.len();
        alike.entry((code, details)).or_insert((place, 0)).1 += rows;
    }
    let mut causes = Vec::from_iter(alike);
    causes.sort_by_key(|(_, (place, rows))| (Reverse(*rows), *place));
    let mut causes = Vec::from_iter(
        causes.into_iter().map(|((code, details), (_, rows))| (rows, code, details)),
    );
    causes.truncate(TOP_CAUSES);
    let others = total.saturating_sub(causes.iter().map(|(rows, ..)| rows).sum());
    causes.extend((others > 0).then(|| (others, "(other causes)".to_owned(), Default::default())));
    let line = |(rows, code, [one, two, three]): (u64, String, [String; 3])| {
        [format!("{rows:>8}"), code, one, two, three]
    };
    out.table(&[], causes.into_iter().map(line)).map(|()| others > 0)
}
