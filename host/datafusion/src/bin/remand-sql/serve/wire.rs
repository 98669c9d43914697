//! Rows and errors, in PostgreSQL's encodings.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_postgres::arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch};
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::Format;
use datafusion_postgres::pgwire::api::results::{FieldFormat, FieldInfo, QueryResponse};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::data::DataRow;
use datafusion_postgres::pgwire::types::format::FormatOptions;
use futures_util::{StreamExt, TryStreamExt, stream};
use remand_terminal::escaped;

use crate::sql::SqlError;

/// An error that ends the connection.
pub(super) fn fatal(sqlstate: &str, message: impl AsRef<str>) -> PgWireError {
    error("FATAL", sqlstate, message.as_ref())
}

impl From<SqlError> for PgWireError {
    fn from(cause: SqlError) -> PgWireError {
        error("ERROR", cause.sqlstate(), &cause.to_string())
    }
}

fn error(severity: &str, sqlstate: &str, message: &str) -> PgWireError {
    // A message may quote a record, and psql prints it as it is.
    let info = ErrorInfo::new(severity.to_owned(), sqlstate.to_owned(), escaped(message));
    PgWireError::UserError(Box::new(info))
}

pub(super) fn fields(
    schema: &Schema,
    format: &Format,
    settings: Option<&HashMap<String, String>>,
) -> PgWireResult<Vec<FieldInfo>> {
    check_count(format, schema.fields().len())?;
    // An expression names its column, and a NUL in it would end the name early.
    let fields = schema.fields().iter().map(|it| it.as_ref().clone().with_name(escaped(it.name())));
    let options = settings.map(|settings| Arc::new(FormatOptions::from_client_metadata(settings)));
    arrow_schema_to_pg_fields(&Schema::new(fields.collect::<Vec<_>>()), format, options)
}

/// pgwire indexes the list of formats unchecked.
pub(super) fn check_count(format: &Format, values: usize) -> PgWireResult<()> {
    match format {
        Format::Individual(formats) if formats.len() != values => {
            Err(error("ERROR", "08P01", "expected one format for each value, or one for all"))
        }
        _ => Ok(()),
    }
}

pub(super) fn rows(fields: Vec<FieldInfo>, batches: SendableRecordBatchStream) -> QueryResponse {
    let fields = Arc::new(fields);
    let shared = Arc::clone(&fields);
    let rows = batches.map(move |batch| {
        let (batch, fields) = (batch.map_err(SqlError::from)?, Arc::clone(&shared));
        let rows = encode_recordbatch(Arc::clone(&fields), batch);
        PgWireResult::Ok(stream::iter(rows).map_ok(move |row| without_nul(row, &fields)))
    });
    QueryResponse::new(fields, rows.try_flatten())
}

/// The table's own text has no NUL, but `payload ->> 'name'` can bring one back.
fn without_nul(mut row: DataRow, fields: &[FieldInfo]) -> DataRow {
    let has_nul = |(value, field): &(Option<&[u8]>, &FieldInfo)| {
        let is_text = field.format() == FieldFormat::Text || *field.datatype() == Type::TEXT;
        is_text && value.is_some_and(|value| value.contains(&0))
    };
    if !values(&row.data).zip(fields).any(|it| has_nul(&it)) {
        return row;
    }
    let old = row.data.split();
    for it in values(&old).zip(fields) {
        let mut value = it.0.unwrap_or_default().to_vec();
        if has_nul(&it) {
            let symbol = remand::Field::NUL_SYMBOL.as_bytes();
            value = value.split(|byte| *byte == 0).collect::<Vec<_>>().join(symbol);
        }
        let length = it.0.map_or(-1, |_| value.len() as i32);
        row.data.extend(length.to_be_bytes().into_iter().chain(value));
    }
    row
}

/// Each value of an encoded row follows its length, which is -1 for NULL.
fn values(mut row: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let length = i32::from_be_bytes(row.split_off(..4)?.try_into().ok()?);
        Some(usize::try_from(length).ok().and_then(|length| row.split_off(..length)))
    })
}
