//! A text's first rows, by which its layout is told.

use super::split::{Dialect, Split};

/// In order of preference.
pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const SAMPLE_ROWS: usize = 100;

/// A row of the sample, with the number of lines up to its end.
pub(crate) struct SampleRow {
    pub(crate) fields: Vec<String>,
    pub(crate) lines_before: u64,
    pub(super) lines_through: u64,
}

/// The first sound rows that are not blank.
pub(crate) fn sample_rows(sample: &[u8], at_end: bool, dialect: Dialect) -> Vec<SampleRow> {
    let (mut rest, mut lines, mut fields, mut rows) = (sample, 0, Vec::new(), Vec::new());
    while !rest.is_empty() && rows.len() < SAMPLE_ROWS && lines < 10 * SAMPLE_ROWS as u64 {
        let record = dialect.record(rest, at_end, usize::MAX, &mut fields);
        let is_sound = matches!(record, Split::Record { .. });
        let Split::Record { end, next } =
            (if is_sound { record } else { dialect.line(rest, at_end) })
        else {
            break;
        };
        let lines_before = lines;
        lines += 1 + dialect.count_breaks(&rest[..end]);
        if is_sound && !fields.iter().all(|field| field.is_blank(rest)) {
            let fields = fields.iter().map(|field| field.lossy(rest, dialect.quote)).collect();
            rows.push(SampleRow { fields, lines_before, lines_through: lines });
        }
        rest = &rest[next..];
    }
    rows
}
