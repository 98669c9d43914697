//! Futures that lose a race with a barrier, and threads that panic.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use remand::{Attempts, Class, Error, Failure, Filter, ForwardTarget, Row, RowId, Table};
use remand_tests::Project;
use remand_tests::support::{noise, rules};
use tokio::time::sleep;

use crate::support::{bad, open, timeout};

#[derive(Default)]
struct Sink {
    written: Vec<u32>,
    writes: u32,
    outages: u32,
    names_the_bad_one: bool,
}

impl Sink {
    /// Refuses multiples of 100.
    async fn write(&mut self, records: &[u32]) -> Result<(), (Class, Option<usize>)> {
        self.writes += 1;
        sleep(Duration::from_millis(30)).await;
        if let Some(left) = self.outages.checked_sub(1) {
            self.outages = left;
            return Err((Class::Transient, None));
        }
        let bad = records.iter().position(|record| record % 100 == 0);
        bad.map_or(Ok(()), |bad| Err((Class::Data, self.names_the_bad_one.then_some(bad))))?;
        self.written.extend(records);
        Ok(())
    }
}

/// A barrier comes every 10 ms, which is sooner than any backoff ends.
async fn deliver(
    table: Table,
    records: Vec<u32>,
    mut sink: Sink,
) -> (Result<Vec<usize>, Error>, Sink) {
    let (mut operator, mut run) = (table.operator("sink").unwrap(), table.batch(records.len()));
    loop {
        let range = tokio::select! {
            () = sleep(Duration::from_millis(10)) => continue,
            range = run.next_write() => range.unwrap(),
        };
        let Some(range) = range else { return (Ok(run.left_out().to_vec()), sink) };
        let Err((class, named)) = sink.write(&records[range]).await else {
            run.succeeded();
            continue;
        };
        let settled = run.failed(class, named, |index, attempts| match class {
            Class::Data => {
                operator.handle(&bad().owned_payload(records[index.unwrap()].to_string()), attempts)
            }
            _ => operator.handle(&timeout(), attempts),
        });
        if let Err(error) = settled {
            return (Err(error), sink);
        }
    }
}

fn retrying() -> Project {
    let retry = rules("{ class = 'transient', decide = 'retry', backoff = '1s' }");
    Project::new(&format!("[tables.t]\n{retry}\nretry.max_attempts = 3"))
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_races_barriers_writes_each_record_once_and_a_named_one_spares_the_search() {
    let project = retrying();
    let engine = open(&project);
    let mut writes = Vec::new();
    for names_the_bad_one in [false, true] {
        let sink = Sink { outages: 2, names_the_bad_one, ..Sink::default() };
        let task = tokio::spawn(deliver(engine.table("t").unwrap(), (1..300).collect(), sink));
        let (left_out, sink) = task.await.unwrap();
        assert_eq!(left_out.unwrap(), [99, 199]);
        assert!(sink.written.into_iter().eq((1..300).filter(|record| record % 100 != 0)));
        writes.push(sink.writes);
    }
    assert!(writes[1] <= 9 && writes[0] > 2 * writes[1], "{writes:?}");
    let payloads = engine.errors().rows(&Filter::new()).map(|row| row.unwrap().payload.unwrap());
    assert!(payloads.eq([b"100", b"200", b"100", b"200"]));
}

#[tokio::test(start_paused = true)]
async fn barriers_do_not_renew_a_records_attempts() {
    let (project, sink) = (retrying(), Sink { outages: u32::MAX, ..Sink::default() });
    let (ended, sink) = deliver(open(&project).table("t").unwrap(), vec![1], sink).await;
    assert!(matches!(ended, Err(Error::Escalated(_))));
    assert_eq!(sink.writes, 3);
}

#[test]
fn a_handle_async_that_is_dropped_has_stored_nothing() {
    let project = Project::new("");
    let engine = open(&project);
    let (table, payload) = (engine.table("t").unwrap(), noise(1, 60_000));
    let failure = Failure::new(Class::Data, "cast.invalid", "large").payload(&payload);
    let (mut settled, mut dropped) = (0, 0);
    // Rows come faster than the disk takes them, so that some calls have to wait.
    while dropped < 100 && settled < 10_000 {
        let mut attempts = Attempts::new();
        let call = pin!(table.handle_async(&failure, &mut attempts));
        let is_ready = call.poll(&mut Context::from_waker(Waker::noop())).is_ready();
        *(if is_ready { &mut settled } else { &mut dropped }) += 1;
    }
    assert_eq!((dropped, engine.errors().summary(&Filter::new()).unwrap().rows), (100, settled));
}

#[test]
fn a_target_that_panics_gets_the_rows_again() {
    struct PanicsOnce(bool, mpsc::Sender<usize>);
    impl ForwardTarget for PanicsOnce {
        fn send(
            &mut self,
            rows: &[Row],
            _: &[RowId],
        ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            assert!(std::mem::replace(&mut self.0, true), "a bug in the target");
            Ok(self.1.send(rows.len())?)
        }
    }
    let project = Project::new("[store.forward]");
    let (engine, (sent, received)) = (open(&project), mpsc::channel());
    let _recorded = engine.table("t").unwrap().handle(&bad(), &mut Attempts::new()).unwrap();
    let forwarder = engine.forward(PanicsOnce(false, sent)).unwrap();
    assert_eq!(received.recv(), Ok(1));
    forwarder.finish(Duration::from_secs(60)).unwrap();
}
