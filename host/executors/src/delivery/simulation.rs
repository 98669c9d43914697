//! The loop between a made-up source and sink, with the real engine, policy and store. Records,
//! outages and crashes come from a seed, and the clock moves only when the loop waits.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remand::{Class, Config, Engine, Filter, Mark, Origin, Retry, Status, Table};
use remand_formats::{Layout, Rows};
use tokio::time::Instant;

use super::batch::{Batch, Envelope, Provenance};
use super::counts::Counts;
use super::followup::Followup;
use super::job::Job;
use super::round::drain;
use super::sink::{Begun, Mode, Saved, Sink, SinkSettings};
use super::sink_error::{SinkError, SinkFailure};
use super::source::{Part, Progress, Source};
use crate::error::{Error, Result};
use crate::section::Section;

const CONFIG: &str = r#"
[tables."*"]
policy = "builtin:rules"
settings.rules = [
  { value = "n/a", decide = "retry", set.kind = "good", backoff = "1s" },
  { code = "duplicate", decide = "drop" },
  { code = "poison", decide = "escalate" },
  { code = "orphan", max_attempt = 3, decide = "retry", backoff = "20s" },
  { code = "late", decide = "retry", backoff = "20s" },
  { class = "transient", decide = "retry", backoff = "1s" },
  { class = "data", decide = "record" },
]"#;
/// The sink refuses a record with its kind as the code. `unreadable` is too long to decode.
const KINDS: [&str; 7] = ["good", "n/a", "late", "poison", "duplicate", "orphan", "unreadable"];

/// What outlives a crash.
struct World {
    kinds: Vec<&'static str>,
    /// When each record was first refused. A late one passes a while after, and a poison one at once.
    refused: Vec<Option<Instant>>,
    rows: Vec<usize>,
    checkpoint: String,
    transaction: Option<Vec<usize>>,
    is_in_doubt: bool,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the simulated sink")
    }
}

fn mishap() -> Result<(), SinkError> {
    match fastrand::u8(..50) {
        0 => Err(Error::Environment("crash".into()).into()),
        1 => Err(SinkFailure::new(Class::Transient, "sink.timeout", "slow").into()),
        2 | 3 => Err(SinkFailure::new(Class::Transient, "sink.unavailable", "down").into()),
        _ => Ok(()),
    }
}

impl SinkSettings for Shared {
    fn check(&self, _: &Section) -> Result<String> {
        unreachable!("the loop checks nothing")
    }

    fn open(&self, _: &Section, _: Mode, _: &Engine) -> Result<Box<dyn Sink>> {
        self.0.lock().is_in_doubt = false;
        Ok(Box::new(self.clone()))
    }
}

impl Sink for Shared {
    fn saved(&mut self, _: &str) -> Result<Option<Saved>, SinkError> {
        unreachable!("the loop reads no checkpoint")
    }

    fn saved_under(&mut self, _: &str) -> Result<Vec<(String, Saved)>, SinkError> {
        unreachable!("the loop reads no checkpoint")
    }

    fn begin(&mut self, _: &str) -> Result<Begun, SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        if std::mem::take(&mut world.is_in_doubt) {
            return Ok(Begun::AlreadyCommitted);
        }
        assert_eq!(world.transaction.replace(Vec::new()), None, "one transaction at a time");
        Ok(Begun::Open)
    }

    fn write(&mut self, rows: Rows<'_>) -> Result<(), SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        let rows: Vec<Vec<&str>> = rows.iter().map(|row| row.flatten().collect()).collect();
        let ids = rows.iter().map(|row| row[0].parse::<usize>().unwrap());
        for (at, id) in ids.clone().enumerate().filter(|(at, _)| rows[*at][1] != "good") {
            let since = world.refused[id].map(|since| since.elapsed());
            match world.kinds[id] {
                "late" if since > Some(Duration::from_secs(25)) => {}
                "poison" if since.is_some() && fastrand::u8(..4) > 0 => {}
                code => {
                    world.refused[id].get_or_insert_with(Instant::now);
                    let (row, columns) = (fastrand::bool().then_some(at), vec!["kind".into()]);
                    let failure = SinkFailure::new(Class::Data, code, "refused");
                    return Err(SinkFailure { row, columns, ..failure }.into());
                }
            }
        }
        world.transaction.as_mut().unwrap().extend(ids);
        Ok(())
    }

    fn commit(&mut self, _: &str, checkpoint: &str) -> Result<(), SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        let rows = world.transaction.take().unwrap();
        world.rows.extend(rows);
        checkpoint.clone_into(&mut world.checkpoint);
        mishap().inspect_err(|_| world.is_in_doubt = true)
    }

    fn abort(&mut self) {
        self.0.lock().transaction = None;
    }
}

/// Goes on from its checkpoint as a file does.
struct Records<'a> {
    engine: &'a Engine,
    from: Arc<Provenance>,
    kinds: &'a [&'static str],
    next: usize,
    mark: Mark,
}

