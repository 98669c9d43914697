//! `remand consume`: a JetStream stream as a source, shared by the table's workers.
//!
//! A message is acknowledged only after its batch has committed. Three tasks run beside the loop:
//! `fetcher` fills the next batch, and in `hand` one acknowledges what has committed while another
//! tells the broker that the rest is still being worked on. Only the first two can fail, and the loop
//! then sees the end of its source.

#[allow(dead_code, reason = "the replay is about to use it")]
mod archive;
mod broker;
mod connection;
mod consumer;
mod fetcher;
mod gaps;
mod hand;
mod inbox;
mod pace;
mod terms;

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use remand::Engine;
use tokio::runtime::Runtime;

#[allow(unused_imports, reason = "the replay is about to use it")]
pub(crate) use self::archive::Archive;
use self::broker::Broker;
use self::fetcher::Fetched;
use crate::batch::{Batch, Provenance};
use crate::deliver::{Counts, Source};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::read::Layout;
use crate::settings::{Format, SourceSettings};
use crate::sink::Mode;

const BATCH_SIZE: usize = 2000;
const CHECK_SHUTDOWN: Duration = Duration::from_millis(50);

/// Consumes the table's stream until the engine shuts down or something stops the worker. Returns
/// what was settled, and why it ended; a shutdown is no error.
pub fn consume(engine: &Engine, pipeline: &Pipeline, job: &str) -> Result<(Counts, Result<()>)> {
    let Some(SourceSettings::Jetstream(settings)) = &pipeline.settings.source else {
        let problem =
            "is not set; expected { type = \"jetstream\", url_env = \"NATS_URL\", stream = \"…\" }";
        return Err(pipeline.config.error(&pipeline.key("source"), problem).into());
    };
    let mut delivery = pipeline.delivery(engine, Mode::Write, job, "consume")?;
    let key = format!("consume {} {}", pipeline.table, pipeline.config.store.writer);
    let decoder = pipeline
        .decoder(Layout::declared(&pipeline.settings, Format::Jsonl))
        .map_err(Error::Mismatch)?;
    let from = Arc::new(Provenance {
        decoder,
        source: settings.stream.clone(),
        is_stream: true,
        reading: None,
    });

    let runtime = connection::runtime()?;
    let batch_size = pipeline.settings.batch_size.unwrap_or(BATCH_SIZE);
    let mut connecting = pin!(Broker::connect(pipeline, settings, from, batch_size));
    let broker = loop {
        match briefly(&runtime, &mut connecting) {
            Some(broker) => break broker?,
            None if engine.is_shutting_down() => return Ok((delivery.counts, Ok(()))),
            None => {}
        }
    };
    let mut source =
        StreamSource { engine, runtime: &runtime, broker, key, has_redelivered: false };

    let ended = match delivery.drain(&mut source) {
        Err(Error::Engine(remand::Error::Shutdown)) => Ok(()),
        other => other,
    };
    let left = runtime.block_on(source.broker.leave());
    Ok((delivery.counts, ended.and(left)))
}

/// Waits for `future` until it is time to look for a shutdown.
fn briefly<T>(runtime: &Runtime, future: impl Future<Output = T>) -> Option<T> {
    runtime.block_on(async { tokio::time::timeout(CHECK_SHUTDOWN, future).await.ok() })
}

struct StreamSource<'a> {
    engine: &'a Engine,
    runtime: &'a Runtime,
    broker: Broker,
    key: String,
    /// Whether any message of the batch under way had been delivered before.
    has_redelivered: bool,
}

impl Source for StreamSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while !self.engine.is_shutting_down() {
            match briefly(self.runtime, self.broker.next()) {
                Some(Some(Fetched { batch, has_redelivered })) => {
                    self.has_redelivered = has_redelivered;
                    return Ok(Some(batch));
                }
                Some(None) => break,
                None => {}
            }
        }
        Ok(None)
    }

    /// The broker keeps the position.
    fn checkpoint(&mut self, _: &Batch, _: usize) -> Result<String> {
        Ok(String::new())
    }

    fn committed(&mut self, _: &Batch, part: Range<usize>, _: &mut Counts) -> Result<()> {
        self.broker.acknowledge(part.len());
        Ok(())
    }
}
