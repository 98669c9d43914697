//! Text from a record, a file or a policy must not steer a terminal or a spreadsheet.

use std::fmt::Display;
use std::io::{self, Write};

/// A line on standard error. If that is closed, there is nobody left to tell.
pub fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escaped(&text.to_string()));
}

/// Spells out control characters, and those that reorder or hide text.
pub fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for it in text.chars() {
        match it {
            '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{feff}' => escaped.extend(it.escape_unicode()),
            _ if it.is_control() => escaped.extend(it.escape_debug()),
            _ => escaped.push(it),
        }
    }
    escaped
}

/// The first `chars` characters, and an ellipsis if there were more.
pub fn shortened(text: &str, chars: usize) -> String {
    text.char_indices()
        .nth(chars)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Such as `1 row` and `2 rows`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A spreadsheet that expects another delimiter than ours misses our quotes too, and starts a new
/// cell after each of these.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

/// The text of a CSV cell, with an apostrophe before whatever a spreadsheet could run as a formula.
pub fn defused(cell: &str) -> String {
    let parts = cell.split_inclusive(CELL_BREAKS);
    parts.flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}

/// Undoes [`defused`], unless the text had such apostrophes of its own.
pub fn restored(cell: &str) -> String {
    let parts = cell.split_inclusive(CELL_BREAKS);
    parts.map(|part| part.strip_prefix('\'').filter(|it| is_formula(it)).unwrap_or(part)).collect()
}

fn is_formula(text: &str) -> bool {
    text.trim_start_matches(|it: char| it.is_whitespace() || it == '"')
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
