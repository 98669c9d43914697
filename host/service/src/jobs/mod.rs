//! The calls that open an engine: load, consume, replay and forward.

mod ended;
mod request;
mod session;
mod tally;

use std::time::Duration;

use remand::{Config, Filter, Status};
use remand_executors::{Loaded, Pipeline, ReplayOptions, Replayed, Watcher};

pub use ended::Ended;
pub use request::{ConsumeRequest, LoadRequest};
pub use session::{Supervisor, SupervisorError};
pub use tally::{Recorded, Tally};

use self::session::Session;
use self::tally::Baseline;
use crate::error::{Error, Result};
use crate::service::Service;

impl Service {
    /// Loads files, handing bad records to the table's policy.
    pub fn load(
        &self,
        request: LoadRequest<'_>,
        mut watcher: impl Watcher,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Tally>> {
        let LoadRequest { table, files, options, with_causes } = request;
        let (config, pipeline) = self.configure(table, table)?;
        let session = Session::open(&config, supervisor)?;
        let baseline = Baseline::take(&session.engine, &config, table)?;
        let Loaded { counts, result } =
            remand_executors::load(&session.engine, &pipeline, files, options, &mut watcher)?;
        // It has nothing more to hear, and forwarding may yet take a while.
        drop(watcher);
        match result.map_err(Error::from) {
            Err(error) if counts.is_untouched() && !error.is_deliberate() => Err(error),
            result => baseline.tally(counts, result.err(), with_causes),
        }
    }

    /// Works on a table's stream until it is stopped.
    pub fn consume(
        &self,
        request: ConsumeRequest<'_>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Tally>> {
        let ConsumeRequest { table, worker, job, until_idle, with_causes } = request;
        let (config, pipeline) = self.configure(table, worker.unwrap_or(table))?;
        let session = Session::open(&config, supervisor)?;
        let baseline = Baseline::take(&session.engine, &config, table)?;
        let Loaded { counts, result } =
            remand_executors::consume(&session.engine, &pipeline, job, until_idle)?;
        baseline.tally(counts, result.err().map(Error::from), with_causes)
    }

    /// Sends the table's open rows through today's config and policy into its sink. Any
    /// table or status in the options' filter is passed over.
    pub fn replay(
        &self,
        table: &str,
        options: ReplayOptions,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Replayed>> {
        let (mut config, pipeline) = self.configure(table, table)?;
        // A stream's worker may have the table's name, and a replay makes no rows of its own.
        if pipeline.has_stream() && self.is_running(table)? {
            config.store.writer += "-replay";
        }
        let session = Session::open(&config, supervisor)?;
        let mut report = remand_executors::replay(&session.engine, &pipeline, options)?;
        Ok(Ended { error: report.stopped.take().map(Error::from), report })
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

    /// Sends the unforwarded rows of writers that are not running, and returns how many.
    pub fn forward(&self, supervisor: &mut dyn Supervisor) -> Result<u64> {
        let mut config = self.config.clone();
        if config.store.forward.is_none() {
            let problem = "is not set, so there is nowhere to forward to";
            return Err(config.error("store.forward", problem).into());
        }
        // No policy is asked, so none needs to load or to find its settings.
        (config.tables, config.defaults) = Default::default();
        let writers = self.errors()?.status()?.into_iter();
        let mut forwarded = 0;
        for idle in writers.filter(|it| it.pid.is_none() && it.unforwarded != Some(0)) {
            config.store.writer.clone_from(&idle.writer);
            let finished = Session::open(&config, supervisor)?.finish_forwarding(Duration::MAX);
            finished.map_err(|cause| Error::NotForwarded { writer: idle.writer, cause })?;
            forwarded += idle.unforwarded.unwrap_or(idle.rows);
        }
        Ok(forwarded)
    }

    /// The config for a job under `writer`, a name that keeps two jobs of one table apart.
    fn configure(&self, table: &str, writer: &str) -> Result<(Config, Pipeline)> {
        let mut config = self.config.clone();
        writer.clone_into(&mut config.store.writer);
        let pipeline = Pipeline::open(&config, table)?;
        Ok((config, pipeline))
    }

    fn is_running(&self, writer: &str) -> Result<bool> {
        Ok(self.errors()?.of_writer(writer).status()?.iter().any(|it| it.pid.is_some()))
    }
}
