//! The columns of `errors`: a row's JSON fields, with `table` spelled `table_name`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, StringArray, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use remand::Row;

use self::Column::{Flag, Number, Text, Time};

pub(super) const UTC: &str = "+00:00";
/// PostgreSQL's text cannot hold NUL, and its clients would take one for the end of the value.
pub(crate) const NUL_SYMBOL: &str = "\u{2400}";

/// A column's name, and how to read it from a row.
#[derive(Debug, Clone, Copy)]
pub(super) enum Column {
    Text(&'static str, fn(&Row) -> Option<Cow<'_, str>>),
    Number(&'static str, fn(&Row) -> Option<u64>),
    Flag(&'static str, fn(&Row) -> bool),
    Time(&'static str, fn(&Row) -> Option<SystemTime>),
}

pub(super) const COLUMNS: [Column; 33] = [
    Text("id", |row| Some(row.id.to_string().into())),
    Time("time", |row| Some(row.id.time())),
    Text("table_name", |row| Some(Cow::from(&row.table))),
    Text("job", |row| row.job.as_ref().map(Cow::from)),
    Text("operator", |row| row.operator.as_ref().map(Cow::from)),
    Text("stage", |row| Some(Cow::from(&row.stage))),
    Text("class", |row| Some(row.class.as_str().into())),
    Text("code", |row| Some(Cow::from(&row.code))),
    Text("severity", |row| Some(row.severity.as_str().into())),
    Text("message", |row| Some(Cow::from(&row.message))),
    Text("columns", |row| serde_json::to_string(&row.columns).ok().map(Cow::from)),
    Text("attributes", |row| serde_json::to_string(&row.attributes).ok().map(Cow::from)),
    Text("source", |row| row.source.as_ref().map(Cow::from)),
    Number("line", |row| row.line),
    Number("sequence", |row| row.sequence),
    Text("payload", |row| as_text(row.payload.as_deref()?)),
    Text("payload_base64", |row| as_base64(row.payload.as_deref()?)),
    Text("payload_sha256", |row| row.payload_sha256().map(Cow::from)),
    Number("payload_len", |row| Some(row.payload_len)),
    Flag("truncated", |row| row.truncated),
    Flag("redacted", |row| row.redacted),
    Text("edited_payload", |row| as_text(row.edited_payload.as_deref()?)),
    Text("edited_payload_base64", |row| as_base64(row.edited_payload.as_deref()?)),
    Number("attempts", |row| Some(row.attempts.into())),
    Text("policy", |row| Some(Cow::from(&row.policy))),
    Text("policy_sha256", |row| Some(Cow::from(&row.policy_sha256))),
    Text("decision", |row| row.decision.map(|decision| decision.as_str().into())),
    Text("reason", |row| Some(Cow::from(&row.reason)).filter(|it| !it.is_empty())),
    Text("fault", |row| row.fault.as_ref().map(Cow::from)),
    Text("status", |row| Some(row.status.as_str().into())),
    Number("replays", |row| Some(row.replays.into())),
    Text("note", |row| row.note.as_ref().map(Cow::from)),
    Time("updated", |row| row.updated),
];

pub(super) fn schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>()))
}

/// Whether rows in order of id are also in order of this column.
pub(super) fn is_in_id_order(name: &str) -> bool {
    matches!(name, "id" | "time")
}

impl Column {
    fn field(&self) -> Field {
        let (name, data_type) = match *self {
            Text(name, _) => (name, DataType::Utf8),
            Number(name, _) => (name, DataType::Int64),
            Flag(name, _) => (name, DataType::Boolean),
            // The unit of `now()`, so that a comparison needs no cast and can be pushed down.
            Time(name, _) => (name, DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into()))),
        };
        Field::new(name, data_type, !is_in_id_order(name))
    }

    pub(super) fn read(&self, rows: &[Row]) -> ArrayRef {
        let rows = rows.iter();
        match self {
            Text(_, read) => {
                Arc::new(rows.map(|row| read(row).map(without_nul)).collect::<StringArray>())
            }
            Number(_, read) => {
                Arc::new(rows.map(|row| read(row).map(saturated)).collect::<Int64Array>())
            }
            Flag(_, read) => Arc::new(rows.map(|row| Some(read(row))).collect::<BooleanArray>()),
            Time(_, read) => {
                let nanos = |time: SystemTime| {
                    saturated(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
                };
                let times: TimestampNanosecondArray =
                    rows.map(|row| read(row).map(nanos)).collect();
                Arc::new(times.with_timezone(UTC))
            }
        }
    }
}

fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    str::from_utf8(bytes).ok().map(Cow::from)
}

/// For the bytes that text cannot give back exactly.
fn as_base64(bytes: &[u8]) -> Option<Cow<'static, str>> {
    (bytes.contains(&0) || as_text(bytes).is_none()).then(|| BASE64_STANDARD.encode(bytes).into())
}

fn without_nul(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', NUL_SYMBOL).into() } else { text }
}

fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
