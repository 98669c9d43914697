//! A JetStream stream as a source, shared by the table's workers.
//!
//! A message is acknowledged only after its batch has committed. Three tasks run beside the loop:
//! `fetcher` fills the next batch, and in `hand` one acknowledges what has committed while another
//! tells the broker that the rest is still being worked on. Only the first two can fail, and the loop
//! then sees the end of its source.

mod archive;
mod broker;
mod connection;
mod consumer;
mod earlier;
mod fetcher;
mod gaps;
mod hand;
mod inbox;
mod pace;
mod settings;
mod terms;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use remand::Engine;
use tokio::runtime::Runtime;

use self::archive::StreamArchive;
use self::broker::Broker;
use self::earlier::EarlierRows;
use self::fetcher::Fetched;
pub(crate) use self::settings::JetStreamSettings;
use crate::delivery::{
    Archive, Counts, Job, Next, Part, Progress, Provenance, Source, StreamSettings,
};
use crate::error::Result;
use crate::section::Section;

const CHECK_SHUTDOWN: Duration = Duration::from_millis(50);
const ASK_PATIENCE: Duration = Duration::from_secs(2);

impl StreamSettings for JetStreamSettings {
    fn name(&self) -> &str {
        &self.stream
    }

    fn open(
        &self,
        &mut Job { section, engine, .. }: &mut Job<'_>,
        from: Provenance,
    ) -> Result<Option<Box<dyn Source>>> {
        let runtime = connection::runtime()?;
        let mut connecting = pin!(Broker::connect(section, self, Arc::new(from)));
        let broker = loop {
            match briefly(&runtime, &mut connecting) {
                Some(broker) => break broker?,
                None if engine.is_shutting_down() => return Ok(None),
                None => {}
            }
        };
        let (engine, table, earlier) = (engine.clone(), section.table.clone(), Default::default());
        let key = format!("consume {table} {}", section.config.store.writer);
        Ok(Some(Box::new(StreamSource { engine, broker, runtime, key, table, earlier })))
    }

    fn archive(&self, section: &Section) -> Result<Box<dyn Archive>> {
        Ok(Box::new(StreamArchive::connect(section, self)?))
    }
}

/// Waits for `future` until it is time to look for a shutdown.
fn briefly<T>(runtime: &Runtime, future: impl Future<Output = T>) -> Option<T> {
    runtime.block_on(async { tokio::time::timeout(CHECK_SHUTDOWN, future).await.ok() })
}

struct StreamSource {
    engine: Engine,
    broker: Broker,
    runtime: Runtime,
    key: String,
    table: String,
    /// Of the batch under way.
    earlier: EarlierRows,
}

impl Source for StreamSource {
    fn next_batch(&mut self, _: &mut Job<'_>) -> Result<Next> {
        if self.engine.is_shutting_down() {
            return Ok(Next::End);
        }
        let Some(next) = briefly(&self.runtime, self.broker.next()) else { return Ok(Next::Idle) };
        let Some(Fetched { mut batch, oldest_redelivered }) = next else { return Ok(Next::End) };
        let find = |since| EarlierRows::find(&self.engine.errors(), &self.table, &mut batch, since);
        self.earlier = oldest_redelivered.map(find).transpose()?.unwrap_or_default();
        batch.is_late = oldest_redelivered.is_some();
        Ok(Next::Batch(batch.into()))
    }

    fn has_caught_up(&mut self, _: Duration) -> bool {
        let asking = async { tokio::time::timeout(ASK_PATIENCE, self.broker.is_drained()).await };
        self.runtime.block_on(asking) == Ok(true)
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.runtime.block_on(self.broker.leave())
    }
}

impl Progress for StreamSource {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    /// The broker keeps the position.
    fn checkpoint(&mut self, _: &Part<'_>) -> Result<String> {
        Ok(String::new())
    }

    fn committed(&mut self, part: &Part<'_>, _: &mut Counts) -> Result<()> {
        self.earlier.settle(&self.engine.errors(), part)?;
        self.broker.acknowledge(part.records.len());
        Ok(())
    }
}
