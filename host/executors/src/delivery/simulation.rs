//! The loop between a made-up source and sink, with the real engine, policy and store. Records,
//! outages and crashes come from a seed. The clock moves only when the loop waits, and the seed says
//! when parked records come due.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remand::{Class, Config, Engine, Filter, Mark, Origin, Retry, Status, Table};
use remand_formats::Layout;

use super::batch::{Batch, Provenance};
use super::counts::Counts;
use super::envelope::Envelope;
use super::followup::Followup;
use super::job::Job;
use super::round::drain;
use super::sink::{Begun, Mode, Saved, Sink, SinkSettings};
use super::sink_error::{SinkError, SinkFailure};
use super::source::{Next, Part, Progress, Source};
use crate::error::{Error, Result};
use crate::replay::Due;
use crate::section::Section;

const CONFIG: &str = r#"
[defaults]
policy = "builtin:rules"
settings.rules = [
  { value = "n/a", decide = "retry", set.kind = "good", backoff = "1s" },
  { code = "duplicate", decide = "drop" },
  { code = "poison", decide = "escalate" },
  { code = "orphan", max_attempt = 3, decide = "retry", backoff = "20s" },
  { code = "late", decide = "retry", backoff = "20s" },
  { class = "transient", decide = "retry", backoff = "1s" },
  { class = "data", decide = "record" },
]
[tables."parking_*"]
retry.park = true"#;
const KEYS: usize = 7;
/// The sink refuses a record with its kind as the code. `unreadable` is too long to decode.
const KINDS: [&str; 7] = ["good", "n/a", "late", "poison", "duplicate", "orphan", "unreadable"];

/// What outlives a crash.
struct World {
    kinds: Vec<&'static str>,
    /// How often each record was refused. A late one passes after a few times, and a poison one soon.
    refused: Vec<u32>,
    rows: Vec<usize>,
    checkpoints: BTreeMap<String, String>,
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
    fn saved(&mut self, key: &str) -> Result<Option<Saved>, SinkError> {
        Ok(self.saved_under(key)?.into_iter().find(|it| it.0 == key).map(|it| it.1))
    }

    fn saved_under(&mut self, prefix: &str) -> Result<Vec<(String, Saved)>, SinkError> {
        let all = self.0.lock().checkpoints.clone().into_iter();
        let saved = |(key, checkpoint)| (key, Saved { checkpoint, is_detached: false });
        Ok(all.filter(|(key, _)| key.starts_with(prefix)).map(saved).collect())
    }

