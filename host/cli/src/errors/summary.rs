//! `remand errors summary`: the causes, and when each happened.

use clap::Args;
use remand_service::{Overview, Service, Trend, utc};
use remand_terminal::command::Result;
use remand_terminal::{counted, shortened};

use crate::exit::exit;
use crate::filters::{NO_ROWS, Rows};
use crate::output::Output;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Count error rows by table, code and column, and draw each count over time
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors summary --status open --since 1d")]
pub(crate) struct Summary {
    #[command(flatten)]
    rows: Rows,
    /// At most this many causes, the largest
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
}

impl Summary {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let overview = service.summary(&self.rows.selection(), self.limit).map_err(exit)?;
        if out.wants_json {
            return out.json(&overview);
        }
        let Overview { rows, open, causes, more_causes, .. } = overview;
        if rows == 0 {
            return out.line(NO_ROWS);
        }
        out.table(
            &["ROWS", "OPEN", "TABLE", "CODE", "COLUMN", "OVER TIME", "FIRST", "LAST", "EXAMPLE"],
            causes.into_iter().map(cells),
        )?;
        let more = match more_causes {
            0 => String::new(),
            more => format!(" Raise --limit to see {}.", counted(more, "smaller cause")),
        };
        let hint = if (1..rows).contains(&open) { " (--status open shows those)" } else { "" };
        out.line(format_args!(
            "{}, {open} open{hint}. A row with several bad columns counts under each.{more}",
            counted(rows, "row")
        ))
    }
}

fn cells(cause: Trend) -> [String; 9] {
    let Trend { table, code, column, rows, open, first, last, example, timeline, .. } = cause;
    let (column, example) = (column.unwrap_or("-".into()), shortened(&example, 50));
    let open = if open == 0 { "-".into() } else { open.to_string() };
    [rows.to_string(), open, table, code, column, drawn(&timeline), utc(first), utc(last), example]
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
