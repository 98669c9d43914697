//! Where a CSV text's table starts, and what its columns are called, with no config to go by.

use std::num::NonZero;

use crate::read::{DELIMITERS, SampleRow, is_data, labels_over};
use crate::settings::{Delimiter, Settings};

/// The table, of which the settings then say the rest.
pub(super) struct Table {
    /// One for each field. A field without a name has an empty one.
    pub(super) names: Vec<String>,
    pub(super) notes: Vec<String>,
}

/// The table is the widest run of rows that agree on their width.
pub(super) fn find(rows: impl Fn(u8) -> Vec<SampleRow>, settings: &mut Settings) -> Option<Table> {
    let mut notes = Vec::new();
    let is_one_column = are_decimals_under_one_name(&rows(b','));
    let delimiters = if is_one_column { &b";"[..] } else { &DELIMITERS };
    let shapes = delimiters.iter().rev().filter_map(|&delimiter| {
        let rows = rows(delimiter);
        let agreeing = |width: usize| rows.iter().filter(|row| row.fields.len() == width).count();
        let widths = rows.iter().map(|row| row.fields.len());
        let width = widths.max_by_key(|width| (agreeing(*width), *width))?;
        // Decimal commas make commas agree too, but not in the header.
        Some(((width > 1, agreeing(width), delimiter != b',', width), delimiter, rows))
    });
    let ((.., width), delimiter, rows) = shapes.max_by_key(|(score, ..)| *score)?;
    settings.delimiter = Some(Delimiter(delimiter));
    if is_one_column {
        notes.push(
            "its commas are taken for decimal commas; if they separate two columns under a title, set \
             header = false and skip_rows = 1, and list both"
                .into(),
        );
    } else if width > 1 {
        notes.push(format!(
            "{:?} is taken to separate the fields (delimiter)",
            char::from(delimiter)
        ));
    }

    let mut table = &rows[rows.iter().position(|row| !is_title(row, &rows, width)).unwrap_or(0)..];
    let mut header_rows = 1;
    if let [first, second, body @ ..] = table
        && body.len() > 1
        && !second.fields.iter().any(|field| is_data(field))
        && labels_over(second, body) > 1
    {
        match filled(second) > filled(first) {
            true => table = &table[1..],
            false => header_rows = 2,
        }
    }
    let (first, body) = (&table[0], &table[header_rows..]);
    let line = first.lines_before + 1;
    if !is_header(first, body) {
        notes.push(format!("line {line} is taken for data, so the file has no header (header)"));
        (settings.header, settings.skip_rows) = (false, Some(first.lines_before));
        return Some(Table { names: vec![String::new(); width], notes });
    }
    notes.push(format!("line {line} is taken for the header (header, skip_rows)"));
    if header_rows == 2 {
        notes.push(
            "the row below it looks like a second header row, and will be an error row unless you \
             set header_rows = 2"
                .into(),
        );
    }

    let mut names: Vec<String> = first.fields.iter().map(|name| name.trim().to_owned()).collect();
    let mut in_table = body.iter().filter(|row| row.fields.len() == width);
    let is_regular = 10 * in_table.clone().count() >= 9 * body.len();
    (settings.header_rows, settings.trailing_delimiter) = (NonZero::new(header_rows)?, Some(false));
    let is_one_short = names.len() + 1 == width;
    let ends_blank = |row: &SampleRow| row.fields[width - 1].trim().is_empty();
    if is_one_short
        && names.last().is_some_and(|name| !name.is_empty())
        && is_regular
        && in_table.clone().all(ends_blank)
    {
        settings.trailing_delimiter = Some(true);
    } else if names.len() != width && is_regular {
        notes.push(format!(
            "the header has {} names and the records {width} fields, so columns go by their places; \
             check that each has the right name",
            names.len()
        ));
        // R writes no name over the names of its rows.
        if is_one_short && !in_table.any(ends_blank) && are_row_numbers(body) {
            names.insert(0, "row".into());
        }
        names.resize(width, String::new());
        (settings.header, settings.header_rows) = (false, NonZero::<usize>::MIN);
        settings.skip_rows = Some(first.lines_through);
    }
    Some(Table { names, notes })
}

fn filled(row: &SampleRow) -> usize {
    row.fields.iter().filter(|field| !field.trim().is_empty()).count()
}

fn is_title(row: &SampleRow, rows: &[SampleRow], width: usize) -> bool {
    // Of two fields, a lone second one heads a table whose first column has no name.
    let is_lone_first = || !row.fields[0].is_empty() && rows.iter().any(|it| filled(it) == width);
    let is_narrow_table = rows.iter().all(|it| filled(it) <= 1);
    width > 1
        && (row.fields.len() != width && filled(row) + 1 < width
            || filled(row) == 1
                && !is_narrow_table
                && (width > 2 || row.fields.len() == 1 || is_lone_first()))
}

/// Years, days, ranges and pandas' `0,1,2` are names too, unless the column goes on in the same way.
fn is_header(first: &SampleRow, body: &[SampleRow]) -> bool {
    let is_year =
        |text: &str| text.trim().parse::<u16>().is_ok_and(|it| (1800..2200).contains(&it));
    let is_day = |text: &str| is_data(text) && text.trim().matches(['/', '-']).count() == 2;
    let is_period = |text: &str| is_year(text) || is_day(text);
    let goes_on =
        |at: usize| body.iter().filter_map(|row| row.fields.get(at)).all(|it| is_period(it));
    let data = || first.fields.iter().enumerate().filter(|(_, field)| is_data(field));
    let is_numbered = data().count() > 2 - usize::from(first.fields[0].is_empty()) * 2
        && data().zip(0..).all(|((_, field), number)| field.trim().parse() == Ok(number));
    let is_number = |text: &String| text.trim().parse::<f64>().is_ok();
    let is_range = |(at, field): (usize, &String)| {
        !is_number(field)
            && body.len() > 1
            && body.iter().all(|row| row.fields.get(at).is_some_and(is_number))
    };
    let is_step = |(at, field): (usize, &String)| {
        let is_fraction = |text: &String| is_number(text) && text.contains('.');
        let is_over_fractions = body.iter().all(|row| row.fields.get(at).is_some_and(is_fraction));
        field.trim().parse::<u64>().ok().filter(|_| is_over_fractions && body.len() > 2)
    };
    let steps: Option<Vec<_>> = data().map(is_step).collect();
    labels_over(first, body) > 0
        || steps.is_some_and(|it| it.len() > 1 && it.is_sorted_by(|a, b| a < b))
        || data().filter(|it| is_range(*it)).count() > 1
        || is_numbered
        || data().all(|(at, it)| is_period(it) && !goes_on(at))
}

fn are_row_numbers(body: &[SampleRow]) -> bool {
    body.iter().zip(1..).all(|(row, number)| row.fields[0].parse() == Ok(number))
}

/// Whether the only commas in rows that were split at them are those of numbers such as `1.234,50`.
fn are_decimals_under_one_name(rows: &[SampleRow]) -> bool {
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_ascii_digit() || marks.contains(it))
    };
    let is_decimal = |row: &SampleRow| matches!(&row.fields[..], [whole, fraction] if is_made_of(whole, "-.") && is_made_of(fraction, ""));
    rows.first().is_some_and(|header| header.fields.len() == 1)
        && rows.iter().any(is_decimal)
        && rows.iter().all(|row| row.fields.len() == 1 || is_decimal(row))
}
