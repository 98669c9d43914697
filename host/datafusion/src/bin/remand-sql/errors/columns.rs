//! The columns of `errors`: a row's fields, in Arrow's types.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, StringArray, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::{self as arrow, DataType, Schema, SchemaRef, TimeUnit};
use remand::{Field, FieldKind, Row};

pub(super) const UTC: &str = "+00:00";

pub(super) fn schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().copied().map(column).collect::<Vec<_>>()))
}

/// Whether rows in order of id are also in order of this column.
pub(super) fn is_in_id_order(name: &str) -> bool {
    matches!(name, "id" | "time")
}

fn column(field: Field) -> arrow::Field {
    let data_type = match field.kind() {
        FieldKind::U32 | FieldKind::U64 => DataType::Int64,
        FieldKind::Flag => DataType::Boolean,
        // The unit of `now()`, so that a comparison needs no cast and can be pushed down.
        FieldKind::Time => DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
        _ => DataType::Utf8,
    };
    arrow::Field::new(field.sql_name(), data_type, !is_in_id_order(field.sql_name()))
}

pub(super) fn read(field: Field, rows: &[Row]) -> ArrayRef {
    let rows = rows.iter();
    match field.kind() {
        FieldKind::U32 | FieldKind::U64 => {
            Arc::new(rows.map(|row| field.number(row).map(saturated)).collect::<Int64Array>())
        }
        FieldKind::Flag => Arc::new(rows.map(|row| field.flag(row)).collect::<BooleanArray>()),
        FieldKind::Time => {
            let times: TimestampNanosecondArray =
                rows.map(|row| field.time(row).map(nanos)).collect();
            Arc::new(times.with_timezone(UTC))
        }
        _ => Arc::new(rows.map(|row| field.sql_text(row)).collect::<StringArray>()),
    }
}

fn nanos(time: SystemTime) -> i64 {
    saturated(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}

fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
