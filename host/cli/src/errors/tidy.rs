//! The commands that change the error table without a replay.

use std::time::Duration;

use clap::Args;
use remand::Status;
use serde_json::json;

use super::filters::{Selection, find};
use crate::cli::Context;
use crate::exit::{Exit, Result};
use crate::session::Session;

const IDS_AT_ONCE: usize = 4096;

/// Give up on open rows, and say why; they are kept, and no longer replayed
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand errors dismiss --code sink.unique --reason 'the vendor sent March twice'"
)]
pub(crate) struct Dismiss {
    /// Rows by id, instead of by filter
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Why
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    selection: Selection,
    /// Every open row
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

impl Dismiss {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let errors = context.errors()?;
        let mut dismissed = 0;
        if self.ids.is_empty() == (self.selection.is_everything() && !self.all) {
            return Err(Exit::Usage(
                "choose the rows either by id, or with filters or --all".into(),
            ));
        } else if self.ids.is_empty() {
            let open = errors.rows(&self.selection.filter());
            let mut open = open
                .filter(|row| !row.as_ref().is_ok_and(|row| row.status != Status::Open))
                .peekable();
            while open.peek().is_some() {
                let ids = open
                    .by_ref()
                    .take(IDS_AT_ONCE)
                    .map(|row| Ok(row?.id))
                    .collect::<Result<Vec<_>>>()?;
                dismissed += errors.dismiss(ids, &self.reason)?;
            }
        } else {
            let ids =
                self.ids.iter().map(|id| Ok(find(&errors, id)?.id)).collect::<Result<Vec<_>>>()?;
            dismissed = errors.dismiss(ids, &self.reason)?;
        }
        context
            .out
            .report(&json!({ "dismissed": dismissed }), format_args!("{dismissed} dismissed"))
    }
}

impl Purge {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        if self.selection.is_everything() && !self.all {
            return Err(Exit::Usage(
                "choose the rows with a filter such as --status resolved, or say --all".into(),
            ));
        }
        let purged = context.errors()?.purge(&self.selection.filter())?;
        context.out.report(&json!({ "purged": purged }), format_args!("{purged} purged"))
    }
}

pub(super) fn forward(context: &mut Context) -> Result {
    let mut config = context.config()?;
    if config.store.forward.is_none() {
        return Err(config
            .error("store.forward", "is not set, so there is nowhere to forward to")
            .into());
    }
    // No policy is asked, so none needs to load or to find its settings.
    (config.tables, config.defaults) = Default::default();
    let mut forwarded = 0;
    for writer in context
        .errors()?
        .status()?
        .into_iter()
        .filter(|it| it.pid.is_none() && it.unforwarded != Some(0))
    {
        config.store.writer = writer.writer;
        let finished = Session::open(&config, None)?.finish_forwarding(Duration::MAX);
        finished.map_err(|unsent| Exit::failed(&config.store.writer, unsent))?;
        forwarded += writer.unforwarded.unwrap_or(writer.rows);
    }
    context.out.report(&json!({ "forwarded": forwarded }), format_args!("{forwarded} forwarded"))
}
