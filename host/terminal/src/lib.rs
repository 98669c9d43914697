//! Text from a record, a file or a policy must not steer a terminal. Both commands print through this.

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
