//! What an export that comes back says about a row.

use remand::Row;

use super::records::Skip;

/// A row's payloads as a person has left them.
#[derive(Debug)]
pub struct Correction {
    /// The payload, changed or not.
    pub payload: Option<Vec<u8>>,
    /// An earlier correction, changed or not.
    pub edited_payload: Option<Vec<u8>>,
    /// Whether the export says that this is all of the record.
    pub is_whole: bool,
}

impl Correction {
    /// The record to send and to keep from now on, or `None` if the row has that already.
    pub(super) fn of(self, row: &Row) -> Result<Option<Vec<u8>>, Skip> {
        let record = match self.payload {
            changed @ Some(_) if changed != row.payload => changed,
            original => self.edited_payload.or(original),
        };
        let has_payload = row.payload.as_ref().is_some_and(|payload| !payload.is_empty());
        match record {
            None if has_payload => Err("their payload is empty in the corrected file".into()),
            _ if record.is_none() || record == row.edited_payload => Ok(None),
            // The original takes an earlier correction back, if it is whole.
            _ if record == row.payload => {
                Ok(record.filter(|_| row.edited_payload.is_some() && row.whole_payload().is_some()))
            }
            _ if self.is_whole => Ok(record),
            _ => Err(
                "the corrected payload was cut or redacted; put the whole record in its place, \
                      and set `whole` to true (in JSON, `truncated` and `redacted` to false)"
                    .into(),
            ),
        }
    }
}
