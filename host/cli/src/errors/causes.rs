//! `remand errors causes`, `values` and `sources`: what there is to mend.

use std::time::Duration;

use clap::Args;
use remand_service::{Cause, Count, Service, utc};
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::exit::exit;
use crate::filters::{NO_ROWS, Rows};
use crate::output::Output;

const HEADER: [&str; 10] =
    ["CAUSE", "STATE", "OPEN", "ROWS", "TABLE", "CODE", "COLUMN", "SHAPE", "LAST", "EXAMPLE"];

/// List the causes, largest first; each is a group of rows that one fix would mend
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors causes --table orders --status open")]
pub(crate) struct Causes {
    #[command(flatten)]
    rows: Rows,
    /// At most this many causes
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

#[derive(Args)]
pub(crate) struct Commonest {
    #[command(flatten)]
    rows: Rows,
    /// At most this many, the commonest
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

impl Causes {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let remand_service::Causes { causes, more_causes, .. } =
            service.causes(&self.rows.selection(), self.limit).map_err(exit)?;
        if more_causes > 0 {
            tell(format_args!(
                "note: --limit leaves out {more_causes} more, none of them larger; raise it to see them"
            ));
        }
        if out.wants_json {
            return causes.iter().try_for_each(|cause| out.json(cause));
        } else if causes.is_empty() {
            return out.line(NO_ROWS);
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

impl Commonest {
    pub(crate) fn run(
        self,
        service: &Service,
        out: &mut Output,
        heading: &str,
        part: fn(remand_service::Commonest) -> Vec<Count>,
    ) -> Result {
        let counts = service.commonest(&self.rows.selection(), self.limit, Duration::MAX);
        let counts = part(counts.map_err(exit)?);
        if out.wants_json {
            return counts.iter().try_for_each(|count| out.json(count));
        } else if counts.is_empty() {
            return out.line(NO_ROWS);
        }
        let rows: Vec<_> =
            counts.iter().map(|it| [it.rows.to_string(), out.fitted(&it.value, 100)]).collect();
        out.table(&["ROWS", heading], rows)
    }
}
