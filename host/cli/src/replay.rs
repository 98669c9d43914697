//! `remand replay`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::Args;
use remand::{RowId, Status};
use remand_service::{
    Action, Carried, Correction, ReplayOptions, ReplayRequest, Replayed, Resend, Selection,
    Service, current_user,
};
use remand_terminal::command::{Exit, Result};
use remand_terminal::tell;

use crate::context::{Context, FleetFlag};
use crate::exit::exit;
use crate::filters::Filters;
use crate::fixes::Fixes;
use crate::output::{Output, shell_word};
use crate::supervisor::Process;
use crate::tally::{report_asked, report_replay};

/// Send a table's open error rows through today's config and policy into its sink
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand replay orders --column amount --replace amount '[$,]' '' --dry-run"
)]
pub(crate) struct Replay {
    /// A table with a `load` section in the config
    table: String,
    #[command(flatten)]
    filters: Filters,
    /// Only this row
    #[arg(long)]
    id: Option<String>,
    /// Take at most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Send at most this many rows a second
    #[arg(long, value_name = "N", value_parser = positive)]
    rate: Option<f64>,
    /// Replay the rows of a corrected `errors export`, with its payloads
    #[arg(long, value_name = "FILE")]
    edited: Option<PathBuf>,
    /// In an export with a cell for each field, a column whose cells count [default: each row's bad ones]
    #[arg(long, value_name = "COLUMN", requires = "edited")]
    take: Vec<String>,
    /// In an upsert, skip the rows whose key is in the sink, instead of replacing what it has
    #[arg(long)]
    keep_existing: bool,
    /// Also send records that a replay had sent before the sink was emptied or replaced
    #[arg(long)]
    resend: bool,
    /// Send the waiting rows that are due, and no open ones
    #[arg(long, conflicts_with_all = ["Filters", "Flags", "id", "limit", "dry_run", "rate", "edited", "keep_existing", "resend"])]
    due: bool,
    #[command(flatten)]
    fleet: FleetFlag,
    #[command(flatten)]
    fixes: Fixes,
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| *rate > 0.0).ok_or("expected a number above 0")
}

impl Replay {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let edited = self.edited.as_deref().map(read_edited).transpose()?;
        if self.filters.status.is_some_and(|status| status != Status::Open) {
            return Err(Exit::Usage(
                "only open rows can be replayed; leave --status out, or say --due for waiting ones"
                    .into(),
            ));
        }
        let service = context.service_of(self.fleet)?;
        let row = self.id.as_ref().map(|id| service.find(id)).transpose().map_err(exit)?;
        let (first, last) = row.map(|row| (row.id, row.id)).unzip();
        let selection = Selection { first, last, ..self.filters.selection() };
        if service.is_fleet() && !self.dry_run {
            return self.ask_workers(service, selection, out);
        }
        let (is_filtered, has_fixes) =
            (selection != Selection::default(), !self.fixes.0.is_empty());
        let options = ReplayOptions {
            keep_existing: self.keep_existing,
            resend: self.resend,
            limit: self.limit,
            dry_run: self.dry_run,
            rate: self.rate,
            take: self.take,
            fixes: self.fixes.0,
            edited,
            ..ReplayOptions::default()
        };
        let (table, by, mut process) = (&self.table, &current_user(), Process::default());
        let ended = match self.due {
            true => service.send_due(table, &mut process),
            false => service.replay(ReplayRequest { table, selection, options, by }, &mut process),
        };
        let causes = format!("{} errors causes --table {}", context.remand(), shell_word(table));
        process.finish(ended, |report| {
            report_replay(out, table, &report, self.dry_run)?;
            if is_filtered && report.replayed + report.skipped + report.sent_before == 0 {
                tell(format_args!("note: no open row matches; see what is open with: {causes}"));
            } else if has_fixes && report.replayed > 0 && report.failed == report.replayed && report.edits.is_empty() {
                tell("note: the fixes changed no value; in a pattern, write signs such as $ and . as [$] and [.]");
            } else if has_fixes && report.failed > 0 && !self.dry_run {
                tell(format_args!("note: rows that failed again may have a new cause; see: {causes}"));
            }
            Ok(())
        })
    }

    fn ask_workers(self, service: &Service, selection: Selection, out: &mut Output) -> Result {
        if self.due || self.rate.is_some() || self.edited.is_some() {
            return Err(Exit::Usage(
                "workers take neither --due, --rate nor --edited; use `errors retry --fleet`, --limit, \
                 or fixes such as --set"
                    .into(),
            ));
        }
        let Replay { table, keep_existing, resend, fixes: Fixes(fixes), limit, .. } = self;
        let action = Action::Replay(Resend { fixes, keep_existing, resend, ..Resend::default() });
        let selection = Selection { table: Some(table.clone()), ..selection };
        let plan = service
            .plan(&selection, action, limit.map_or(usize::MAX, |it| it as usize))
            .map_err(exit)?;
        match service.carry_out(&plan, &current_user(), &mut Process::default()).map_err(exit)? {
            Carried::Asked(id) => report_asked(out, &id.to_string(), &plan),
            Carried::Out(_) => report_replay(out, &table, &Replayed::default(), false),
        }
    }
}

fn read_edited(path: &Path) -> Result<HashMap<RowId, Correction>> {
    let export = std::fs::read(path).map_err(|cause| Exit::failed(path.display(), cause))?;
    remand_service::read_edited(&export).map_err(|problem| {
        let path = path.display();
        Exit::Usage(format!("{path}: {problem}; expected a corrected `remand errors export`"))
    })
}
