//! A row's fields by name: the one list behind its JSON, its CSV and its columns in SQL.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::ser::{Serialize, SerializeMap, Serializer};

use self::Reader::{Base64, Flag, Id, Json, Text, Time, U32, U64, Utf8};
use crate::envelope::Header;
use crate::repair::Repair;
use crate::row::{Column, Row};
use crate::text::rfc3339;

/// A new field goes at the end, as scripts may count on the order. The fleet's table needs a
/// migration for it.
static FIELDS: &[Field] = &[
    field("id", Id),
    field("time", Time(|row| Some(row.id.time()))),
    field("table", Text(|row| Some(Cow::from(&row.table)))),
    field("job", Text(|row| row.job.as_ref().map(Cow::from))),
    field("operator", Text(|row| row.operator.as_ref().map(Cow::from))),
    field("stage", Text(|row| Some(Cow::from(&row.stage)))),
    field("class", Text(|row| Some(row.class.as_str().into()))),
    field("code", Text(|row| Some(Cow::from(&row.code)))),
    field("severity", Text(|row| Some(row.severity.as_str().into()))),
    quoting("message", Text(|row| Some(Cow::from(&row.message)))),
    quoting("columns", Json(|row| Nested::Columns(&row.columns))),
    quoting("attributes", Json(|row| Nested::Attributes(&row.attributes))),
    field("source", Text(|row| row.source.as_ref().map(Cow::from))),
    field("line", U64(|row| row.line)),
    field("sequence", U64(|row| row.sequence)),
    quoting("payload", Utf8(|row| row.payload.as_deref())),
    quoting("payload_base64", Base64(|row| row.payload.as_deref())),
    field("payload_sha256", Text(|row| row.payload_sha256().map(Cow::from))),
    field("payload_len", U64(|row| Some(row.payload_len))),
    field("truncated", Flag(|row| row.truncated)),
    field("redacted", Flag(|row| row.redacted)),
    quoting("edited_payload", Utf8(|row| row.edited_payload.as_deref())),
    quoting("edited_payload_base64", Base64(|row| row.edited_payload.as_deref())),
    field("attempts", U32(|row| Some(row.attempts))),
    field("policy", Text(|row| Some(Cow::from(&row.policy)))),
    field("policy_sha256", Text(|row| Some(Cow::from(&row.policy_sha256)))),
    field("decision", Text(|row| row.decision.map(|decision| decision.as_str().into()))),
    quoting("reason", Text(|row| Some(Cow::from(&row.reason)).filter(|it| !it.is_empty()))),
    quoting("fault", Text(|row| row.fault.as_ref().map(Cow::from))),
    field("status", Text(|row| Some(row.status.as_str().into()))),
    field("replays", U32(|row| Some(row.replays))),
    quoting("note", Text(|row| row.note.as_ref().map(Cow::from))),
    field("updated", Time(|row| row.updated)),
    field("next_attempt", Time(|row| row.next_attempt)),
    field("behind", Text(|row| row.behind.map(|id| id.to_string().into()))),
    field("partition", U32(|row| row.partition)),
    quoting("key", Utf8(|row| row.envelope.as_ref()?.key.as_deref())),
    quoting("key_base64", Base64(|row| row.envelope.as_ref()?.key.as_deref())),
    quoting("headers", Json(|row| Nested::Headers(headers(row)))),
    quoting("encoded_base64", Text(|row| row.envelope.as_ref()?.encoded.as_deref().map(base64))),
    field("fingerprint", Text(|row| Some(row.fingerprint().to_string().into()))),
    quoting("repair", Json(|row| Nested::Repair(row.repair.as_deref()))),
];

const fn field(name: &'static str, reader: Reader) -> Field {
    Field { name, reader, may_quote_record: false }
}

const fn quoting(name: &'static str, reader: Reader) -> Field {
    Field { name, reader, may_quote_record: true }
}

/// One field of a [`Row`]'s JSON, for code that lays rows out as a table. A later release may add
/// fields at the end.
///
/// ```
/// use remand::{Field, Row};
///
/// fn cells(row: &Row) -> Vec<String> {
///     Field::all().iter().map(|field| field.text(row).unwrap_or_default().into()).collect()
/// }
///
/// assert_eq!(Field::named("table").map(Field::name), Some("table"));
/// ```
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    reader: Reader,
    may_quote_record: bool,
}

/// The type of a [`Field`]. Take one that you do not know as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldKind {
    /// A UUID.
    Uuid,
    /// A time, to the millisecond.
    Time,
    /// Text.
    Text,
    /// A number that fits in a `u32`.
    U32,
    /// A number that fits in a `u64`.
    U64,
    /// True or false.
    Flag,
    /// A JSON array or object.
    Json,
}

