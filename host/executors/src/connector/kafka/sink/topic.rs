//! A topic as a sink. A write only checks and gathers its messages, so it is all or none, and the
//! commit sends them.

use std::io;

use remand_formats::{JsonEncoder, Messages};

use super::checkpoints::Checkpoints;
use super::producer::{Outgoing, Producer};
use crate::connector::kafka::letters::Stamp;
use crate::delivery::{Batch, Begun, Mode, Saved, Sink, SinkError, SinkFailure};
use crate::error::Error;
use crate::section::Section;

pub(super) struct TopicSink {
    producer: Producer,
    checkpoints: Checkpoints,
    mode: Mode,
    values: Values,
    gathered: Vec<Outgoing>,
}

enum Values {
    Rows(JsonEncoder),
    /// As they came, with this table's stamp.
    Retries {
        table: String,
    },
}

impl TopicSink {
    pub(super) fn new(producer: Producer, section: &Section, mode: Mode) -> TopicSink {
        let values = match section.format.messages {
            Messages::Opaque => Values::Retries { table: section.table.clone() },
            _ => Values::Rows(JsonEncoder::new(&section.format.columns)),
        };
        let checkpoints = Checkpoints::new(section, &producer.topic);
        TopicSink { producer, checkpoints, mode, values, gathered: Vec::new() }
    }

    fn message(&self, batch: &Batch, index: usize) -> Outgoing {
        let remand::Envelope { key, mut headers, is_tombstone, .. } =
            batch.envelopes[index].parts().cloned().unwrap_or_default();
        let mut value = Vec::new();
        match &self.values {
            Values::Rows(encoder) => {
                batch.records.rows(&[index]).iter().for_each(|row| encoder.line(row, &mut value));
                value.pop();
                // They name the schema of what was read, and this is plain JSON.
                headers.retain(|header| header.name != "__value_schema_id");
            }
            Values::Retries { table } => {
                value.extend(batch.records.original(index));
                headers.extend(Stamp::of(table, batch, index).map(|stamp| stamp.header()));
            }
        }
        Outgoing { key, value: (!is_tombstone).then_some(value), headers }
    }

    fn broken(&self, cause: io::Error) -> SinkError {
        Error::environment(self.checkpoints.dir.display(), cause).into()
    }
}

impl Sink for TopicSink {
    fn saved(&mut self, key: &str) -> Result<Option<Saved>, SinkError> {
        self.checkpoints.get(key).map_err(|cause| self.broken(cause))
    }

    fn saved_under(&mut self, prefix: &str) -> Result<Vec<(String, Saved)>, SinkError> {
        self.checkpoints.under(prefix).map_err(|cause| self.broken(cause))
    }

    fn begin(&mut self, _: &str) -> Result<Begun, SinkError> {
        self.producer.rules().map(|_| Begun::Open)
    }

    fn write(&mut self, batch: &Batch, records: &[usize]) -> Result<(), SinkError> {
        let (rules, before) = (self.producer.rules()?, self.gathered.len());
        for (row, index) in records.iter().enumerate() {
            let message = self.message(batch, *index);
            if let Some(refusal) = rules.refusal(&message) {
                self.gathered.truncate(before);
                return Err(SinkFailure { row: Some(row), ..refusal }.into());
            }
            self.gathered.push(message);
        }
        Ok(())
    }

    fn commit(&mut self, key: &str, checkpoint: &str) -> Result<(), SinkError> {
        let messages = std::mem::take(&mut self.gathered);
        if self.mode == Mode::Write {
            self.producer.send(&messages)?;
            self.checkpoints.set(key, checkpoint).map_err(|cause| self.broken(cause))?;
        }
        Ok(())
    }

    fn abort(&mut self) {
        self.gathered.clear();
    }
}
