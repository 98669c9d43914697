//! A record as the cell of a CSV export, which a spreadsheet must not run and may cut.
//!
//! Nothing in the file says whether an apostrophe inside a cell is the record's or ours, and older
//! exports have only the record's. So a record gets ours only if it has none of that kind, and its
//! row tells which it is when the cell comes back.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use remand_terminal::{defused, restored};

/// The UTF-16 units that a cell holds in Excel, Google Sheets and older LibreOffice.
const CAPACITIES: [usize; 3] = [32_767, 50_000, 65_535];
/// How far an edit is taken to move the length of a cell.
const EDIT: usize = 1024;

#[derive(Debug, PartialEq)]
pub(super) enum Cell {
    Text(String),
    Base64(String),
}

impl Cell {
    pub(super) fn of(record: &[u8]) -> Cell {
        let text = str::from_utf8(record).ok().filter(|text| !text.contains('\0'));
        let cell = text.and_then(|text| {
            let marked = with_lead(text);
            let cell = defused(&marked);
            (cell == marked || restored(text) == text).then_some(cell)
        });
        cell.map_or_else(|| Cell::Base64(with_lead(&BASE64_STANDARD.encode(record))), Cell::Text)
    }

    /// The record in a cell that has come back. `stored` is what its row holds, the latest first.
    pub(super) fn record(&self, stored: &[&[u8]]) -> Option<Vec<u8>> {
        if let Some(unchanged) = stored.iter().find(|record| Cell::of(record) == *self) {
            return Some(unchanged.to_vec());
        }
        let texts = || stored.iter().map(|record| String::from_utf8_lossy(record));
        let has_ours = || {
            texts().next().is_some_and(|latest| restored(&latest) == latest)
                && texts().map(|text| with_lead(&text)).any(|text| defused(&text) != text)
        };
        match self {
            Cell::Base64(cell) => BASE64_STANDARD.decode(without_lead(cell)).ok(),
            Cell::Text(cell) if has_ours() => Some(without_lead(&restored(cell)).into()),
            Cell::Text(cell) => Some(without_lead(cell).into()),
        }
    }

    pub(super) fn fits_a_spreadsheet(&self) -> bool {
        self.len() <= CAPACITIES[0]
    }

    /// Whether it ends about where a spreadsheet would have cut `exported`.
    pub(super) fn looks_cut_from(&self, exported: &Cell) -> bool {
        let (len, whole) = (self.len(), exported.len());
        let ends_near = |capacity| len.abs_diff(capacity) < len.abs_diff(whole).min(EDIT);
        CAPACITIES.into_iter().any(|capacity| capacity < whole && ends_near(capacity))
    }

    pub(super) fn is_about_as_long_as(&self, exported: &Cell) -> bool {
        self.len() + EDIT >= exported.len()
    }

    fn len(&self) -> usize {
        let (Cell::Text(cell) | Cell::Base64(cell)) = self;
        cell.encode_utf16().count()
    }
}

/// A cell that starts with an apostrophe gets another, so that [`without_lead`] can always undo this.
fn with_lead(cell: &str) -> String {
    if needs_lead(cell) { format!("'{cell}") } else { cell.to_owned() }
}

fn without_lead(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_lead(rest)).unwrap_or(cell)
}

fn needs_lead(cell: &str) -> bool {
    cell.starts_with(['\'', '\t', '\r', '\n'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
