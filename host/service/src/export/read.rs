//! Reading an export that someone has corrected.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use remand::RowId;
use remand_executors::Correction;
use serde::Deserialize;

use super::write::BOM;

/// Why a file is no corrected export.
#[derive(Debug, thiserror::Error)]
pub enum BadExport {
    /// It was saved in another encoding.
    #[error(r#"it is not UTF-8 (a spreadsheet calls that "CSV UTF-8")"#)]
    NotUtf8,
    /// A line is no row in JSON.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A record is no row in CSV.
    #[error(transparent)]
    Csv(#[from] csv::Error),
    /// This row's payload cannot be decoded.
    #[error("row {0} has bad base64")]
    Base64(RowId),
    /// This row has two corrections.
    #[error("row {0} is there twice")]
    Twice(RowId),
}

#[derive(Deserialize)]
struct Edited {
    id: RowId,
    payload: Option<String>,
    payload_base64: Option<String>,
    edited_payload: Option<String>,
    edited_payload_base64: Option<String>,
    /// In CSV, where a spreadsheet may have respelled it.
    whole: Option<String>,
    truncated: Option<bool>,
    redacted: Option<bool>,
}

impl Edited {
    fn correction(self, is_csv: bool) -> Result<Correction, base64::DecodeError> {
        let bytes = |text: Option<String>, base64: Option<String>| match text {
            Some(text) => Ok(Some(text.into_bytes())),
            None => base64.map(|text| BASE64_STANDARD.decode(text)).transpose(),
        };
        let edited = bytes(self.edited_payload, self.edited_payload_base64)?;
        let is_whole = self.whole.is_none_or(|word| word.trim().eq_ignore_ascii_case("true"))
            && ![self.truncated, self.redacted].contains(&Some(true));
        Ok(match is_csv {
            true => Correction::new(None, edited, is_whole)
                .with_csv_cells(self.payload, self.payload_base64),
            false => Correction::new(bytes(self.payload, self.payload_base64)?, edited, is_whole),
        })
    }
}

/// The payloads of an export in either format, by id.
pub fn read_edited(export: &[u8]) -> Result<HashMap<RowId, Correction>, BadExport> {
    let text = str::from_utf8(export.strip_prefix(BOM).unwrap_or(export));
    let text = text.map_err(|_| BadExport::NotUtf8)?;
    let is_csv = !text.trim_start().starts_with('{');
    let rows: Vec<Edited> = if is_csv {
        let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
        reader.into_deserialize().collect::<Result<_, _>>()?
    } else {
        serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
    };

    let mut corrections = HashMap::new();
    for row in rows {
        let id = row.id;
        let correction = row.correction(is_csv).map_err(|_| BadExport::Base64(id))?;
        if corrections.insert(id, correction).is_some() {
            return Err(BadExport::Twice(id));
        }
    }
    Ok(corrections)
}
