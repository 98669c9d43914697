//! Recorded rows as Kafka Connect writes its dead letters, for the tools that read those.

use remand::{Header, Row};

use super::producer::{Outgoing, Producer};
use crate::connector::kafka::letters::CONNECT;
use crate::delivery::{DeadLetters, Letter, SinkError};

pub(super) struct DeadLetterTopic(pub(super) Producer);

impl DeadLetters for DeadLetterTopic {
    fn send(&mut self, letters: &[Letter<'_>]) -> Result<(), SinkError> {
        let rules = self.0.rules()?;
        let message = |&Letter { row, value }: &Letter<'_>| {
            let remand::Envelope { key, mut headers, .. } =
                row.envelope.clone().unwrap_or_default();
            headers.extend(context(row));
            let own_key = || rules.needs_key.then(|| row.id.to_string().into_bytes());
            let whole =
                Outgoing { key: key.or_else(own_key), value: value.map(<[u8]>::to_vec), headers };
            if rules.refusal(&whole).is_none() {
                return whole;
            }
            // The row has the record, and the letter still tells of it.
            let omitted = header("remand.omitted", "the record is too large for this topic");
            let headers =
                context(row).filter(|it| !it.name.ends_with("stacktrace")).chain([omitted]);
            Outgoing { key: own_key(), value: None, headers: headers.collect() }
        };
        self.0.send(&letters.iter().map(message).collect::<Vec<_>>())
    }
}

fn header(name: impl Into<String>, value: impl ToString) -> Header {
    Header { name: name.into(), value: Some(value.to_string().into_bytes()) }
}

fn context(row: &Row) -> impl Iterator<Item = Header> {
    let Row { code, message, .. } = row;
    let connects = [
        ("topic", row.source.clone().unwrap_or_default()),
        ("partition", row.partition.unwrap_or(0).to_string()),
        ("offset", row.sequence.or(row.line).unwrap_or(0).to_string()),
        ("connector.name", row.table.clone()),
        ("task.id", "0".into()),
        ("stage", if row.stage == "sink" { "TASK_PUT" } else { "VALUE_CONVERTER" }.into()),
        ("class.name", "remand".into()),
        ("exception.class.name", code.clone()),
        ("exception.message", message.clone()),
        ("exception.stacktrace", format!("{code}: {message}\n")),
    ];
    let connects =
        connects.into_iter().map(|(name, value)| header(format!("{CONNECT}{name}"), value));
    connects.chain([header("remand.row", row.id)])
}
