//! `remand errors show`.

use clap::Args;
use remand::{Row, Size};
use remand_service::{RowDetail, Service, utc};
use remand_terminal::command::Result;
use remand_terminal::counted;

use super::history::result;
use super::view::standing;
use crate::exit::exit;
use crate::output::{Output, bytes_as_text};

/// Show all of one row
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors show 019b5430-9f3a-7002")]
pub(crate) struct Show {
    /// The row's id, or enough of its start
    id: String,
}

impl Show {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        if out.wants_json {
            return out.json(&service.find(&self.id).map_err(exit)?);
        }
        let RowDetail { row, place, history, .. } = service.detail(&self.id).map_err(exit)?;
        let optional = |text: &Option<String>| text.clone().unwrap_or_default();
        let decision = row.decision.map_or("fault", |decision| decision.as_str());
        let mut fields = vec![
            ("id", row.id.to_string()),
            ("time", utc(row.id.time())),
            ("table", row.table.clone()),
            ("job", optional(&row.job)),
            ("operator", optional(&row.operator)),
            ("where", place),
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
                    "{decision}, after {} and {}",
                    counted(row.attempts, "attempt"),
                    counted(row.replays, "replay")
                ),
            ),
            ("reason", row.reason.clone()),
            ("fault", optional(&row.fault)),
            ("kept", what_was_kept(&row)),
            ("payload", row.payload.as_deref().map(bytes_as_text).unwrap_or_default()),
            ("edited", row.edited_payload.as_deref().map(bytes_as_text).unwrap_or_default()),
        ]);
        for repair in row.repair.iter() {
            let by = format!("by {} ({:.12})", repair.policy, repair.policy_sha256);
            fields.extend(repair.edits.iter().map(|edit| match row.redacted {
                true => ("repair", format!("{} (withheld), {by}", edit.field)),
                false => ("repair", format!("{edit}, {by}")),
            }));
        }
        fields.extend(history.iter().rev().map(|it| {
            ("history", format!("{} {}: {} ({})", utc(it.time.0), it.by, it.action, result(it)))
        }));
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
