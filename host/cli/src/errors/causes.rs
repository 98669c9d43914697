//! `remand errors causes` and `values`: what there is to mend.

use clap::Args;
use remand_service::{Cause, utc};
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::context::Context;
use crate::exit::exit;
use crate::filters::Selection;
use crate::output::Output;

const HEADER: [&str; 10] =
    ["CAUSE", "STATE", "OPEN", "ROWS", "TABLE", "CODE", "COLUMN", "SHAPE", "LAST", "EXAMPLE"];

/// List the causes, largest first; each is a group of rows that one fix would mend
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors causes --table orders --status open")]
pub(crate) struct Causes {
    #[command(flatten)]
    selection: Selection,
    /// At most this many causes
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

/// Count the commonest bad values among the newest 100,000 rows that are chosen
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors values --code sink.foreign_key")]
pub(crate) struct Values {
    #[command(flatten)]
    selection: Selection,
    /// At most this many values
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

impl Causes {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let mut causes = context
            .service()?
            .causes(&self.selection.filter(), self.limit.saturating_add(1))
            .map_err(exit)?;
        if causes.len() > self.limit {
            causes.pop();
            tell("note: there are smaller causes past --limit");
        }
        if out.wants_json {
            return causes.iter().try_for_each(|cause| out.json(cause));
        } else if causes.is_empty() {
            return out.line("No rows match.");
        }
        let cells = |cause: Cause| {
            [
                cause.fingerprint.to_string(),
                <&str>::from(cause.state).to_owned(),
                cause.open.to_string(),
                cause.rows.to_string(),
                cause.table,
                cause.code,
                cause.column.unwrap_or("-".into()),
                out.fitted(&cause.constraint.or(cause.shape).unwrap_or("-".into()), 40),
                utc(cause.last),
                out.fitted(&cause.example, 50),
            ]
        };
        let rows: Vec<_> = causes.into_iter().map(cells).collect();
        out.table(&HEADER, rows)
    }
}

impl Values {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let values = context
            .service()?
            .commonest_values(&self.selection.filter(), self.limit)
            .map_err(exit)?;
        if out.wants_json {
            return values.iter().try_for_each(|value| out.json(value));
        } else if values.is_empty() {
            return out.line("No rows match.");
        }
        let rows: Vec<_> =
            values.iter().map(|it| [it.rows.to_string(), out.fitted(&it.value, 100)]).collect();
        out.table(&["ROWS", "VALUE"], rows)
    }
}
