//! Reading an export that someone has corrected.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use remand::RowId;
use remand_executors::Correction;
use remand_terminal::restored;
use serde::Deserialize;

use super::write::{BOM, ID, OURS};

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
    /// It is some other CSV file.
    #[error("it has neither a column `payload` nor one called `{ID}`")]
    NoExport,
    /// This row's payload cannot be decoded.
    #[error("row {0} has bad base64")]
    Base64(RowId),
    /// A row's id is missing or was changed.
    #[error("`{0}` is not a row's id; leave the column {ID} as it was")]
    NoId(String),
    /// This row has two corrections.
    #[error("row {0} is there twice; remove one")]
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
    let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut csv = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
    let of_payloads = |rows: Vec<Edited>, is_csv| {
        let with_id = |row: Edited| (row.id, row.correction(is_csv));
        let decoded =
            |(id, it): (_, Result<_, _>)| Ok((id, it.map_err(|_| BadExport::Base64(id))?));
        rows.into_iter().map(with_id).map(decoded).collect::<Result<Vec<_>, BadExport>>()
    };
    let rows = if text.trim_start().starts_with('{') {
        let rows = serde_json::Deserializer::from_str(text).into_iter();
        of_payloads(rows.collect::<Result<_, _>>()?, false)?
    } else if csv.headers()?.iter().any(|name| name == ID) {
        of_fields(csv)?
    } else if !csv.headers()?.is_empty()
        && !csv.headers()?.iter().any(|name| name.contains("payload"))
    {
        return Err(BadExport::NoExport);
    } else {
        of_payloads(csv.into_deserialize().collect::<Result<_, _>>()?, true)?
    };
    let mut corrections = HashMap::new();
    for (id, correction) in rows {
        if corrections.insert(id, correction).is_some() {
            return Err(BadExport::Twice(id));
        }
    }
    Ok(corrections)
}

fn of_fields(mut csv: csv::Reader<&[u8]>) -> Result<Vec<(RowId, Correction)>, BadExport> {
    let (header, mut rows) = (csv.headers()?.clone(), Vec::new());
    for record in csv.into_records() {
        let record = record?;
        // A spreadsheet saves the rows and columns that were once in use.
        if record.iter().all(str::is_empty) {
            continue;
        }
        let cells = || header.iter().zip(&record).filter(|(name, _)| !name.is_empty());
        let id = cells().find(|(name, _)| *name == ID).map_or("", |(_, id)| id);
        let id = id.trim().parse().map_err(|_| BadExport::NoId(id.to_owned()))?;
        let fields = cells().filter(|(name, _)| !name.starts_with(OURS));
        let fields = fields.map(|(name, cell)| (restored(name), cell.to_owned()));
        rows.push((id, Correction::of_cells(fields.collect())));
    }
    Ok(rows)
}
