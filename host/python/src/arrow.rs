//! Rows as an Arrow stream.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
    TimestampMillisecondArray,
};
use arrow_schema::{ArrowError, Schema};
use remand::{Field, FieldKind, Row};

/// `next_page` gives no rows at the end.
pub(crate) fn stream(
    mut next_page: impl FnMut() -> Result<Vec<Row>, String> + Send + 'static,
) -> FFI_ArrowArrayStream {
    let describe = |field: &Field| {
        arrow_schema::Field::new(field.name(), column(*field, &[]).data_type().clone(), true)
    };
    let schema = Arc::new(Schema::new(Field::all().iter().map(describe).collect::<Vec<_>>()));
    let of_batches = Arc::clone(&schema);
    let batches = std::iter::from_fn(move || match next_page() {
        Ok(rows) if rows.is_empty() => None,
        Ok(rows) => {
            let columns = Field::all().iter().map(|field| column(*field, &rows)).collect();
            Some(RecordBatch::try_new(Arc::clone(&of_batches), columns))
        }
        Err(problem) => Some(Err(ArrowError::ExternalError(problem.into()))),
    });
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)))
}

/// Numbers are signed, as Spark has no others.
fn column(field: Field, rows: &[Row]) -> ArrayRef {
    let signed = |number: u128| i64::try_from(number).unwrap_or(i64::MAX);
    let millis = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let rows = rows.iter();
    match field.kind() {
        FieldKind::U32 | FieldKind::U64 => {
            let numbers = rows.map(|row| field.number(row).map(u128::from).map(signed));
            Arc::new(numbers.collect::<Int64Array>())
        }
        FieldKind::Flag => Arc::new(rows.map(|row| field.flag(row)).collect::<BooleanArray>()),
        FieldKind::Time => {
            let times = rows.map(|row| field.time(row).map(millis).map(signed));
            Arc::new(times.collect::<TimestampMillisecondArray>().with_timezone("UTC"))
        }
        _ => Arc::new(rows.map(|row| field.text(row)).collect::<StringArray>()),
    }
}
