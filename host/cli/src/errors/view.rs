//! Showing rows: `list`, `show` and `tail`.

use std::time::Duration;

use clap::Args;
use remand::{Row, RowId, Size};
use remand_service::{place, utc};
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::context::Context;
use crate::exit::exit;
use crate::filters::Selection;
use crate::output::{Output, bytes_as_text};

const HEADER: [&str; 7] = ["ID", "TIME", "TABLE", "STATUS", "CODE", "WHERE", "MESSAGE"];
/// Columns are aligned a page at a time, so that a long list needs little memory.
const PAGE: usize = 1000;
const POLL: Duration = Duration::from_millis(200);

/// List error rows, oldest first
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors list --table orders --status open --since 2h")]
pub(crate) struct List {
    #[command(flatten)]
    selection: Selection,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Newest first
    #[arg(long)]
    newest: bool,
}

/// Show all of one row
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors show 019b5430-9f3a-7002")]
pub(crate) struct Show {
    /// The row's id, or enough of its start
    id: String,
}

/// Show the newest rows, and then each new one as it arrives
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors tail --table orders")]
pub(crate) struct Tail {
    #[command(flatten)]
    selection: Selection,
    /// How many of the rows that are there already
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    last: usize,
}

impl List {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let filter = if self.newest {
            self.selection.filter().newest_first()
        } else {
            self.selection.filter()
        };
        let mut rows = context.service()?.list(&filter, self.limit).map_err(exit)?;
        let mut is_first = true;
        loop {
            let page = rows
                .by_ref()
                .take(PAGE)
                .collect::<remand_service::Result<Vec<_>>>()
                .map_err(exit)?;
            if page.is_empty() {
                if is_first && !out.wants_json {
                    tell("No rows match.");
                }
                return Ok(());
            }
            print(out, &page, std::mem::take(&mut is_first))?;
        }
    }
}

impl Tail {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let mut poll =
            context.service()?.tail(&self.selection.filter(), self.last).map_err(exit)?;
        let mut is_first = true;
        loop {
            let rows = poll().map_err(exit)?;
            if rows.is_empty() {
                std::thread::sleep(POLL);
            } else {
                print(out, &rows, std::mem::take(&mut is_first))?;
                out.flush()?;
            }
        }
    }
}

fn print(out: &mut Output, rows: &[Row], with_header: bool) -> Result {
    if out.wants_json {
        return rows.iter().try_for_each(|row| out.json(row));
    }
    let cells = |row: &Row| {
        let (status, message) = (standing(row), out.fitted(&row.message, 80));
        [
            short_id(row.id),
            utc(row.id.time()),
            row.table.clone(),
            status,
            row.code.clone(),
            place(row),
            message,
        ]
    };
    let rows: Vec<_> = rows.iter().map(cells).collect();
    out.table(if with_header { &HEADER } else { &[] }, rows)
}

/// A row's status, with what it waits for.
fn standing(row: &Row) -> String {
    match (row.behind, row.next_attempt) {
        (Some(before), _) => format!("waiting behind {}", short_id(before)),
        (None, Some(due)) => format!("waiting until {}", utc(due)),
        (None, None) => row.status.to_string(),
    }
}

/// The start of an id: enough to tell one writer's rows apart.
fn short_id(id: RowId) -> String {
    format!("{:.21}", id.to_string())
}

impl Show {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let row = context.service()?.find(&self.id).map_err(exit)?;
        if out.wants_json {
            return out.json(&row);
        }
        let optional = |text: &Option<String>| text.clone().unwrap_or_default();
        let decision = row.decision.map_or("fault", |decision| decision.as_str());
        let mut fields = vec![
            ("id", row.id.to_string()),
            ("time", utc(row.id.time())),
            ("table", row.table.clone()),
            ("job", optional(&row.job)),
            ("operator", optional(&row.operator)),
            ("where", place(&row)),
            ("status", standing(&row)),
            ("note", optional(&row.note)),
            ("code", format!("{} ({}, {}, at {})", row.code, row.class, row.severity, row.stage)),
            ("cause", row.fingerprint().to_string()),
            ("message", row.message.clone()),
        ];
        fields.extend(row.columns.iter().map(|it| {
            ("column", format!("{} = {}", it.name, it.value.as_deref().unwrap_or("(withheld)")))
        }));
        fields.extend(
            row.attributes.iter().map(|(key, value)| ("attribute", format!("{key} = {value}"))),
        );
        if let Some(message) = &row.envelope {
            let shown =
                |bytes: &Option<Vec<u8>>| bytes.as_deref().map_or("(null)".into(), bytes_as_text);
            fields.push(("key", shown(&message.key)));
            fields.extend(
                message
                    .headers
                    .iter()
                    .map(|it| ("header", format!("{} = {}", it.name, shown(&it.value)))),
            );
        }
        fields.extend([
            ("policy", format!("{} ({:.12})", row.policy, row.policy_sha256)),
            (
                "decision",
                format!(
                    "{decision}, after {} attempt(s) and {} replay(s)",
                    row.attempts, row.replays
                ),
            ),
            ("reason", row.reason.clone()),
            ("fault", optional(&row.fault)),
            ("kept", what_was_kept(&row)),
            ("payload", row.payload.as_deref().map(bytes_as_text).unwrap_or_default()),
            ("edited", row.edited_payload.as_deref().map(bytes_as_text).unwrap_or_default()),
        ]);
        let mut shown = fields.into_iter().filter(|(_, value)| !value.is_empty());
        shown.try_for_each(|(name, value)| out.line(format_args!("{name:<10} {value}")))
    }
}

fn what_was_kept(row: &Row) -> String {
    let whole = Size::from(row.payload_len);
    match &row.payload {
        Some(_) if row.redacted => format!("a redaction of its {whole}"),
        None if row.redacted => format!("nothing of its {whole}"),
        Some(start) if row.truncated => {
            format!("the first {} of {whole}", Size::from(start.len() as u64))
        }
        None if row.envelope.is_some() => "a tombstone, which has no value".into(),
        _ => String::new(),
    }
}
