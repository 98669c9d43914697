//! The commands that change the error table without a replay.

use clap::Args;
use remand_service::{Action, Carried, Ended, Plan, Service, current_user};
use remand_terminal::command::{Exit, Result};
use serde_json::json;

use crate::exit::exit;
use crate::filters::Rows;
use crate::output::Output;
use crate::supervisor::Process;
use crate::tally::report_asked;

/// Give up on open or waiting rows, and say why; they are kept, and no longer sent
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand errors dismiss --code sink.unique --reason 'the vendor sent March twice'"
)]
pub(crate) struct Dismiss {
    /// Why
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    choice: Choice,
}

/// Make waiting rows due now; a running job sends them, or else `replay --due` does
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors retry --table orders --code sink.foreign_key")]
pub(crate) struct Retry {
    #[command(flatten)]
    choice: Choice,
}

/// Take a dismissal back, so that the rows are open again
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors reopen --code sink.unique")]
pub(crate) struct Reopen {
    #[command(flatten)]
    choice: Choice,
}

#[derive(Args)]
struct Choice {
    /// Rows by id, instead of by filter
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    rows: Rows,
    /// Every row that this can change
    #[arg(long)]
    all: bool,
}

/// Remove rows for good, and free their room
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors purge --status resolved --until 30d")]
pub(crate) struct Purge {
    #[command(flatten)]
    rows: Rows,
    /// Every row
    #[arg(long)]
    all: bool,
}

impl Choice {
    fn plan(&self, service: &Service, action: Action) -> Result<Plan> {
        match (self.ids.is_empty(), self.rows.is_everything() && !self.all) {
            (false, true) => service.plan_by_ids(&self.ids, action).map_err(exit),
            (true, false) => service.plan(&self.rows.selection(), action, usize::MAX).map_err(exit),
            _ => Err(Exit::Usage("choose the rows either by id, or with filters or --all".into())),
        }
    }
}

/// The count goes under `key` for programs, and before `words` for people.
fn carry_out(service: &Service, out: &mut Output, plan: &Plan, [key, words]: [&str; 2]) -> Result {
    match service.carry_out(plan, &current_user(), &mut Process::default()).map_err(exit)? {
        Carried::Asked(id) => report_asked(out, &id.to_string(), plan),
        Carried::Out(Ended { report, .. }) => {
            out.report(&json!({ key: report.changed }), format_args!("{} {words}", report.changed))
        }
    }
}

impl Dismiss {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let plan = self.choice.plan(service, Action::Dismiss { reason: self.reason })?;
        carry_out(service, out, &plan, ["dismissed"; 2])
    }
}

impl Retry {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        carry_out(service, out, &self.choice.plan(service, Action::Retry {})?, ["due", "due now"])
    }
}

impl Reopen {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        carry_out(service, out, &self.choice.plan(service, Action::Reopen {})?, ["reopened"; 2])
    }
}

impl Purge {
    pub(crate) fn run(self, service: &Service, out: &mut Output) -> Result {
        let selection = self.rows.selection();
        if self.rows.is_everything() && !self.all {
            return Err(Exit::Usage(
                "choose the rows with a filter such as --status resolved, or say --all".into(),
            ));
        } else if service.is_fleet() {
            let plan = service.plan(&selection, Action::Purge {}, usize::MAX).map_err(exit)?;
            return carry_out(service, out, &plan, ["purged"; 2]);
        }
        let purged = service.purge(&selection, &current_user()).map_err(exit)?;
        out.report(&json!({ "purged": purged }), format_args!("{purged} purged"))
    }
}

pub(super) fn forward(service: &Service, writer: Option<&str>, out: &mut Output) -> Result {
    if service.is_fleet() {
        return Err(Exit::Usage(
            "`errors forward` works on this machine's store; leave --fleet out".into(),
        ));
    }
    let mut process = Process::default();
    let forwarded = match writer {
        Some(writer) => service.forward_writer(writer, &mut process),
        None => service.forward(&mut process),
    };
    let forwarded = forwarded.map_err(|error| process.exit(error))?;
    out.report(&json!({ "forwarded": forwarded }), format_args!("{forwarded} forwarded"))
}
