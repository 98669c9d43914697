//! The calls that open an engine: load, consume, replay and forward.

mod embedded;
mod replay;
mod request;
mod session;
mod tally;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remand::{Config, Engine, WriterStatus};
use remand_executors::{Counts, Fleet, Pipeline, Watcher};
use tempfile::TempDir;

pub use embedded::Embedded;
pub use request::{ConsumeRequest, LoadRequest, ReplayRequest};
pub use tally::{Recorded, RunCause, Tally};

use self::session::{FORWARD_PATIENCE, Session};
use self::tally::Baseline;
use crate::error::{Error, Result};
use crate::fleet::{Deputy, OnDuty};
use crate::runs::Running;
use crate::service::Service;
use crate::supervisor::{Ended, Supervisor};

impl Service {
    /// Loads files, handing bad records to the table's policy.
    pub fn load(
        &self,
        request: LoadRequest<'_>,
        mut watcher: impl Watcher,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Tally>> {
        let LoadRequest { table, files, options } = request;
        let (config, pipeline) = self.configure(table, table)?;
        pipeline.warn_of_slips();
        if options.dry_run {
            return self.try_load(config, &pipeline, request, &mut watcher, supervisor);
        }
        let mut session = Session::open(&config, supervisor)?;
        let baseline = Baseline::take(&session.engine, &config, table)?;
        // A load of a pipe may run for days, as a worker does.
        let is_worker = files.iter().all(|file| file == Path::new("-"));
        let _invitation = is_worker.then(|| self.invite_replays(&pipeline));
        let on_duty =
            is_worker.then(|| self.put_deputy_on_duty(&session, &config, table)).transpose()?;
        let ended = self.noting_the_run(&config, &pipeline, files, || {
            let loaded =
                remand_executors::load(&session.engine, &pipeline, files, options, &mut watcher)?;
            // It has nothing more to hear, and forwarding may yet take a while.
            drop((watcher, on_duty));
            baseline.tally(loaded)
        })?;
        if !is_worker {
            self.see_to_fleet(&mut session, &config, &pipeline)?;
        }
        Ok(ended)
    }

    /// Works on a table's stream until it is stopped.
    pub fn consume(
        &self,
        request: ConsumeRequest<'_>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Tally>> {
        let ConsumeRequest { table, worker, job, until_idle } = request;
        let (config, pipeline) = self.configure(table, worker.unwrap_or(table))?;
        pipeline.warn_of_slips();
        let session = Session::open(&config, supervisor)?;
        let baseline = Baseline::take(&session.engine, &config, table)?;
        let _on_duty = self.put_deputy_on_duty(&session, &config, table)?;
        self.noting_the_run(&config, &pipeline, &[], || {
            baseline.tally(remand_executors::consume(&session.engine, &pipeline, job, until_idle)?)
        })
    }

    /// A load whose rows go to a temporary store, and whose sink commits nothing.
    fn try_load(
        &self,
        mut config: Config,
        pipeline: &Pipeline,
        LoadRequest { table, files, options }: LoadRequest<'_>,
        watcher: &mut dyn Watcher,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Tally>> {
        let scratch = TempDir::new().map_err(|cause| Error::file(&std::env::temp_dir(), cause))?;
        (config.store.path, config.store.forward) = (scratch.path().join("errors"), None);
        let session = Session::open(&config, supervisor)?;
        let mut baseline = Baseline::take(&session.engine, &config, table)?;
        baseline.history = Some(self.errors()?.of_writer(table));
        baseline.tally(remand_executors::load(&session.engine, pipeline, files, options, watcher)?)
    }

    fn noting_the_run(
        &self,
        config: &Config,
        pipeline: &Pipeline,
        files: &[PathBuf],
        job: impl FnOnce() -> Result<Ended<Tally>>,
    ) -> Result<Ended<Tally>> {
        let (name, writer) = (pipeline.name_on_shelf(), &config.store.writer);
        let running = Running::start(&self.store_path(), &name, pipeline.table(), writer, files);
        let ended = job();
        match &ended {
            Ok(Ended { report, error }) => {
                running.end(&report.counts, &report.files, error.as_ref())
            }
            Err(error) => running.end(&Counts::default(), &[], Some(error)),
        }
        ended
    }

    /// For the writers that are not running, sends their unforwarded rows and sees to the fleet's
    /// actions. Returns how many rows it sent.
    pub fn forward(&self, supervisor: &mut dyn Supervisor) -> Result<u64> {
        self.forward_some(None, supervisor)
    }

    /// [`forward`](Self::forward) for one writer. It leaves the others and their rows alone.
    pub fn forward_writer(&self, writer: &str, supervisor: &mut dyn Supervisor) -> Result<u64> {
        self.forward_some(Some(writer), supervisor)
    }

    fn forward_some(&self, only: Option<&str>, supervisor: &mut dyn Supervisor) -> Result<u64> {
        let forwarded = self.forward_idle_writers(only, supervisor)?;
        // It only carries the supervisor's word to stop.
        let engine = Engine::without_store(Config::default())?;
        supervisor.opening().map_err(Error::Supervisor)?;
        let rounds = supervisor.opened(&engine).map_err(Error::Supervisor);
        let has_acted = rounds.and_then(|()| self.make_rounds_for_idle_writers(only, &engine));
        supervisor.closing(None);
        Ok(forwarded + if has_acted? { self.forward_idle_writers(only, supervisor)? } else { 0 })
    }

    fn make_rounds_for_idle_writers(&self, only: Option<&str>, engine: &Engine) -> Result<bool> {
        let lookout = Fleet::new(&self.config, Some(engine))?.map(Mutex::new).map(Arc::new);
        let round = |writer: Option<&str>, tables| {
            let deputy = Deputy::new(self, engine, lookout.clone(), writer, tables)?;
            deputy.map_or(Ok(false), |deputy| OnDuty::one_round(deputy, engine))
        };
        let mut has_acted = false;
        for idle in self.idle_writers(only)? {
            has_acted |= round(Some(&idle.writer), Vec::new())?;
        }
        if only.is_some() {
            return Ok(has_acted);
        }
        // Rows can be forwarded whatever is wrong with a `[load]` section.
        let pipelines = Pipeline::all(&self.config).unwrap_or_default();
        let mut tables: BTreeSet<_> = pipelines.iter().map(|it| it.table().to_owned()).collect();
        // An embedder's table has no `[load]` section, and its rows can still be dismissed or purged.
        tables.extend(self.config.tables.keys().filter(|name| !name.contains('*')).cloned());
        round(None, Vec::from_iter(tables)).map(|_| has_acted)
    }

    fn forward_idle_writers(
        &self,
        only: Option<&str>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<u64> {
        let mut config = self.config.clone();
        if config.store.forward.is_none() {
            let problem = "is not set, so there is nowhere to forward to; give it a url_env";
            return Err(config.error("store.forward", problem).into());
        }
        // No policy is asked, so none needs to load or to find its settings.
        (config.tables, config.defaults) = Default::default();
        let mut forwarded = 0;
        for idle in self.idle_writers(only)?.into_iter().filter(|it| it.unforwarded != Some(0)) {
            config.store.writer.clone_from(&idle.writer);
            let finished = Session::open(&config, supervisor)?.finish_forwarding(Duration::MAX);
            finished.map_err(|cause| Error::NotForwarded { writer: idle.writer, cause })?;
            forwarded += idle.unforwarded.unwrap_or(idle.rows);
        }
        Ok(forwarded)
    }

    fn idle_writers(&self, only: Option<&str>) -> Result<Vec<WriterStatus>> {
        let errors = self.errors()?;
        let writers = match only {
            Some(writer) => errors.of_writer(writer).status()?,
            None => errors.status()?,
        };
        Ok(writers.into_iter().filter(|it| it.pid.is_none()).collect())
    }

    /// The config for a job under `writer`, a name that keeps two jobs of one table apart.
    fn configure(&self, table: &str, writer: &str) -> Result<(Config, Pipeline)> {
        let mut config = self.config.clone();
        writer.clone_into(&mut config.store.writer);
        let pipeline = Pipeline::open(&config, table)?;
        Ok((config, pipeline))
    }

    /// Sees to the fleet's actions for as long as it lives.
    fn put_deputy_on_duty(
        &self,
        session: &Session<'_>,
        config: &Config,
        table: &str,
    ) -> Result<Option<OnDuty>> {
        let (engine, writer) = (&session.engine, &config.store.writer);
        let deputy =
            Deputy::new(self, engine, session.fleet.clone(), Some(writer), vec![table.to_owned()])?;
        deputy.map(|deputy| OnDuty::start(deputy, engine)).transpose()
    }

    /// Once a load has read its files, and only if the fleet's table is there to take its rows.
    fn see_to_fleet(
        &self,
        session: &mut Session<'_>,
        config: &Config,
        pipeline: &Pipeline,
    ) -> Result<()> {
        if config.store.forward.is_none() || session.engine.is_shutting_down() {
            return Ok(());
        }
        session.unsent = session.finish_forwarding(FORWARD_PATIENCE).err();
        if session.unsent.is_none() {
            let _invitation = self.invite_replays(pipeline);
            drop(self.put_deputy_on_duty(session, config, pipeline.table())?);
            session.start_forwarding(config)?;
        }
        Ok(())
    }
}