impl Source for Records<'_> {
    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let mut batch = Batch::new(&self.from);
        for (id, kind) in self.kinds.iter().enumerate().skip(self.next).take(fastrand::usize(1..25))
        {
            let record = serde_json::json!({ "id": id, "kind": kind }).to_string();
            batch.push(record.as_bytes(), Envelope { position: id as u64, row: None });
        }
        self.mark = self.engine.sync()?;
        Ok((batch.len() > 0).then_some(batch))
    }
}

impl Progress for Records<'_> {
    fn checkpoint_key(&self) -> &str {
        "records"
    }

    fn checkpoint(&mut self, part: &Part<'_>) -> Result<String> {
        Ok(serde_json::json!([self.next + part.records.len(), self.mark, part.followup])
            .to_string())
    }

    fn committed(&mut self, part: &Part<'_>, _: &mut Counts) -> Result<()> {
        for (index, _) in part.dispositions() {
            assert_eq!(
                part.batch.envelopes[index].position, self.next as u64,
                "told once, in order"
            );
            self.next += 1;
        }
        Ok(())
    }
}

#[test]
fn each_record_is_accounted_for_once_whatever_happens() {
    let (scratch, mut runtime) =
        (tempfile::tempdir().unwrap(), tokio::runtime::Builder::new_current_thread());
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let _paused_clock = runtime.enter();
    std::fs::write(scratch.path().join("remand.toml"), CONFIG).unwrap();
    let config = Config::load(scratch.path().join("remand.toml")).unwrap();
    let engine = Engine::open(config.clone()).unwrap();
    let columns =
        serde_json::json!([{ "name": "id", "type": "int" }, { "name": "kind", "type": "text(9)" }]);
    let format =
        Arc::new(serde_json::from_value(serde_json::json!({ "columns": columns })).unwrap());
    let mut section = Section {
        config,
        table: String::new(),
        format,
        batch_size: None,
        upsert: None,
        has_stream: false,
    };
    let decoder = section.decoder(Layout::of_messages(&section.format)).unwrap();
    let from =
        Arc::new(Provenance { decoder, source: "s".into(), is_stream: false, reading: None });

    for seed in 0..50 {
        fastrand::seed(seed);
        section.table = format!("seed_{seed}");
        let kinds: Vec<_> =
            (0..60).map(|_| *KINDS.get(fastrand::usize(..20)).unwrap_or(&"good")).collect();
        let checkpoint = serde_json::json!([0, engine.sync().unwrap(), {}]).to_string();
        let (refused, rows) = (vec![None; kinds.len()], Vec::new());
        let world = World {
            kinds: kinds.clone(),
            refused,
            rows,
            checkpoint,
            transaction: None,
            is_in_doubt: false,
        };
        let world = Shared(Arc::new(Mutex::new(world)));
        let wait = |table: &Table, retry: &Retry| {
            assert_eq!(world.0.lock().transaction, None, "no waiting in a transaction");
            runtime.block_on(table.back_off_async(retry))
        };
        let run = || {
            let mut job = Job::start(&engine, &section, &world, Mode::Write, "", "test").unwrap();
            job.wait = &wait;
            let (first, mark, followup): (usize, Mark, Followup) =
                serde_json::from_str(&world.0.lock().checkpoint).unwrap();
            followup.apply(&job.table, &job.errors).unwrap();
            job.table.rewind(mark, Some(Origin::line("s", first as u64))).unwrap();
            let mut source =
                Records { engine: &engine, from: from.clone(), kinds: &kinds, next: first, mark };
            let ended = drain(&mut job, &mut source);
            let escalated = ended.as_ref().is_err_and(|why| why.escalation().is_some());
            let Counts { read, written, recorded, dropped, .. } = job.counts;
            let settled = (source.next - first + usize::from(escalated)) as u64;
            assert_eq!([read, written + recorded + dropped], [settled; 2], "seed {seed}");
            ended.is_ok()
        };
        assert!((0..500).any(|_| run()), "seed {seed} never ends");

        let of = |wanted: &[&str]| -> Vec<usize> {
            (0..kinds.len()).filter(|id| wanted.contains(&kinds[*id])).collect()
        };
        let lines = |status| {
            let rows = engine.errors().rows(&Filter::new().table(&section.table).status(status));
            let mut lines: Vec<_> =
                rows.filter_map(|row| row.unwrap().line).map(|it| it as usize).collect();
            lines.sort_unstable();
            lines
        };
        assert_eq!(world.0.lock().rows, of(&KINDS[..4]), "seed {seed}: {kinds:?}");
        assert_eq!(lines(Status::Open), of(&["orphan", "unreadable"]), "seed {seed}: {kinds:?}");
        assert_eq!(lines(Status::Repaired), of(&["n/a"]), "seed {seed}: {kinds:?}");
    }
}
