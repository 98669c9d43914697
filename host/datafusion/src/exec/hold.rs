//! Holding a batch's good rows back until its error rows are durable.
//!
//! An fsync takes as long as many batches do. So the next batches are sieved meanwhile, and share
//! the fsync after it.

use std::collections::VecDeque;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures_util::{Stream, StreamExt, stream};
use remand::{Engine, Mark};

use super::sieve::{Sieve, Sieved};
use crate::external;

/// A partition that holds this much reads no further.
const MAX_HELD_BYTES: usize = 8 << 20;

/// The batches of `input`, sieved and in order. An error comes after the batches before it.
pub(super) fn held_until_durable(
    input: SendableRecordBatchStream,
    sieve: Sieve,
) -> impl Stream<Item = Result<RecordBatch>> + Send {
    let hold = Hold { input: Some(input), sieve, held: VecDeque::new(), held_bytes: 0 };
    stream::unfold(hold, |mut hold| async move { Some((hold.next().await?, hold)) }).fuse()
}

struct Hold {
    /// `None` after its end, or an error.
    input: Option<SendableRecordBatchStream>,
    sieve: Sieve,
    held: VecDeque<(Sieved, usize)>,
    held_bytes: usize,
}

impl Hold {
    async fn next(&mut self) -> Option<Result<RecordBatch>> {
        while let Some(batch) = self.next_unless_one_is_due().await {
            let sieved = match batch {
                Ok(batch) => self.sieve.pass(batch).await,
                Err(error) => Sieved { rows: Err(error), error_rows: None },
            };
            if sieved.rows.is_err() {
                self.input = None;
            } else if sieved.error_rows.is_none() && self.held.is_empty() {
                return Some(sieved.rows);
            }
            let bytes = sieved.rows.as_ref().map_or(0, RecordBatch::get_array_memory_size);
            self.held_bytes += bytes;
            self.held.push_back((sieved, bytes));
        }
        let (Sieved { rows, error_rows }, bytes) = self.held.pop_front()?;
        self.held_bytes -= bytes;
        let synced = durable(&self.sieve.job.engine, error_rows).await;
        Some(rows.and_then(|rows| synced.map(|()| rows)))
    }

    /// The input's next batch, or `None` if it is the turn of the oldest that is held.
    async fn next_unless_one_is_due(&mut self) -> Option<Result<RecordBatch>> {
        let (input, job) = (self.input.as_mut()?, &self.sieve.job);
        let batch = match self.held.front() {
            None => input.next().await,
            Some(_) if !job.reads_ahead || self.held_bytes >= MAX_HELD_BYTES => return None,
            Some((oldest, _)) => tokio::select! {
                biased;
                _a_failure_shows_again = durable(&job.engine, oldest.error_rows) => return None,
                batch = input.next() => batch,
            },
        };
        if batch.is_none() {
            self.input = None;
        }
        batch
    }
}

async fn durable(engine: &Engine, error_rows: Option<Mark>) -> Result<()> {
    let Some(mark) = error_rows else { return Ok(()) };
    engine.sync_to(mark).await.map_err(external)
}
