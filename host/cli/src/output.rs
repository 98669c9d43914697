//! Printing. Whatever came from a record, a file or a policy is escaped on its way to a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use comfy_table::{Table, presets};
use remand_terminal::command::{Exit, Result};
use remand_terminal::{escaped, shortened};
use serde::Serialize;

/// Standard output, for results.
pub(crate) struct Output {
    stream: BufWriter<StdoutLock<'static>>,
    pub(crate) wants_json: bool,
    is_terminal: bool,
}

impl Output {
    pub(crate) fn new(wants_json: bool) -> Output {
        Output {
            stream: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            wants_json,
            is_terminal: io::stdout().is_terminal(),
        }
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> Result {
        let written = serde_json::to_writer(&mut self.stream, value).map_err(io::Error::from);
        written.and_then(|()| writeln!(self.stream)).map_err(Exit::of_standard_output)
    }

    pub(crate) fn line(&mut self, text: impl Display) -> Result {
        writeln!(self.stream, "{}", escaped(&text.to_string())).map_err(Exit::of_standard_output)
    }

    /// `value` for programs, or `text` for people.
    pub(crate) fn report(&mut self, value: &impl Serialize, text: impl Display) -> Result {
        if self.wants_json { self.json(value) } else { self.line(text) }
    }

    /// A terminal gets at most so many characters, and a pipe or a file gets them all.
    pub(crate) fn fitted(&self, text: &str, max: usize) -> String {
        if self.is_terminal { shortened(text, max) } else { text.to_owned() }
    }

    /// Aligned columns. An empty `header` is left out.
    pub(crate) fn table<const N: usize>(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        if !header.is_empty() {
            table.set_header(header);
        }
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| escaped(&cell))));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        let written =
            table.lines().try_for_each(|line| writeln!(self.stream, "{}", line.trim_end()));
        written.map_err(Exit::of_standard_output)
    }

    pub(crate) fn raw(&mut self) -> &mut impl Write {
        &mut self.stream
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.stream.flush().map_err(Exit::of_standard_output)
    }
}

/// Text, with `\xNN` for each byte that is not.
pub(crate) fn bytes_as_text(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

/// As a word of a command that the user may paste.
pub(crate) fn shell_word(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "_-./".contains(it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
