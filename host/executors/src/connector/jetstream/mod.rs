//! `remand consume`: a JetStream stream as a source, shared by the table's workers.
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
mod terms;

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use remand::Engine;
use tokio::runtime::Runtime;

pub(crate) use self::archive::Archive;
use self::broker::Broker;
use self::earlier::EarlierRows;
use self::fetcher::Fetched;
use crate::batch::{Batch, Provenance};
use crate::deliver::{Counts, Part, Source};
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
    let mut source = StreamSource {
        engine,
        runtime: &runtime,
        broker,
        key,
        table: &pipeline.table,
        earlier: EarlierRows::default(),
    };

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
    table: &'a str,
    /// Of the batch under way.
    earlier: EarlierRows,
}

impl Source for StreamSource<'_> {
    fn checkpoint_key(&self) -> &str {
        &self.key
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while !self.engine.is_shutting_down() {
            match briefly(self.runtime, self.broker.next()) {
                Some(Some(Fetched { mut batch, oldest_redelivered })) => {
                    let rows = (&self.engine.errors(), self.table);
                    let earlier =
                        oldest_redelivered.map(|it| EarlierRows::find(rows, &mut batch, it));
                    self.earlier = earlier.transpose()?.unwrap_or_default();
                    return Ok(Some(batch));
                }
                Some(None) => break,
                None => {}
            }
        }
        Ok(None)
    }

    /// The broker keeps the position.
    fn checkpoint(&mut self, _: &Part<'_>) -> Result<String> {
        Ok(String::new())
    }

    fn committed(&mut self, batch: &Batch, part: Range<usize>, _: &mut Counts) -> Result<()> {
        self.earlier.settle(&self.engine.errors(), batch, part.clone())?;
        self.broker.acknowledge(part.len());
        Ok(())
    }
}
