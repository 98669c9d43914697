//! `remand status` and `remand reload`: talking to the writers that are running.

use std::time::Duration;

use remand::{Size, TableRows, TableStatus, WriterStatus};
use remand_service::{Reloaded, Run, RunOutcome, StoreStatus, TableRuns};
use remand_terminal::command::Result;
use remand_terminal::shortened;
use serde_json::json;

use crate::context::Context;
use crate::exit::exit;
use crate::output::Output;

const FILES_SHOWN: usize = 3;

pub(crate) fn status(context: &Context, out: &mut Output, runs: usize) -> Result {
    let status = context.service()?.status(runs).map_err(exit)?;
    if out.wants_json {
        return out.json(&json!(status));
    }
    let StoreStatus { max_size, writers, tables, runs, missing } = status;
    if writers.is_empty() && missing.is_empty() {
        return out.line("Nothing has written to this store yet.");
    }
    let header =
        ["WRITER", "PROCESS", "ROWS", "SIZE", "ON DISK", "EVICTED", "EXPIRED", "UNFORWARDED"];
    out.table(&header, writers.iter().map(|writer| writer_row(writer, max_size)))?;
    if !tables.is_empty() {
        out.line("")?;
        let header = ["TABLE", "ROWS", "OPEN", "WAITING"];
        let shown = if tables.iter().any(|it| it.waiting > 0) { &header[..] } else { &header[..3] };
        out.table(shown, tables.into_iter().map(table_row))?;
    }
    for TableRuns { table, runs } in &runs {
        out.line("")?;
        out.line(format_args!("Recent runs of {table}"))?;
        let header = ["STARTED", "ENDED", "READ", "WRITTEN", "FAILED", "USUALLY", "FILES"];
        out.table(&header, runs.iter().map(run_row))?;
        if let Some(Run { started, error: Some(error), .. }) =
            runs.iter().find(|it| it.error.is_some())
        {
            out.line(format_args!("The run of {started} failed: {}", shortened(error, 400)))?;
        }
    }
    for writer in &writers {
        for table in &writer.tables {
            out.line("")?;
            out.line(format_args!("{}, running as {}", table.table, writer.writer))?;
            out.table(
                &[],
                running_rows(table).into_iter().map(|(name, value)| [format!("  {name}"), value]),
            )?;
        }
    }
    Ok(())
}

fn writer_row(writer: &WriterStatus, max_size: Size) -> [String; 8] {
    let or_dash = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    [
        writer.writer.clone(),
        or_dash(writer.pid.map(u64::from)),
        writer.rows.to_string(),
        format!("{} of {max_size}", Size::from(writer.bytes)),
        Size::from(writer.disk_bytes).to_string(),
        writer.evicted.to_string(),
        writer.expired.to_string(),
        or_dash(writer.unforwarded),
    ]
}

fn run_row(run: &Run) -> [String; 7] {
    let percent = |ratio: Option<f64>| ratio.map_or("-".into(), |it| format!("{:.1}%", 100.0 * it));
    let count = |count: u64| if run.ended.is_some() { count.to_string() } else { "-".into() };
    let outcome = match run.outcome {
        RunOutcome::Running => "running",
        RunOutcome::Finished => "finished",
        RunOutcome::Interrupted => "interrupted",
        RunOutcome::Failed => "failed",
        RunOutcome::Killed => "killed",
    };
    let mut files: Vec<_> = run.files.iter().take(FILES_SHOWN).map(|it| it.file.clone()).collect();
    let more = run.more_files + run.files.len() - files.len();
    files.extend((more > 0).then(|| format!("{more} more")));
    files.extend((run.already_loaded > 0).then(|| format!("{} loaded before", run.already_loaded)));
    [
        run.started.clone(),
        outcome.into(),
        count(run.totals.read),
        count(run.totals.written),
        percent(run.failed_ratio()),
        percent(run.usual_failed_ratio),
        files.join(", "),
    ]
}

fn table_row(
    TableRows { table, rows, open, waiting, oldest_waiting, .. }: TableRows,
) -> [String; 4] {
    let waiting = oldest_waiting.map(|oldest| {
        let age = Duration::from_secs(oldest.time().elapsed().unwrap_or_default().as_secs());
        format!("{waiting}, the oldest for {}", humantime::format_duration(age))
    });
    [table, rows.to_string(), open.to_string(), waiting.unwrap_or_default()]
}

fn running_rows(table: &TableStatus) -> Vec<(&'static str, String)> {
    let counts = table.counts;
    let outcomes = format!(
        "{} recorded, {} dropped, {} retried, {} repaired, {} escalated",
        counts.recorded, counts.dropped, counts.retried, counts.repaired, counts.escalated
    );
    let mut rows = vec![
        ("policy", format!("{} ({:.12})", table.policy, table.policy_sha256)),
        ("records", counts.records.to_string()),
        ("failures", outcomes),
        ("faults", counts.faults.to_string()),
        (
            "budget",
            table.budget_used.map_or("none".into(), |used| format!("{:.0}% spent", 100.0 * used)),
        ),
    ];
    rows.extend(table.lag.map(|lag| ("lag", format!("{lag} messages"))));
    rows.extend(table.shadow.iter().map(|shadow| {
        (
            "shadow",
            format!(
                "{shadow} disagreed on {} of {}",
                counts.shadow_disagreed, counts.shadow_compared
            ),
        )
    }));
    rows
}

pub(crate) fn reload(context: &Context, out: &mut Output) -> Result {
    let Reloaded { reloaded, refused } = context.service()?.reload().map_err(exit)?;
    let names: Vec<&String> = refused.iter().map(|(writer, _)| writer).collect();
    let text = match (reloaded.is_empty(), refused.is_empty()) {
        (true, true) => "No writer is running.".to_owned(),
        (true, false) => "Not reloaded; the old config stands.".to_owned(),
        (false, _) => {
            let later = "New columns, types, layouts, sources and sinks wait for the next start";
            format!("Reloaded: {}. {later}.", reloaded.join(", "))
        }
    };
    out.report(&json!({ "reloaded": reloaded, "refused": names }), text)?;
    refused.into_iter().next().map_or(Ok(()), |(_, why)| Err(why.into()))
}
