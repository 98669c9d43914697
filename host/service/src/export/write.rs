//! Writing an export.

use std::io::{self, Write};

use remand::{Field, Row};
use remand_executors::{Correction, FieldReader, Pipeline, Selection};
use remand_terminal::defused;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::policy::Case;
use crate::reading::Order;
use crate::service::Service;
use crate::text::{place, utc};

/// Without the mark, Excel does not take a file for UTF-8.
pub(super) const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Where a record has a cell for each field, our own columns have this prefix.
pub(super) const OURS: &str = "remand.";
pub(super) const ID: &str = "remand.id";
/// The columns of a CSV export that are for reading. Each is the row's [`Field`] of that name, unless
/// a spreadsheet's user is better served by another spelling.
const FOR_READING: [(&str, Option<Spelling>); 8] = [
    ("id", None),
    ("time", Some(|row| utc(row.id.time()))),
    ("table", None),
    ("status", None),
    ("code", None),
    ("columns", Some(|row| row.columns.iter().map(|it| &*it.name).collect::<Vec<_>>().join(", "))),
    ("where", Some(place)),
    ("message", None),
];
const FOR_CORRECTING: [&str; 3] = ["whole", "payload", "payload_base64"];

type Spelling = fn(&Row) -> String;

/// The form of an export.
#[derive(Debug, Clone, Copy)]
pub enum ExportFormat {
    /// Every field, a row on each line.
    Jsonl,
    /// The main fields, safe to open in a spreadsheet.
    Csv,
    /// The same with a cell for each column of the record. It takes the rows of one table.
    Fields,
    /// Cases for [`Service::test_policy`], each expecting the decision that was made.
    Cases,
}

impl Service {
    /// Writes the matching rows to `to` as they are read.
    pub fn export(
        &self,
        selection: &Selection,
        limit: Option<usize>,
        format: ExportFormat,
        mut to: impl Write,
    ) -> Result<()> {
        let mut rows = self.list(selection, Order::Oldest)?.take(limit.unwrap_or(usize::MAX));
        match format {
            ExportFormat::Jsonl => rows.try_for_each(|row| write_json(&row?, &mut to)),
            ExportFormat::Cases => {
                rows.try_for_each(|row| write_json(&Case::from_row(&row?), &mut to))
            }
            ExportFormat::Csv => {
                let header = FOR_READING.iter().map(|(name, _)| name).chain(&FOR_CORRECTING);
                write_csv(header, rows, |row| csv_cells(row).collect(), to)
            }
            ExportFormat::Fields => self.export_fields(selection, rows, to),
        }
    }

    fn export_fields(
        &self,
        selection: &Selection,
        rows: impl Iterator<Item = Result<Row>>,
        to: impl Write,
    ) -> Result<()> {
        let tables = self.count(selection)?.tables;
        let table = match (&selection.table, &tables[..]) {
            (Some(table), _) => table,
            (None, [only]) => &only.table,
            _ => {
                return Err(Error::Mismatch(
                    "each table has columns of its own; choose one with --table".into(),
                ));
            }
        };
        let mut reader = FieldReader::new(Pipeline::open(&self.config, table)?);
        let columns = reader.columns();
        let own = [ID, "remand.where", "remand.problem"].map(String::from);
        let header =
            own.into_iter().chain(columns.iter().map(|it| Correction::field_cell(Some(it))));
        let cells = |row: &Row| {
            let mut fields =
                reader.fields(row, |name| self.layout(name).ok()?).unwrap_or_default().into_iter();
            let values = columns.iter().map(|_| fields.next().and_then(|field| field.value));
            let own = [row.id.to_string(), place(row), row.message.clone()].map(Some);
            own.into_iter().chain(values).map(|it| Correction::field_cell(it.as_deref())).collect()
        };
        let of_table = rows.filter(|row| !row.as_ref().is_ok_and(|row| row.table != *table));
        write_csv(header, of_table, cells, to)
    }
}

fn write_json(value: &impl Serialize, mut to: impl Write) -> Result<()> {
    let written = serde_json::to_writer(&mut to, value).map_err(io::Error::from);
    written.and_then(|()| writeln!(to)).map_err(Error::Output)
}

fn write_csv(
    header: impl Iterator<Item: AsRef<[u8]>>,
    rows: impl Iterator<Item = Result<Row>>,
    mut cells: impl FnMut(&Row) -> Vec<String>,
    mut to: impl Write,
) -> Result<()> {
    to.write_all(BOM).map_err(Error::Output)?;
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(to);
    csv.write_record(header).map_err(output_error)?;
    for row in rows {
        csv.write_record(cells(&row?)).map_err(output_error)?;
    }
    csv.flush().map_err(Error::Output)
}

/// The crate's own conversion hides the kind, by which a caller tells a closed pipe.
fn output_error(error: csv::Error) -> Error {
    Error::Output(match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn csv_cells(row: &Row) -> impl Iterator<Item = String> {
    let text = |name| Field::named(name)?.text(row).map(String::from);
    let for_reading = FOR_READING.map(|(name, spelling)| {
        let cell = spelling.map(|spell| spell(row)).or_else(|| text(name)).unwrap_or_default();
        defused(&cell.replace('\0', "\\0"))
    });
    for_reading.into_iter().chain(Correction::csv_cells(row))
}
