//! A text's first rows, by which its layout is told.

use super::split::{Dialect, Split};

/// In order of preference.
pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const SAMPLE_ROWS: usize = 100;

/// What people and programs write for a value that is missing.
pub(crate) const NULL_WORDS: [&str; 26] = [
    "\\N", "NULL", "null", "Null", "NA", "N/A", "n/a", "N/a", "na", "N.A.", "n.a.", "#N/A", "<NA>",
    "NaN", "nan", "NaT", "None", "none", "Unknown", "unknown", "-", "--", "—", "?", ".", "..",
];

/// A row of the sample, with the number of lines up to its end.
pub(crate) struct SampleRow {
    pub(crate) fields: Vec<String>,
    pub(crate) lines_before: u64,
    pub(crate) lines_through: u64,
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
            let fields = fields.iter().map(|field| field.lossy(rest, dialect)).collect();
            rows.push(SampleRow { fields, lines_before, lines_through: lines });
        }
        rest = &rest[next..];
    }
    rows
}

/// Whether a field looks like a number or a time.
pub(crate) fn is_data(field: &str) -> bool {
    let field = field.trim();
    field.trim_start_matches(['-', '+', '.']).starts_with(|it: char| it.is_ascii_digit())
        && !field.contains(|it: char| it.is_alphabetic() && !"eETZ".contains(it))
}

/// In how many columns `row` has a word over the numbers or times of `body`.
pub(crate) fn labels_over(row: &SampleRow, body: &[SampleRow]) -> usize {
    let is_value =
        |field: &&String| !field.trim().is_empty() && !NULL_WORDS.contains(&field.trim());
    let is_label = |(at, field): &(usize, &String)| {
        let below = || body.iter().filter_map(|row| row.fields.get(*at)).filter(is_value);
        let data = below().filter(|field| is_data(field)).count();
        is_value(field) && !is_data(field) && data > 0 && 10 * data >= 9 * below().count()
    };
    row.fields.iter().enumerate().filter(is_label).count()
}
