//! Rows as text. Whatever came from a record is escaped on its way to a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions, array_value_to_string};
use datafusion::arrow::{csv, json};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use futures_util::TryStreamExt;
use remand_terminal::command::{Exit, Result};
use remand_terminal::escaped;

use crate::sql::SqlError;

/// One long value must not push every row's later columns off the screen.
const MAX_PADDED_WIDTH: usize = 80;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Aligned,
    Csv,
    /// CSV for people, in which no text is a formula.
    Spreadsheet,
    JsonLines,
}

/// Turns batches into text one by one, so that a result need not fit in memory.
pub(crate) struct Renderer {
    format: Format,
    /// Set by the first batch, which also brings the header.
    widths: Option<Vec<usize>>,
    has_begun: bool,
}

impl Format {
    pub(crate) fn from_flags(csv: bool, json: bool) -> Result<Format> {
        match (csv, json) {
            (true, true) => Err(Exit::Usage("give either --csv or --json".into())),
            (true, false) => Ok(Format::Csv),
            (false, true) => Ok(Format::JsonLines),
            (false, false) => Ok(Format::Aligned),
        }
    }
}

impl Renderer {
    pub(crate) fn new(format: Format) -> Renderer {
        Renderer { format, widths: None, has_begun: false }
    }

    pub(crate) fn render(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let with_header = !std::mem::replace(&mut self.has_begun, true);
        let (mut text, csv) = (Vec::new(), csv::WriterBuilder::new().with_header(with_header));
        let rendered = match self.format {
            Format::Aligned if batch.schema() == LogicalPlan::explain_schema() => {
                plans(batch, &mut text)
            }
            Format::Aligned => self.align(batch, with_header, &mut text),
            Format::Csv => csv.build(&mut text).write(batch),
            Format::Spreadsheet => defused(batch).and_then(|it| csv.build(&mut text).write(&it)),
            Format::JsonLines => {
                let writer = json::WriterBuilder::new().with_explicit_nulls(true);
                writer.build::<_, json::writer::LineDelimited>(&mut text).write(batch)
            }
        };
        rendered.map_err(|cause| {
            Exit::failed("the result does not fit this format (cast such columns to text)", cause)
        })?;
        Ok(text)
    }

    fn align(
        &mut self,
        batch: &RecordBatch,
        with_header: bool,
        text: &mut Vec<u8>,
    ) -> std::result::Result<(), ArrowError> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let values = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            let values = (0..array.len()).map(|row| values.value(row).to_string());
            let cells = with_header.then(|| field.name().clone()).into_iter().chain(values);
            columns.push(cells.map(|cell| escaped(&cell)).collect::<Vec<_>>());
        }
        let width = |cells: &Vec<String>| {
            cells.iter().map(|cell| cell.chars().count().min(MAX_PADDED_WIDTH)).fold(0, usize::max)
        };
        let widths = self.widths.get_or_insert_with(|| columns.iter().map(width).collect());
        for row in 0..batch.num_rows() + usize::from(with_header) {
            let cells = columns.iter().zip(&*widths);
            let line: String =
                cells.map(|(cells, width)| format!("{:width$}  ", cells[row])).collect();
            writeln!(text, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands first.
fn defused(batch: &RecordBatch) -> std::result::Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for (field, mut array) in batch.schema_ref().fields().iter().zip(batch.columns().to_vec()) {
        if array.data_type().is_string() || matches!(array.data_type(), DataType::Dictionary(..)) {
            let text = cast(&array, &DataType::Utf8)?;
            let cells =
                text.as_string::<i32>().iter().map(|cell| cell.map(remand_terminal::defused));
            array = Arc::new(cells.collect::<StringArray>()) as ArrayRef;
        }
        columns.push((field.name(), array));
    }
    RecordBatch::try_from_iter(columns)
}

/// EXPLAIN's values are the only ones whose line breaks are not data.
fn plans(batch: &RecordBatch, text: &mut Vec<u8>) -> std::result::Result<(), ArrowError> {
    for row in 0..batch.num_rows() {
        for array in batch.columns() {
            for line in array_value_to_string(array, row)?.lines() {
                writeln!(text, "{}", escaped(line))?;
            }
        }
    }
    Ok(())
}

/// Gives `write` every batch that has rows, or else one empty batch. Returns how many rows.
pub(crate) async fn drain(
    mut rows: SendableRecordBatchStream,
    mut write: impl FnMut(&RecordBatch) -> Result,
) -> Result<usize> {
    let mut count = 0;
    while let Some(batch) = rows.try_next().await.map_err(SqlError::from)? {
        if batch.num_rows() > 0 {
            count += batch.num_rows();
            tokio::task::block_in_place(|| write(&batch))?;
        }
    }
    if count == 0 {
        write(&RecordBatch::new_empty(rows.schema()))?;
    }
    Ok(count)
}

/// Prints the rows on standard output, and returns how many.
pub(crate) async fn print(rows: SendableRecordBatchStream, format: Format) -> Result<usize> {
    let (mut renderer, mut out) = (Renderer::new(format), io::stdout());
    drain(rows, |batch| {
        let text = renderer.render(batch)?;
        let written = if out.is_terminal() {
            let text = String::from_utf8_lossy(&text);
            text.split_terminator('\n').try_for_each(|line| writeln!(out, "{}", escaped(line)))
        } else {
            out.write_all(&text)
        };
        written.map_err(Exit::of_standard_output)
    })
    .await
}

/// A line on standard output.
pub(crate) fn say(text: impl Display) -> Result {
    writeln!(io::stdout(), "{}", escaped(&text.to_string())).map_err(Exit::of_standard_output)
}
