//! What an export that comes back says about a row.

mod cell;

use remand::Row;
use remand_terminal::defused;

use self::cell::Cell;
use crate::delivery::Skip;

const CUT_CELL: &str = "their cell ends where a spreadsheet cuts a long one; correct them in an \
                        export with --format jsonl";
const NOT_WHOLE: &str = "the corrected payload was cut or redacted, or too long for a spreadsheet; \
                         put the whole record in its place, and set `whole` to true (in JSON, \
                         `truncated` and `redacted` to false)";

/// A row's payloads as a person has left them.
#[derive(Debug)]
pub struct Correction {
    payload: Option<Payload>,
    edited_payload: Option<Vec<u8>>,
    is_whole: bool,
    /// Columns and their cells, in place of a payload.
    pub(super) cells: Vec<(String, String)>,
}

#[derive(Debug)]
enum Payload {
    Exact(Vec<u8>),
    InCsv(Cell),
}

impl Correction {
    /// The payload and an earlier correction, changed or not, and whether the export says that this
    /// is all of the record.
    pub fn new(payload: Option<Vec<u8>>, edited_payload: Option<Vec<u8>>, is_whole: bool) -> Self {
        let payload = payload.map(Payload::Exact);
        Correction { payload, edited_payload, is_whole, cells: Vec::new() }
    }

    /// From an export with a cell for each field: the name and the cell of each column.
    pub fn of_cells(cells: Vec<(String, String)>) -> Self {
        Correction { cells, ..Correction::new(None, None, false) }
    }

    /// One field's cell in such an export. Null is an empty one.
    pub fn field_cell(value: Option<&str>) -> String {
        let value = value.unwrap_or_default();
        match Cell::of(value.as_bytes()) {
            Cell::Text(text) => text,
            Cell::Base64(_) => defused(&value.replace('\0', "\\0")),
        }
    }

    /// A row's `whole`, `payload` and `payload_base64` in a CSV export. The payload is what a replay
    /// would send, so that corrections build on each other.
    pub fn csv_cells(row: &Row) -> [String; 3] {
        let cell = Cell::of(stored(row).first().copied().unwrap_or_default());
        let whole = (row.replay_payload().is_some() && cell.fits_a_spreadsheet()).to_string();
        match cell {
            Cell::Text(text) => [whole, text, String::new()],
            Cell::Base64(base64) => [whole, String::new(), base64],
        }
    }

    /// Takes the payload from the cells of [`csv_cells`](Self::csv_cells), as they have come back.
    pub fn with_csv_cells(self, text: Option<String>, base64: Option<String>) -> Self {
        let cell = text.map(Cell::Text).or(base64.map(Cell::Base64));
        Correction { payload: cell.map(Payload::InCsv), ..self }
    }

    /// The record to send and to keep from now on, or `None` if the row has that already.
    pub(super) fn of(self, row: &Row) -> Result<Option<Vec<u8>>, Skip> {
        let (payload, is_whole) = match self.payload {
            None => (None, self.is_whole),
            Some(Payload::Exact(payload)) => (Some(payload), self.is_whole),
            Some(Payload::InCsv(cell)) => {
                (Some(read(&cell, row)?), self.is_whole || is_long_and_uncut(&cell, row))
            }
        };
        let record = match payload {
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
            _ if is_whole => Ok(record),
            _ => Err(NOT_WHOLE.into()),
        }
    }
}

/// The value in a field's cell that has come back, unless it is still the `exported` one.
pub(super) fn changed_cell(cell: &str, exported: Option<&str>) -> Result<Option<String>, Skip> {
    let (old, new) = (exported.unwrap_or_default().as_bytes(), Cell::Text(cell.to_owned()));
    if cell == Correction::field_cell(exported) {
        return Ok(None);
    } else if new.looks_cut_from(&Cell::of(old)) {
        return Err(CUT_CELL.into());
    }
    Ok(new.record(&[old]).filter(|it| it != old).and_then(|it| String::from_utf8(it).ok()))
}

/// What an export of the row can have held, the latest first.
fn stored(row: &Row) -> Vec<&[u8]> {
    [&row.edited_payload, &row.payload].into_iter().filter_map(Option::as_deref).collect()
}

fn read(cell: &Cell, row: &Row) -> Result<Vec<u8>, Skip> {
    let stored = stored(row);
    match cell.record(&stored) {
        Some(record) if stored.contains(&&record[..]) => Ok(record),
        _ if stored.iter().any(|it| cell.looks_cut_from(&Cell::of(it))) => Err(CUT_CELL.into()),
        record => record.ok_or_else(|| "their payload_base64 is not base64".into()),
    }
}

/// Whether `whole` is false only for fear of a spreadsheet, and the cell has been through none.
fn is_long_and_uncut(cell: &Cell, row: &Row) -> bool {
    let exported = row.replay_payload().map(Cell::of);
    exported.is_some_and(|it| !it.fits_a_spreadsheet() && cell.is_about_as_long_as(&it))
}
