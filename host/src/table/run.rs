//! The whole retry loop, for tokio executors.

use remand_abi::Class;

use super::handle::Table;
use crate::error::Result;
use crate::{Attempts, BatchSearch, Failure, Outcome};

/// What [`Table::run_batch`] made of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchReport {
    /// How many records were written.
    pub written: usize,
    /// The indexes of the others, in order. They were dropped or recorded.
    pub left_out: Vec<usize>,
}

impl Table {
    /// Runs `attempt` until it succeeds or the policy settles its failure, which `describe` words.
    /// `None` means that the record was dropped or recorded.
    ///
    /// It never blocks the runtime on the disk. If the future is dropped, the record is not settled,
    /// so do not commit it, and its attempts are forgotten. An escalation's row may be stored by then.
    ///
    /// To race it with a barrier, or to lend it a `&mut` sink, use a [`batch`](Self::batch) of one.
    ///
    /// ```
    /// # use remand::{Class, Config, Engine, Failure};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
    /// # config.store.path = scratch.path().join("errors");
    /// let orders = Engine::open(config)?.table("orders")?;
    /// for (record, expected) in [("12", Some(12)), ("twelve", None)] {
    ///     let parse = || async { record.parse::<u32>() };
    ///     let describe = |error| Failure::from_error(Class::Data, "cast.invalid", &error).payload(record);
    ///     assert_eq!(orders.run(parse, describe).await?, expected);
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Escalated`](crate::Error::Escalated), [`Error::Shutdown`](crate::Error::Shutdown), or
    /// a failure of the store. The record is not to be committed after any of them.
    pub async fn run<'a, T, E, Fut>(
        &self,
        mut attempt: impl FnMut() -> Fut,
        mut describe: impl FnMut(E) -> Failure<'a>,
    ) -> Result<Option<T>>
    where
        Fut: Future<Output = std::result::Result<T, E>>,
    {
        let mut attempts = Attempts::new();
        loop {
            let failure = match attempt().await {
                Ok(value) => return Ok(Some(value)),
                Err(error) => describe(error),
            };
            if !self.should_retry(&failure, &mut attempts).await? {
                return Ok(None);
            }
        }
    }

    /// Writes a batch that succeeds or fails as a whole, so that one bad record costs one record.
    /// The others are written in their order.
    ///
    /// `describe` is given the record when a write held only one. A `data` failure of several records
    /// splits them; any other goes to the policy as it is.
    ///
    /// If the future is dropped, nothing says which records were written. [`batch`](Self::batch)
    /// keeps that, and lets the sink name the bad record.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). Some of the batch may have been written by then.
    pub async fn run_batch<'a, R, E, Fut>(
        &self,
        batch: &'a [R],
        mut write: impl FnMut(&'a [R]) -> Fut,
        mut describe: impl FnMut(E, Option<&'a R>) -> Failure<'a>,
    ) -> Result<BatchReport>
    where
        Fut: Future<Output = std::result::Result<(), E>>,
    {
        let (mut search, mut attempts, mut left_out) =
            (BatchSearch::new(batch.len()), Attempts::new(), Vec::new());
        while let Some(range) = search.next_write() {
            let records = &batch[range.clone()];
            let alone = if let [record] = records { Some(record) } else { None };
            let Some(mut failure) = write(records).await.err().map(|error| describe(error, alone))
            else {
                search.succeeded();
                attempts = Attempts::new();
                continue;
            };
            if alone.is_none() {
                if failure.class == Class::Data {
                    search.failed(None);
                    continue;
                }
                // It is no single record's, so no policy may drop or record it as one.
                failure.payload = None;
            }
            if !self.should_retry(&failure, &mut attempts).await? {
                search.skip(range.start);
                left_out.push(range.start);
                attempts = Attempts::new();
            }
        }
        Ok(BatchReport { written: batch.len() - left_out.len(), left_out })
    }

    async fn should_retry(&self, failure: &Failure<'_>, attempts: &mut Attempts) -> Result<bool> {
        match self.handle_async(failure, attempts).await? {
            Outcome::Dropped | Outcome::Recorded(_) => Ok(false),
            Outcome::Retry(retry) => self.back_off_async(&retry).await.map(|()| true),
            Outcome::Escalated(escalation) => Err(escalation.into()),
        }
    }
}
