//! The bytes in which an embedder keeps our values: a kind, a version, postcard, and a CRC-32.
//!
//! Every later release reads them, so a change to what a kind holds needs a new version.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const VERSION: u8 = 1;

#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(crate) enum Kind {
    Attempts = b'A',
    Checkpoint = b'C',
    Row = b'R',
}

impl Kind {
    pub(crate) fn save(self, value: &impl Serialize) -> Vec<u8> {
        let bytes = postcard::to_extend(value, vec![self as u8, VERSION]);
        let mut bytes = bytes.expect("our types have known lengths, and a Vec takes any write");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub(crate) fn restore<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T> {
        let checked = bytes.split_last_chunk();
        let whole = checked.filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        match whole.map(|(body, _)| body) {
            Some([kind, VERSION, value @ ..]) if *kind == self as u8 => {
                postcard::from_bytes(value).map_err(|_| self.damaged())
            }
            Some([kind, newer, ..]) if *kind == self as u8 => Err(Error::mismatch(format!(
                "this `{self:?}` was saved in version {newer}, and this release reads version \
                 {VERSION}; upgrade Remand"
            ))),
            _ => Err(self.damaged()),
        }
    }

    pub(crate) fn damaged(self) -> Error {
        Error::mismatch(format!(
            "these bytes are cut, damaged or something else; give exactly what `{self:?}::to_bytes` \
             returned"
        ))
    }
}
