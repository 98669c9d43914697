//! `remand consume`: a JetStream stream as a source, shared by the table's workers.
//!
//! A message is acknowledged only after its batch has committed. One task fetches the next batch
//! meanwhile, and another tells the broker that every message in our hands is still being worked on.

#[allow(dead_code, reason = "the replay is about to use it")]
mod archive;
mod broker;
mod connection;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use remand::Engine;
use tokio::runtime::Runtime;

#[allow(unused_imports, reason = "the replay is about to use it")]
pub(crate) use self::archive::Archive;
use self::broker::{Broker, Held};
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
    let broker = runtime.block_on(Broker::connect(pipeline, settings, from, batch_size))?;
    let mut source =
        StreamSource { engine, runtime, broker, key, held: None, has_redelivered: false };

    let ended = delivery.drain(&mut source);
    source.runtime.block_on(source.broker.leave(source.held.take()));
    let ended = match ended {
        Err(Error::Engine(remand::Error::Shutdown)) => Ok(()),
        other => other,
    };
    Ok((delivery.counts, ended))
}

struct StreamSource<'a> {
    engine: &'a Engine,
    runtime: Runtime,
    broker: Broker,
    key: String,
    /// The unsettled messages of the batch under way.
    held: Option<Held>,
    /// Whether any message of that batch had been delivered before.
    has_redelivered: bool,
}

impl Source for StreamSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while !self.engine.is_shutting_down() {
            let next = async { tokio::time::timeout(CHECK_SHUTDOWN, self.broker.next()).await };
            if let Ok(next) = self.runtime.block_on(next) {
                let (batch, held, has_redelivered) = next?;
                self.has_redelivered = has_redelivered;
                self.held = Some(held);
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// The broker keeps the position.
    fn checkpoint(&mut self, _: &Batch, _: usize) -> Result<String> {
        Ok(String::new())
    }

    fn committed(&mut self, _: &Batch, part: Range<usize>, _: &mut Counts) -> Result<()> {
        if let Some(held) = &self.held {
            self.runtime.block_on(self.broker.acknowledge(held, part.len()));
        }
        Ok(())
    }
}
