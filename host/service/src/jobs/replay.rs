//! Sending rows again: open ones, and waiting ones that are due.

use remand::{Filter, RowId, ShelfLock, Status};
use remand_executors::{Pipeline, ReplayOptions, Replayed, Selection};

use super::request::ReplayRequest;
use super::session::Session;
use crate::actions::{Action, Deed, Entry, Outcome, Resend};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::supervisor::{Ended, Supervisor};

impl Service {
    /// Sends the table's open rows through today's config and policy into its sink. The fleet's
    /// rows can only be tried in this way; a [plan](Self::plan) sends them.
    pub fn replay(
        &self,
        request: ReplayRequest<'_>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Replayed>> {
        let ReplayRequest { table, selection, options, by } = request;
        let selection = Selection { table: Some(table.to_owned()), status: None, ..selection };
        let options = ReplayOptions { filter: selection.filter(), ..options };
        let action = Action::Replay(Resend {
            fixes: options.fixes.clone(),
            record: None,
            edited: options.edited.is_some(),
            keep_existing: options.keep_existing,
            resend: options.resend,
        });
        if self.is_fleet() {
            Pipeline::open(&self.config, table)?;
            let limit = options.limit.map_or(usize::MAX, |limit| limit as usize);
            let plan = self.plan(&selection, action, limit)?;
            return self.try_on_fleet(table, &plan.rows, options, supervisor);
        }
        let deed = (!options.dry_run).then(|| Deed::new(by, &selection, action));
        self.send_again(table, options, deed, supervisor)
    }

    /// The store's history gets the `deed`, with each row that is sent.
    pub(crate) fn send_again(
        &self,
        table: &str,
        options: ReplayOptions,
        deed: Option<Deed>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Replayed>> {
        let (mut config, pipeline) = self.configure(table, table)?;
        // A running job may have the table's name, and a replay makes no rows of its own. Beside the
        // load of a file, both could send the same record.
        let may_run_beside =
            || options.dry_run || pipeline.has_stream() || self.invite_replays(&pipeline).is_none();
        if self.is_running(table)? && may_run_beside() {
            config.store.writer += "-replay";
        }
        let is_private =
            !options.fixes.is_empty() && self.is_private(options.filter.clone().table(table))?;
        let mut entry = deed.map(|deed| Entry::new(&self.store_path(), deed, is_private));

        let mut session = Session::open(&config, supervisor)?;
        let Session { engine, supervisor, .. } = &mut session;
        let mut before_batch = |rows: &[RowId]| {
            supervisor.progress(rows.len() as u64);
            let listed = entry.as_mut().map_or(Ok(()), |entry| entry.add(rows));
            listed.map_err(|error| remand_executors::Error::Environment(error.to_string()))
        };
        let mut report = remand_executors::replay(engine, &pipeline, options, &mut before_batch)?;
        let logged = entry.map_or(Ok(()), |entry| entry.finish(&Outcome::of(&report)));
        Ok(Ended { error: report.stopped.take().map(Error::from).or(logged.err()), report })
    }

    /// A load holds this while a replay may run beside it. `None` if one does.
    pub(super) fn invite_replays(&self, pipeline: &Pipeline) -> Option<ShelfLock> {
        let name = format!("beside-{}", pipeline.name_on_shelf());
        self.errors().ok()?.shelf("replays").try_lock(&name).ok()?
    }

    /// Sends the table's waiting rows that are due. A running writer sends its own.
    pub fn send_due(
        &self,
        table: &str,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Replayed>> {
        Pipeline::open(&self.config, table)?;
        let (errors, mut report) = (self.errors()?, Replayed::default());
        let waiting = Filter::new().table(table).status(Status::Waiting);
        for writer in errors.status()? {
            let (name, rows) =
                (&writer.writer, errors.of_writer(&writer.writer).summary(&waiting)?.rows);
            if rows > 0 && writer.pid.is_some() {
                report.skip_many(
                    rows,
                    format!("they wait in `{name}`, which is running and sends them itself"),
                );
            } else if rows > 0 && report.stopped.is_none() {
                let (config, pipeline) = self.configure(table, name)?;
                let session = Session::open(&config, supervisor)?;
                remand_executors::send_due(&session.engine, &pipeline, &mut report)?;
            }
        }
        Ok(Ended { error: report.stopped.take().map(Error::from), report })
    }

    fn is_running(&self, writer: &str) -> Result<bool> {
        Ok(self.errors()?.of_writer(writer).status()?.iter().any(|it| it.pid.is_some()))
    }

    /// Whether the newest open row of a filter is redacted.
    fn is_private(&self, filter: Filter) -> Result<bool> {
        let newest = self.errors()?.rows(&filter.status(Status::Open).newest_first()).next();
        Ok(newest.transpose()?.is_some_and(|row| row.redacted))
    }
}
