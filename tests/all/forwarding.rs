//! Forwarding rows to an embedder's own target.

use std::sync::mpsc;
use std::time::Duration;

use remand::{Attempts, Error, ForwardTarget, Row, RowId, Status};
use remand_tests::{Project, wait_until};

use crate::support::{Embedded, assert_has, bad};

struct Channel(mpsc::Sender<(Vec<Row>, Vec<RowId>)>);

impl ForwardTarget for Channel {
    fn send(
        &mut self,
        rows: &[Row],
        retracted: &[RowId],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.0.send((rows.to_vec(), retracted.to_vec()))?)
    }
}

fn forward_all(it: &Embedded) -> (Vec<Row>, Vec<RowId>) {
    let (sender, deliveries) = mpsc::channel();
    it.engine.forward(Channel(sender)).unwrap().finish(Duration::from_secs(60)).unwrap();
    let (rows, retracted): (Vec<_>, Vec<_>) = deliveries.try_iter().unzip();
    (rows.concat(), retracted.concat())
}

#[test]
fn an_embedders_target_gets_each_row_change_and_retraction_from_a_durable_cursor() {
    let it = Embedded::open(Project::new("[store.forward]"));
    let (kept, mark) = (it.row_of(&bad("kept")), it.engine.sync().unwrap());
    let taken_back = it.row_of(&bad("taken back"));
    assert_eq!(forward_all(&it), (vec![kept.clone(), taken_back.clone()], vec![]));

    let it = Embedded::open(it.close());
    assert_eq!(forward_all(&it), (vec![], vec![]));
    it.engine.errors().resolve([kept.id]).unwrap();
    it.table.rewind(mark, None).unwrap();
    let (rows, retracted) = forward_all(&it);
    assert_eq!((rows.len(), rows[0].status, retracted), (1, Status::Resolved, vec![taken_back.id]));
}

#[test]
fn a_second_forwarder_is_refused_and_a_failing_one_says_why() {
    let it = Embedded::open(Project::new("[store.forward]"));
    let (row, broken) = (it.row_of(&bad("x")), || Channel(mpsc::channel().0));
    let first = it.engine.forward(broken()).unwrap();
    assert_has(it.engine.forward(broken()).unwrap_err(), "has a forwarder already");
    assert_has(first.finish(Duration::from_secs(60)).unwrap_err(), "closed channel");
    assert_eq!(forward_all(&it).0, [row]);
}

#[test]
fn retention_keeps_what_is_not_yet_forwarded() {
    let it = Embedded::open(Project::new(
        "[store]\nmax_size = '5kB'\nwhen_full = 'evict'\nmax_age = '1ms'\nforward = {}",
    ));
    let record = || it.table.handle(&bad("x"), &mut Attempts::new()).and_then(|_| it.engine.sync());
    let stored = (0..1000).find(|_| matches!(record(), Err(Error::StoreFull { .. }))).unwrap();
    let it = Embedded::open(it.close());
    assert_eq!(forward_all(&it).0.len(), stored);
    wait_until("there is room again", || it.table.handle(&bad("x"), &mut Attempts::new()).is_ok());
}