#[derive(Clone, Copy)]
enum Reader {
    Id,
    Time(fn(&Row) -> Option<SystemTime>),
    Text(fn(&Row) -> Option<Cow<'_, str>>),
    /// Bytes, if they are text.
    Utf8(fn(&Row) -> Option<&[u8]>),
    /// Bytes, if they are not.
    Base64(fn(&Row) -> Option<&[u8]>),
    U32(fn(&Row) -> Option<u32>),
    U64(fn(&Row) -> Option<u64>),
    Flag(fn(&Row) -> bool),
    Json(fn(&Row) -> Nested<'_>),
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Nested<'a> {
    Columns(&'a [Column]),
    Attributes(&'a BTreeMap<String, String>),
    Headers(Vec<ShownHeader<'a>>),
    Repair(Option<&'a Repair>),
}

#[derive(serde::Serialize)]
struct ShownHeader<'a> {
    name: &'a str,
    #[serde(flatten)]
    value: ShownValue<'a>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum ShownValue<'a> {
    Value(Option<&'a str>),
    ValueBase64(Cow<'a, str>),
}

fn headers(row: &Row) -> Vec<ShownHeader<'_>> {
    let all = row.envelope.iter().flat_map(|envelope| &envelope.headers);
    all.map(|Header { name, value }| {
        let text =
            value.as_deref().map(|it| str::from_utf8(it).map_err(|_| base64(it))).transpose();
        ShownHeader { name, value: text.map_or_else(ShownValue::ValueBase64, ShownValue::Value) }
    })
    .collect()
}

impl Field {
    /// What [`sql_text`](Self::sql_text) shows for NUL: `␀`.
    #[doc(hidden)]
    pub const NUL_SYMBOL: &str = "\u{2400}";

    /// Every field, in the order of a row's JSON.
    pub fn all() -> &'static [Field] {
        FIELDS
    }

    /// The field with this name in JSON.
    pub fn named(name: &str) -> Option<Field> {
        FIELDS.iter().find(|field| field.name == name).copied()
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its name as a column in SQL, where `table` is a reserved word.
    #[doc(hidden)]
    pub fn sql_name(self) -> &'static str {
        if self.name == "table" { "table_name" } else { self.name }
    }

    /// Its type.
    pub fn kind(self) -> FieldKind {
        match self.reader {
            Id => FieldKind::Uuid,
            Time(_) => FieldKind::Time,
            Text(_) | Utf8(_) | Base64(_) => FieldKind::Text,
            U32(_) => FieldKind::U32,
            U64(_) => FieldKind::U64,
            Flag(_) => FieldKind::Flag,
            Json(_) => FieldKind::Json,
        }
    }

    /// Whether the record's own data can get into it.
    #[doc(hidden)]
    pub fn may_quote_record(self) -> bool {
        self.may_quote_record
    }

    /// The value of a field of any kind, as JSON spells it, but with a string as it is and not in
    /// quotes. Null is `None`.
    pub fn text(self, row: &Row) -> Option<Cow<'_, str>> {
        match self.reader {
            Id => Some(row.id.to_string().into()),
            Time(read) => read(row).map(|time| rfc3339::display(time).to_string().into()),
            Text(read) => read(row),
            Utf8(read) => str::from_utf8(read(row)?).ok().map(Cow::from),
            Base64(read) => read(row).filter(|bytes| str::from_utf8(bytes).is_err()).map(base64),
            U32(_) | U64(_) => self.number(row).map(|number| number.to_string().into()),
            Flag(read) => Some(if read(row) { "true" } else { "false" }.into()),
            Json(read) => {
                serde_json::to_string(&read(row)).ok().filter(|it| it != "null").map(Cow::from)
            }
        }
    }

    /// [`text`](Self::text) for PostgreSQL and its clients, whose text cannot hold NUL. Each is shown
    /// as `␀`, and a `_base64` field then has the exact bytes.
    #[doc(hidden)]
    pub fn sql_text(self, row: &Row) -> Option<Cow<'_, str>> {
        if let Base64(read) = self.reader
            && let Some(bytes) = read(row).filter(|bytes| bytes.contains(&0))
        {
            return Some(base64(bytes));
        }
        let text = self.text(row)?;
        Some(if text.contains('\0') { text.replace('\0', Field::NUL_SYMBOL).into() } else { text })
    }

    /// Its value, unless that is null or no number.
    pub fn number(self, row: &Row) -> Option<u64> {
        match self.reader {
            U32(read) => read(row).map(u64::from),
            U64(read) => read(row),
            _ => None,
        }
    }

    /// Its value, unless that is null or no flag.
    pub fn flag(self, row: &Row) -> Option<bool> {
        if let Flag(read) = self.reader { Some(read(row)) } else { None }
    }

    /// Its value, unless that is null or no time.
    pub fn time(self, row: &Row) -> Option<SystemTime> {
        if let Time(read) = self.reader { read(row) } else { None }
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Field").field(&self.name).finish()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = serializer.serialize_map(None)?;
        for field @ Field { name, reader, .. } in FIELDS {
            match reader {
                Id => json.serialize_entry(name, &self.id),
                Time(read) => json.serialize_entry(name, &read(self).map(Rfc3339)),
                Text(read) => json.serialize_entry(name, &read(self)),
                Utf8(_) | Base64(_) => json.serialize_entry(name, &field.text(self)),
                U32(read) => json.serialize_entry(name, &read(self)),
                U64(read) => json.serialize_entry(name, &read(self)),
                Flag(read) => json.serialize_entry(name, &read(self)),
                Json(read) => json.serialize_entry(name, &read(self)),
            }?;
        }
        json.end()
    }
}

fn base64(bytes: &[u8]) -> Cow<'_, str> {
    BASE64_STANDARD.encode(bytes).into()
}

#[derive(serde::Serialize)]
struct Rfc3339(#[serde(with = "rfc3339")] SystemTime);
