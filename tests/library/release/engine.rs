//! `Engine`, `Table`, and the helpers of an executor's loop.

use std::error::Error as StdError;
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use remand::{
    Attempts, BatchReport, BatchSearch, Class, Config, Counts, Decision, DecisionKind, Edit, Error,
    EscalationKind, Failure, Fault, Filter, ForwardTarget, Forwarder, Mark, Origin, Outcome,
    Replay, Retry, Row, RowId, Status, TableStatus, WriterStatus,
};

use super::{bad, open, record};

const RULES: &str = "
[tables.t]
policy = 'builtin:rules'
settings.rules = [
  { code = 'drop', decide = 'drop' },
  { code = 'edit', decide = 'retry', set.amount = '0' },
  { code = 'stop', decide = 'escalate', reason = 'told to' },
]";

#[tokio::test]
async fn each_outcome_is_met_and_counted() {
    let (_dir, engine) = open(RULES);
    let (table, mut attempts) = (engine.table("t").unwrap(), Attempts::accepting_edits());
    assert_eq!(table.name(), "t");
    table.count_records(9_u64);
    let decided: Result<Decision, Fault> = table.decide(&bad("drop"), &attempts);
    assert_eq!(decided.unwrap().kind(), DecisionKind::Drop);
    let dropped = table.handle_async(&bad("drop"), &mut Attempts::default()).await;
    assert_eq!(dropped.unwrap(), Outcome::Dropped);

    let Ok(Outcome::Retry(retry)) = table.handle(&bad("edit"), &mut attempts) else { panic!() };
    let edits: &[Edit] = Retry::edits(&retry);
    assert_eq!((edits[0].field(), edits[0].value()), ("amount", Some("0")));
    assert_eq!((retry.after(), attempts.failed()), (Duration::ZERO, 1_u32));
    table.back_off(&retry).unwrap();
    table.back_off_async(&retry).await.unwrap();
    let repaired: Option<RowId> = table.repaired(attempts).unwrap();

    let stopped = table.handle(&bad("stop"), &mut Attempts::new());
    let Ok(Outcome::Escalated(cause)) = stopped else { panic!() };
    assert_eq!(cause.kind(), EscalationKind::Decided);
    assert!(cause.reason().contains("told to") && Some(cause.row()) > repaired);
    let mark: Mark = engine.sync_async().await.unwrap();
    assert!(mark.covers(cause.row()));
    assert!(matches!(Error::from(cause), Error::Escalated(_)));

    let TableStatus { table, policy, policy_sha256, shadow, counts, budget_used, .. } =
        table.status();
    assert_eq!((&*table, &*policy, policy_sha256.len()), ("t", "builtin:rules", 64));
    assert_eq!((shadow, budget_used), (None::<String>, None::<f64>));
    let Counts { records, dropped, recorded, retried, escalated, repaired, faults, .. } = counts;
    assert_eq!([records, dropped, recorded, retried, escalated, repaired], [9_u64, 1, 0, 1, 1, 1]);
    assert_eq!([faults, counts.shadow_compared, counts.shadow_disagreed], [0_u64; 3]);
}

/// On a thread of the runtime, so the futures must stay `Send`.
#[tokio::test(flavor = "multi_thread")]
async fn the_loops_leave_bad_records_out() {
    let (_dir, engine) = open("");
    let table = engine.table("t").unwrap();
    let work = tokio::spawn(async move {
        let one: Option<u8> = table.run(|| async { Err("x") }, bad).await?;
        let write =
            |part: &'static [u8]| async move { if part.contains(&0) { Err(()) } else { Ok(()) } };
        let report: BatchReport =
            table.run_batch(&[1, 0, 2], write, |(), _: Option<&u8>| bad("x")).await?;
        let _ = table.handle_async(&bad("x"), &mut Attempts::new()).await?;
        engine.sync_async().await?;
        Ok::<_, Error>((one, report.written, report.left_out))
    });
    assert_eq!(work.await.unwrap().unwrap(), (None, 2_usize, vec![1_usize]));
}

#[test]
fn a_search_finds_the_bad_record_of_a_batch() {
    let (mut search, mut written) = (BatchSearch::new(8), Vec::new());
    while let Some::<Range<usize>>(part) = search.next_write() {
        if !part.contains(&5) {
            written.extend(part);
            search.succeeded();
        } else if let Some(culprit) = search.failed(None::<usize>) {
            search.skip(culprit);
        }
    }
    assert_eq!(written, [0, 1, 2, 3, 4, 6, 7]);
}

#[test]
fn rows_are_taken_back_and_replayed() {
    let (_dir, engine) = open("");
    let table = engine.table("t").unwrap();
    let [first, second] = [(); 2].map(|()| record(&table, &bad("x")));
    let mark = engine.sync().unwrap();
    let mark: Mark = serde_json::from_value(serde_json::to_value(mark).unwrap()).unwrap();
    record(&table, &bad("x").origin(Origin::line("in.csv", 3)));
    record(&table, &bad("x").origin(Origin::sequence("ORDERS", 3)));
    assert_eq!(table.rewind(mark, Some(Origin::line("in.csv", 1))).unwrap(), 1_u64);
    assert_eq!(table.rewind(mark, None).unwrap(), 1);

    let mut replay: Replay = table.replay();
    replay.succeeded(first);
    let again = replay.handle(second, &bad("y"), &mut Attempts::new()).unwrap();
    assert_eq!((again, replay.commit().unwrap()), (Outcome::Recorded(second), 2_u64));
    let rows = engine.errors().rows(&Filter::new()).map(|row| row.unwrap().status);
    assert_eq!(Vec::from_iter(rows), [Status::Resolved, Status::Open]);
}

struct Channel(mpsc::Sender<RowId>);

impl ForwardTarget for Channel {
    fn send(&mut self, rows: &[Row], _: &[RowId]) -> Result<(), Box<dyn StdError + Send + Sync>> {
        Ok(rows.iter().try_for_each(|row| self.0.send(row.id))?)
    }
}

#[test]
fn an_engine_forwards_serves_reloads_and_shuts_down() {
    let (dir, engine) = open("[store]\nwriter = 'w'\nforward = {}");
    let (sender, forwarded) = mpsc::channel();
    let forwarder: Forwarder = engine.forward(Channel(sender)).unwrap();
    let id = record(&engine.table("t").unwrap(), &Failure::new(Class::Data, "x", "").payload(""));
    engine.sync().unwrap();
    forwarder.finish(Duration::from_secs(180)).unwrap();
    assert_eq!(forwarded.try_recv(), Ok(id));

    engine.serve().unwrap();
    engine.reload(Config::load(dir.path().join("remand.toml")).unwrap()).unwrap();
    engine.reload_file().unwrap();
    let answers: Vec<(String, Result<(), Error>)> = engine.errors().reload_writers().unwrap();
    assert!(matches!(&answers[..], [(writer, Ok(()))] if writer == "w"), "{answers:?}");

    let WriterStatus { writer, pid, rows, evicted, expired, unforwarded, tables, .. } =
        engine.errors().status().unwrap().remove(0);
    assert_eq!((&*writer, pid, unforwarded), ("w", Some(std::process::id()), Some(0_u64)));
    assert_eq!(([rows, evicted, expired], tables.len()), ([1_u64, 0, 0], 1));
    let WriterStatus { bytes, disk_bytes, .. } = engine.errors().status().unwrap().remove(0);
    assert!(bytes > 0_u64 && disk_bytes > 0_u64);

    assert!(!engine.is_shutting_down());
    engine.shutdown();
    assert!(engine.is_shutting_down());
}
