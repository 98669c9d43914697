//! Showing rows: `list` and `tail`.

use std::time::Duration;

use clap::Args;
use remand::{Row, RowId};
use remand_service::{Order, Service, place, utc};
use remand_terminal::command::Result;
use remand_terminal::tell;

use crate::exit::exit;
use crate::filters::{NO_ROWS, Rows};
use crate::output::Output;

const HEADER: [&str; 7] = ["ID", "TIME", "TABLE", "STATUS", "CODE", "WHERE", "MESSAGE"];
/// Columns are aligned a page at a time, so that a long list needs little memory.
const PAGE: usize = 1000;
const POLL: Duration = Duration::from_millis(200);

/// List error rows, oldest first
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors list --table orders --status open --since 2h")]
pub(crate) struct List {
    #[command(flatten)]
    rows: Rows,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Newest first
    #[arg(long)]
    newest: bool,
}

/// Show the newest rows, and then each new one as it arrives
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors tail --table orders")]
pub(crate) struct Tail {
    #[command(flatten)]
    rows: Rows,
    /// How many of the rows that are there already
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    last: usize,
}

impl List {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let order = if self.newest { Order::Newest } else { Order::Oldest };
        let rows = service.list(&self.rows.selection(), order).map_err(exit)?;
        let mut rows = rows.take(self.limit.unwrap_or(usize::MAX));
        let mut is_first = true;
        loop {
            let page = rows
                .by_ref()
                .take(PAGE)
                .collect::<remand_service::Result<Vec<_>>>()
                .map_err(exit)?;
            if page.is_empty() {
                if is_first && !out.wants_json {
                    tell(NO_ROWS);
                }
                return Ok(());
            }
            print(out, &page, std::mem::take(&mut is_first))?;
        }
    }
}

impl Tail {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let mut poll = service.tail(&self.rows.selection(), self.last).map_err(exit)?;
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
pub(super) fn standing(row: &Row) -> String {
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
