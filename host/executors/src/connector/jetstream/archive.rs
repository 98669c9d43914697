//! A stream's messages by their sequence, for a replay whose row lacks its record, and for `init`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Runtime;

use super::connection::{Connection, code, runtime};
use super::settings::JetStreamSettings;
use crate::delivery::{Archive, Archived};
use crate::error::{Error, Result};
use crate::section::Section;

/// Reads a stream without a consumer.
pub(super) struct StreamArchive {
    connection: Connection,
    stream: String,
    runtime: Runtime,
}

#[derive(Deserialize)]
struct Answer {
    message: Stored,
}

#[derive(Deserialize)]
struct Stored {
    /// In base64, and absent from an empty message.
    #[serde(default)]
    data: String,
}

#[derive(Deserialize)]
struct Info {
    state: State,
}

#[derive(Deserialize)]
struct State {
    first_seq: u64,
    last_seq: u64,
}

impl StreamArchive {
    pub(super) fn connect(section: &Section, settings: &JetStreamSettings) -> Result<Self> {
        let runtime = runtime()?;
        let connection = runtime.block_on(Connection::open(section, settings))?;
        Ok(Self { connection, stream: settings.stream.clone(), runtime })
    }
}

impl Archive for StreamArchive {
    fn message(&mut self, _: Option<u32>, sequence: u64) -> Result<Option<Archived>> {
        let (endpoint, request) =
            (format!("STREAM.MSG.GET.{}", self.stream), json!({ "seq": sequence }));
        match self.runtime.block_on(self.connection.call(&endpoint, &request)) {
            Ok(Answer { message }) => BASE64_STANDARD
                .decode(message.data)
                .map(|payload| Some((payload, None)))
                .map_err(|_| Error::environment("NATS", "a stored message is not in base64")),
            Err(why) if why.is(code::NO_MESSAGE) || why.is(code::NO_STREAM) => Ok(None),
            Err(why) => Err(why.into()),
        }
    }

    fn newest(&mut self, count: u64) -> Result<Vec<Vec<u8>>> {
        let (endpoint, request) = (format!("STREAM.INFO.{}", self.stream), json!({}));
        let Info { state } = self.runtime.block_on(self.connection.call(&endpoint, &request))?;
        let sequences = (state.first_seq.max(1)..=state.last_seq).rev().take(count as usize);
        let found = sequences.filter_map(|sequence| self.message(None, sequence).transpose());
        found.map(|message| Ok(message?.0)).collect()
    }
}
