//! Files, pipes and streams as samples.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use remand::Config;
use remand_formats::{Inferred, Input, Sampler};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::request::{Broker, NewTable, Stream};
use crate::connector::file::InputFile;
use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::pipeline::Pipeline;

const MESSAGES: u64 = 2000;
/// A pipe cannot be read twice, so this much of it is kept.
const PIPED_BYTES: usize = 64 << 20;
/// Room for a title and a header.
const LINES_ABOVE: u64 = 100;

pub(super) fn infer(table: &NewTable) -> Result<Inferred> {
    let (mut sampler, limit, mut last) =
        (Sampler::default(), table.limit.unwrap_or(u64::MAX), String::new());
    for path in &table.files {
        InputFile::check(path, None)?;
        let file = InputFile::unplaced(path)?;
        let added = match file.size {
            Some(_) => sampler.add(&file.name, |settings| file.text(settings), limit),
            None => {
                let start =
                    start_of_pipe(path, limit).map_err(|it| Error::unreadable(&file.name, it))?;
                add_text(&mut sampler, &file.name, start, limit)
            }
        };
        added.map_err(|cause| Error::of_input(&file.name, cause))?;
        last = file.name;
    }
    if let Some(stream) = &table.stream {
        let lines = newest_messages(&table.name, stream, table.limit.unwrap_or(MESSAGES))?;
        add_text(&mut sampler, ".jsonl", lines, limit)
            .map_err(|it| Error::of_input(&stream.name, it))?;
        last.clone_from(&stream.name);
    }
    sampler.finish().map_err(|cause| Error::of_input(&last, cause))
}

fn add_text(
    sampler: &mut Sampler,
    name: &str,
    text: Vec<u8>,
    limit: u64,
) -> Result<(), remand_formats::Error> {
    let text = Arc::<[u8]>::from(text);
    sampler.add(
        name,
        |settings| Input::open(Box::new(Cursor::new(Arc::clone(&text))), false, settings),
        limit,
    )
}

fn start_of_pipe(path: &Path, records: u64) -> io::Result<Vec<u8>> {
    let pipe: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut pipe, mut text) = (BufReader::new(pipe.take(2 * PIPED_BYTES as u64)), Vec::new());
    for _ in 0..records.saturating_add(LINES_ABOVE) {
        if text.len() >= PIPED_BYTES || pipe.read_until(b'\n', &mut text)? == 0 {
            break;
        }
    }
    Ok(text)
}

/// The `source` of its section.
pub(super) fn source_keys(Stream { broker, name, url_env }: &Stream) -> [(&'static str, &str); 3] {
    let (kind, key) =
        if *broker == Broker::Kafka { ("kafka", "topic") } else { ("jetstream", "stream") };
    [("type", kind), ("url_env", url_env), (key, name)]
}

/// As JSON Lines. No consumer or group is made for this.
fn newest_messages(table: &str, stream: &Stream, count: u64) -> Result<Vec<u8>> {
    let wrong = |problem: String| Error::Mismatch(format!("`{}`: {problem}", stream.name));
    let keys = json!({
        "columns": [{ "name": "any", "type": "text" }],
        "sink": { "type": "jsonl", "path": "" },
        "source": Value::from_iter(source_keys(stream)),
    });
    let format = serde_json::from_value(keys.clone()).map_err(|it| wrong(it.to_string()))?;
    let ends = serde_json::from_value(keys).map_err(|it| wrong(it.to_string()))?;
    let pipeline = Pipeline::new(&Config::default(), table, format, ends, Feed::default());
    let Pipeline { section, stream: source, .. } =
        pipeline.map_err(|(_, problem)| wrong(problem))?;
    let messages = source.map_or(Ok(Vec::new()), |it| it.archive(&section)?.newest(count))?;

    let objects = messages.iter().filter_map(|message| object(message, stream.broker));
    let lines: String = objects.map(|object| object.replace(['\n', '\r'], " ") + "\n").collect();
    match (lines.is_empty(), messages.is_empty()) {
        (_, true) => {
            Err(wrong("it has no messages; send some, or name a file of them with --from".into()))
        }
        (true, _) => Err(wrong(
            "its newest messages are no JSON objects; for Avro, declare the columns yourself"
                .into(),
        )),
        _ => Ok(lines.into_bytes()),
    }
}

/// Without Kafka Connect's wrapper.
fn object(message: &[u8], broker: Broker) -> Option<&str> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(message).ok()?;
    match broker == Broker::Kafka && members.keys().eq(["payload", "schema"]) {
        true => Some(members["payload"].get()),
        false => str::from_utf8(message).ok(),
    }
}
