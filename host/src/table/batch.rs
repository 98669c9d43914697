//! A batch on its way into a sink, for an executor that keeps the loop in its own hands.

use std::ops::Range;

use remand_abi::Class;

use super::handle::Table;
use crate::error::Result;
use crate::{Attempts, BatchSearch, Outcome};

/// Gets a batch's good records written, in order, and its bad ones settled. Unlike
/// [`Table::run_batch`], it holds the progress itself and leaves the writes to you. So your sink can
/// be borrowed mutably, the task can be spawned, and a barrier can be raced against a backoff.
///
/// A write that fails must leave nothing behind, and a write that has begun must be reported.
///
/// ```
/// # use remand::{Class, Config, Engine, Failure};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
/// # config.store.path = scratch.path().join("errors");
/// /// Fails with the place of the first bad record.
/// async fn write(sink: &mut Vec<u32>, records: &[&str]) -> Result<(), usize> {
///     let parsed = records.iter().enumerate().map(|(at, record)| record.parse().or(Err(at)));
///     sink.extend(parsed.collect::<Result<Vec<u32>, _>>()?);
///     Ok(())
/// }
///
/// let orders = Engine::open(config)?.table("orders")?;
/// let (records, mut sink) = (["1", "two", "3"], Vec::new());
/// let (mut operator, mut run) = (orders.operator("sink-1")?, orders.batch(records.len()));
/// while let Some(range) = run.next_write().await? {
///     match write(&mut sink, &records[range]).await {
///         Ok(()) => run.succeeded(),
///         Err(at) => run.failed(Class::Data, Some(at), |index, attempts| {
///             let failure = Failure::new(Class::Data, "sink.invalid", "not a number");
///             let failure = index.into_iter().fold(failure, |it, index| it.payload(records[index]));
///             operator.handle(&failure, attempts)
///         })?,
///     }
/// }
/// assert_eq!((&sink[..], run.left_out()), (&[1, 3][..], &[1][..]));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct BatchRun {
    table: Table,
    search: BatchSearch,
    attempts: Attempts,
    left_out: Vec<usize>,
}

impl Table {
    /// Starts on a batch of `len` records.
    pub fn batch(&self, len: usize) -> BatchRun {
        let (search, attempts) = (BatchSearch::new(len), Attempts::new());
        BatchRun { table: self.clone(), search, attempts, left_out: Vec::new() }
    }
}

impl BatchRun {
    /// The records to write next, or `None` when each is written or left out. It first waits out a
    /// retry's delay, and a disk that is behind. It is safe to drop: the delay keeps its end.
    ///
    /// # Errors
    ///
    /// [`Error::Shutdown`](crate::Error::Shutdown), in a backoff.
    pub async fn next_write(&self) -> Result<Option<Range<usize>>> {
        self.table.until_due(&self.attempts).await?;
        self.table.0.services.room().await;
        Ok(self.search.next_write())
    }

    /// Reports that the write succeeded.
    pub fn succeeded(&mut self) {
        self.search.succeeded();
        self.attempts = Attempts::new();
    }

    /// Reports that the write failed. If the sink has said which record was bad, give its place in
    /// that write as `named`, and spare the search.
    ///
    /// When the failure is one for the policy, `settle` is called to hand it over. It gets the index
    /// of the record at fault, or `None` for a failure of several, which should have no payload.
    ///
    /// # Errors
    ///
    /// That of `settle`, or [`Error::Escalated`](crate::Error::Escalated).
    pub fn failed(
        &mut self,
        class: Class,
        named: Option<usize>,
        settle: impl FnOnce(Option<usize>, &mut Attempts) -> Result<Outcome>,
    ) -> Result<()> {
        let Some(mut blamed) = self.search.next_write() else { return Ok(()) };
        if class == Class::Data {
            let named = named.and_then(|place| blamed.start.checked_add(place));
            let Some(found) = self.search.failed(named) else { return Ok(()) };
            blamed = found..found + 1;
        }
        match settle((blamed.len() == 1).then_some(blamed.start), &mut self.attempts)? {
            Outcome::Retry(_) => {}
            Outcome::Escalated(escalation) => return Err(escalation.into()),
            Outcome::Dropped | Outcome::Recorded(_) => {
                blamed.clone().for_each(|index| self.search.skip(index));
                self.left_out.extend(blamed);
                self.attempts = Attempts::new();
            }
        }
        Ok(())
    }

    /// The indexes of the records that were dropped or recorded so far, in order.
    pub fn left_out(&self) -> &[usize] {
        &self.left_out
    }
}
