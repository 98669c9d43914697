//! Rows out to a file for people to correct, and their payloads back in.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use clap::{Args, ValueEnum};
use remand::{Row, RowId};
use remand_executors::Correction;
use remand_terminal::defused;
use serde::Deserialize;

use super::{Selection, place};
use crate::cli::Context;
use crate::exit::{Exit, Result};
use crate::output::time;
use crate::policy::Case;

const BOM: &[u8] = b"\xEF\xBB\xBF";
const CSV_HEADER: [&str; 11] = [
    "id",
    "time",
    "table",
    "status",
    "code",
    "columns",
    "where",
    "message",
    "whole",
    "payload",
    "payload_base64",
];

/// Write rows to standard output, to keep, to correct for `replay --edited`, or as a policy's test cases
#[derive(Args)]
#[command(
    after_help = "Example:\n  remand errors export --table orders --status open --format csv > fix-me.csv"
)]
pub(crate) struct Export {
    #[command(flatten)]
    selection: Selection,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The format
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// Write cases for `remand policy test`, each expecting the decision that was made
    #[arg(long, conflicts_with = "format")]
    as_cases: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Every field, as `errors list --json` has it
    Jsonl,
    /// The main fields, safe to open in a spreadsheet
    Csv,
}

impl Export {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        let mut rows =
            context.errors()?.rows(&self.selection.filter()).take(self.limit.unwrap_or(usize::MAX));
        let out = &mut context.out;
        if self.as_cases {
            return rows.try_for_each(|row| out.json(&Case::from_row(&row?)));
        } else if self.format == Format::Jsonl {
            return rows.try_for_each(|row| out.json(&row?));
        }
        // Without the mark, Excel does not take it for UTF-8.
        out.raw().write_all(BOM)?;
        let mut csv =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out.raw());
        csv.write_record(CSV_HEADER).map_err(output_error)?;
        for row in rows {
            csv.write_record(csv_cells(&row?)).map_err(output_error)?;
        }
        Ok(csv.flush()?)
    }
}

fn output_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn csv_cells(row: &Row) -> impl Iterator<Item = String> {
    let for_reading = [
        row.id.to_string(),
        time(row.id.time()),
        row.table.clone(),
        row.status.to_string(),
        row.code.clone(),
        row.columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", "),
        place(row),
        row.message.replace('\0', "\\0"),
    ];
    for_reading.map(|cell| defused(&cell)).into_iter().chain(Correction::csv_cells(row))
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
    fn correction(self, is_csv: bool) -> std::result::Result<Correction, base64::DecodeError> {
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
pub(crate) fn read_edited(path: &Path) -> Result<HashMap<RowId, Correction>> {
    let bytes = std::fs::read(path).map_err(|cause| Exit::failed(path.display(), cause))?;
    let wrong = |problem: String| {
        Exit::Usage(format!(
            "{}: {problem}; expected a corrected `remand errors export`",
            path.display()
        ))
    };
    let text = str::from_utf8(bytes.strip_prefix(BOM).unwrap_or(&bytes))
        .map_err(|_| wrong(r#"it is not UTF-8 (a spreadsheet calls that "CSV UTF-8")"#.into()))?;
    let is_csv = !text.trim_start().starts_with('{');
    let rows: std::result::Result<Vec<Edited>, String> = if !is_csv {
        serde_json::Deserializer::from_str(text)
            .into_iter()
            .map(|row| row.map_err(|it| it.to_string()))
            .collect()
    } else {
        let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let rows = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .from_reader(text.as_bytes())
            .into_deserialize();
        rows.map(|row| row.map_err(|it| it.to_string())).collect()
    };

    let mut corrections = HashMap::new();
    for row in rows.map_err(wrong)? {
        let id = row.id;
        let correction =
            row.correction(is_csv).map_err(|_| wrong(format!("row {id} has bad base64")))?;
        if corrections.insert(id, correction).is_some() {
            return Err(wrong(format!("row {id} is there twice")));
        }
    }
    Ok(corrections)
}
