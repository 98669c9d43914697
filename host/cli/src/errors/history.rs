//! `remand errors history`.

use clap::Args;
use remand_service::{Action, Deed, Service, utc};
use remand_terminal::command::Result;
use serde_json::Value;

use crate::exit::exit;
use crate::output::Output;

/// Show who replayed, dismissed, reopened or purged which rows, the newest first
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors history --fleet")]
pub(crate) struct History {
    /// Only what was done to this row
    id: Option<String>,
    /// At most this many actions
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
}

impl History {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let row = self.id.map(|id| service.find(&id)).transpose().map_err(exit)?;
        let deeds = service.history(row.map(|row| row.id), self.limit as usize).map_err(exit)?;
        if out.wants_json {
            return deeds.iter().try_for_each(|deed| out.json(deed));
        } else if deeds.is_empty() {
            return out.line("Nothing has been done yet.");
        }
        let cells = |deed: &Deed| {
            let action = out.fitted(&deed.action.to_string(), 60);
            [
                utc(deed.time.0),
                deed.by.clone(),
                action,
                deed.rows.to_string(),
                result(deed),
                chosen(deed),
            ]
        };
        let rows: Vec<_> = deeds.iter().map(cells).collect();
        out.table(&["TIME", "BY", "ACTION", "ROWS", "RESULT", "CHOSEN BY"], rows)
    }
}

pub(super) fn result(deed: &Deed) -> String {
    let Some(outcome) = &deed.outcome else {
        return match deed.pending {
            0 => "under way, or cut short".into(),
            rows => format!("{rows} still waiting for a worker"),
        };
    };
    let changed = if let Action::Replay(_) = deed.action { "resolved" } else { "changed" };
    let others =
        [(outcome.failed, "failed"), (outcome.waiting, "waiting"), (outcome.skipped, "skipped")];
    let others = others.iter().filter(|(rows, _)| *rows > 0);
    others.fold(format!("{} {changed}", outcome.changed), |text, (rows, what)| {
        format!("{text}, {rows} {what}")
    })
}

fn chosen(deed: &Deed) -> String {
    let Value::Object(conditions) = serde_json::json!(deed.selection) else { return String::new() };
    let conditions = conditions
        .iter()
        .map(|(name, value)| format!("{name} {}", value.as_str().unwrap_or_default()));
    conditions.collect::<Vec<_>>().join(", ")
}
