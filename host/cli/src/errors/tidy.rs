//! The commands that change the error table without a replay.

use clap::Args;
use remand_service::Chosen;
use remand_terminal::command::{Exit, Result};
use serde_json::json;

use crate::context::Context;
use crate::exit::exit;
use crate::filters::Selection;
use crate::output::Output;
use crate::supervisor::Process;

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
    rows: Choice,
}

/// Make waiting rows due now; a running job sends them, or else `replay --due` does
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors retry --table orders --code sink.foreign_key")]
pub(crate) struct Retry {
    #[command(flatten)]
    rows: Choice,
}

/// Take a dismissal back, so that the rows are open again
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors reopen --code sink.unique")]
pub(crate) struct Reopen {
    #[command(flatten)]
    rows: Choice,
}

#[derive(Args)]
struct Choice {
    /// Rows by id, instead of by filter
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Every row that this can change
    #[arg(long)]
    all: bool,
}

/// Remove rows for good, and free their room
#[derive(Args)]
#[command(after_help = "Example:\n  remand errors purge --status resolved --until 30d")]
pub(crate) struct Purge {
    #[command(flatten)]
    selection: Selection,
    /// Every row
    #[arg(long)]
    all: bool,
}

impl Choice {
    fn chosen(self) -> Result<Chosen> {
        match (self.ids.is_empty(), self.selection.is_everything() && !self.all) {
            (false, true) => Ok(Chosen::Ids(self.ids)),
            (true, false) => Ok(Chosen::Matching(self.selection.filter().into())),
            _ => Err(Exit::Usage("choose the rows either by id, or with filters or --all".into())),
        }
    }
}

impl Dismiss {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let dismissed =
            context.service()?.dismiss(&self.rows.chosen()?, &self.reason).map_err(exit)?;
        out.report(&json!({ "dismissed": dismissed }), format_args!("{dismissed} dismissed"))
    }
}

impl Retry {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let due = context.service()?.hasten(&self.rows.chosen()?).map_err(exit)?;
        out.report(&json!({ "due": due }), format_args!("{due} due now"))
    }
}

impl Reopen {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        let reopened = context.service()?.reopen(&self.rows.chosen()?).map_err(exit)?;
        out.report(&json!({ "reopened": reopened }), format_args!("{reopened} reopened"))
    }
}

impl Purge {
    pub(crate) fn run(self, context: &Context, out: &mut Output) -> Result {
        if self.selection.is_everything() && !self.all {
            return Err(Exit::Usage(
                "choose the rows with a filter such as --status resolved, or say --all".into(),
            ));
        }
        let purged = context.service()?.purge(&self.selection.filter()).map_err(exit)?;
        out.report(&json!({ "purged": purged }), format_args!("{purged} purged"))
    }
}

pub(super) fn forward(context: &Context, out: &mut Output) -> Result {
    let forwarded = context.service()?.forward(&mut Process::default()).map_err(exit)?;
    out.report(&json!({ "forwarded": forwarded }), format_args!("{forwarded} forwarded"))
}
