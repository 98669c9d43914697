//! A stream's messages by their sequence, for a replay whose row does not hold the whole record.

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
    endpoint: String,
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

impl StreamArchive {
    pub(super) fn connect(section: &Section, settings: &JetStreamSettings) -> Result<Self> {
        let runtime = runtime()?;
        let connection = runtime.block_on(Connection::open(section, settings))?;
        Ok(Self { connection, endpoint: format!("STREAM.MSG.GET.{}", settings.stream), runtime })
    }
}

impl Archive for StreamArchive {
    fn message(&mut self, _: Option<u32>, sequence: u64) -> Result<Option<Archived>> {
        let request = json!({ "seq": sequence });
        match self.runtime.block_on(self.connection.call(&self.endpoint, &request)) {
            Ok(Answer { message }) => BASE64_STANDARD
                .decode(message.data)
                .map(|payload| Some((payload, None)))
                .map_err(|_| Error::environment("NATS", "a stored message is not in base64")),
            Err(why) if why.is(code::NO_MESSAGE) || why.is(code::NO_STREAM) => Ok(None),
            Err(why) => Err(why.into()),
        }
    }
}