    fn begin(&mut self, _: &str) -> Result<Begun, SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        if std::mem::take(&mut world.is_in_doubt) {
            return Ok(Begun::AlreadyCommitted);
        }
        assert_eq!(world.transaction.replace(Vec::new()), None, "one transaction at a time");
        Ok(Begun::Open)
    }

    fn write(&mut self, batch: &Batch, records: &[usize]) -> Result<(), SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        let rows: Vec<Vec<&str>> =
            batch.records.rows(records).iter().map(|row| row.flatten().collect()).collect();
        let ids = rows.iter().map(|row| row[0].parse::<usize>().unwrap());
        for (at, id) in ids.clone().enumerate().filter(|(at, _)| rows[*at][1] != "good") {
            match world.kinds[id] {
                "late" if world.refused[id] >= 4 => {}
                "poison" if world.refused[id] > 0 && fastrand::u8(..4) > 0 => {}
                code => {
                    world.refused[id] += 1;
                    let (row, columns) = (fastrand::bool().then_some(at), vec!["kind".into()]);
                    let failure = SinkFailure::new(Class::Data, code, "refused");
                    return Err(SinkFailure { row, columns, ..failure }.into());
                }
            }
        }
        world.transaction.as_mut().unwrap().extend(ids);
        Ok(())
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> Result<(), SinkError> {
        let mut world = mishap().map(|()| self.0.lock())?;
        let rows = world.transaction.take().unwrap();
        world.rows.extend(rows);
        world.checkpoints.insert(key.into(), checkpoint.into());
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
    fn next_batch(&mut self, _: &mut Job<'_>) -> Result<Next> {
        let mut batch = Batch::new(&self.from);
        for (id, kind) in self.kinds.iter().enumerate().skip(self.next).take(fastrand::usize(1..25))
        {
            let record =
                serde_json::json!({ "id": id, "kind": kind, "key": id % KEYS }).to_string();
            batch.push(record.as_bytes(), Envelope::at(id as u64));
        }
        self.mark = self.engine.sync()?;
        Ok(if batch.len() > 0 { Next::Batch(batch.into()) } else { Next::End })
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
    let columns = serde_json::json!([{ "name": "id", "type": "int" }, { "name": "kind", "type": "text(9)" }, { "name": "key", "type": "int" }]);
    let format =
        Arc::new(serde_json::from_value(serde_json::json!({ "columns": columns })).unwrap());
    let mut section = Section {
        config,
        table: String::new(),
        format,
        feed: Default::default(),
        batch_size: None,
        upsert: None,
        order_key: vec![2],
        demands_order: true,
        is_sink_shared: false,
        registry: None,
    };
    let decoder = section.decoder(Layout::of_messages(&section.format), "", None).unwrap();
    let from = Arc::new(Provenance {
        decoder,
        source: "s".into(),
        is_stream: false,
        reading: None,
        group: None,
        tenure: None,
    });

    for seed in 0..50 {
        fastrand::seed(seed);
        let parks = seed % 2 == 1;
        section.table = format!("{}_{seed}", if parks { "parking" } else { "blocking" });
        let kinds: Vec<_> =
            (0..60).map(|_| *KINDS.get(fastrand::usize(..20)).unwrap_or(&"good")).collect();
        let checkpoint = serde_json::json!([0, engine.sync().unwrap(), {}]).to_string();
        let (refused, rows) = (vec![0; kinds.len()], Vec::new());
        let world = World {
            kinds: kinds.clone(),
            refused,
            rows,
            checkpoints: [("records".into(), checkpoint)].into(),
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
                serde_json::from_str(&world.0.lock().checkpoints["records"]).unwrap();
            followup.apply(&job.table, &job.errors).unwrap();
            job.table.rewind(mark, Some(Origin::line("s", first as u64))).unwrap();
            let mut source =
                Records { engine: &engine, from: from.clone(), kinds: &kinds, next: first, mark };
            let mut due = Due::start(&mut job).unwrap();
            let mut is_due_row = false;
            let mut take_up = |job: &mut Job<'_>, _: Option<&mut dyn Source>| {
                let waiting = Filter::new().table(&section.table).status(Status::Waiting);
                let rows = engine.errors().rows(&waiting).map(|row| row.unwrap().id);
                engine.errors().retry(rows.filter(|_| fastrand::bool())).unwrap();
                due.take_up(job, None).inspect_err(|_| is_due_row = true)
            };
            let mut ended = drain(&mut job, &mut source, &mut take_up, None);
            while ended.is_ok() && job.parking.waiting() > 0 {
                ended = take_up(&mut job, None);
            }
            let escalated =
                !is_due_row && ended.as_ref().is_err_and(|why| why.escalation().is_some());
            let Counts { read, written, recorded, dropped, waiting, .. } = job.counts;
            let settled = (source.next - first + usize::from(escalated)) as u64;
            assert_eq!([read, written + recorded + dropped + waiting], [settled; 2], "seed {seed}");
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
        let (mut arrived, mut expected) = (world.0.lock().rows.clone(), of(&KINDS[..4]));
        if parks {
            // The sort is stable, so this compares the order within each key.
            [&mut arrived, &mut expected]
                .into_iter()
                .for_each(|ids| ids.sort_by_key(|id| id % KEYS));
        }
        assert_eq!(arrived, expected, "seed {seed}: {kinds:?}");
        assert_eq!(lines(Status::Open), of(&["orphan", "unreadable"]), "seed {seed}: {kinds:?}");
        let edited = if parks { lines(Status::Resolved) } else { lines(Status::Repaired) };
        let kept: Vec<_> = edited.into_iter().filter(|id| !parks || kinds[*id] == "n/a").collect();
        assert_eq!(kept, of(&["n/a"]), "seed {seed}: {kinds:?}");
    }
}
