//! An Avro datum as JSON, which is what policies, people and the decoder see of it.
//!
//! A union is its value, bytes are base64, a decimal is a number, and a time is ISO 8601.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::logical::{Counted, decimal};

/// A writer's schema.
#[derive(Debug)]
pub struct AvroSchema {
    /// Those that it refers to, and then itself.
    parsed: Vec<Schema>,
    /// The parser forgets Connect's names of types, so they are read from the schema as it is written.
    written: Json,
    named: HashMap<String, Json>,
}

impl AvroSchema {
    /// `references` are all the schemas that it needs, in any order.
    pub fn parse(schema: &str, references: &[String]) -> Result<AvroSchema, String> {
        let (mut named, mut written) = (HashMap::new(), Json::Null);
        for text in references.iter().map(String::as_str).chain([schema]) {
            written = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
            qualify(&mut written, "", &mut named);
        }
        let (own, mut parsed) =
            Schema::parse_str_with_list(schema, references).map_err(|it| it.to_string())?;
        parsed.push(own);
        Ok(AvroSchema { parsed, written, named })
    }

    /// Fails with why the bytes are not one datum of this schema.
    pub fn to_json(&self, mut datum: &[u8]) -> Result<Vec<u8>, String> {
        let value = match self.parsed.last() {
            // The registry's serializers write such a value without its length.
            Some(Schema::Bytes) | None => Value::Bytes(std::mem::take(&mut datum).to_vec()),
            Some(own) => GenericDatumReader::builder(own)
                .writer_schemata(self.parsed.iter().collect())
                .and_then(|reader| reader.build())
                .and_then(|reader| reader.read_value(&mut datum))
                .map_err(|cause| cause.to_string())?,
        };
        if !datum.is_empty() {
            return Err(format!("it goes on past its end (extra bytes: {})", datum.len()));
        }
        let mut json = String::new();
        self.write(value, &self.written, &mut json)?;
        Ok(json.into_bytes())
    }

    fn write(&self, value: Value, schema: &Json, out: &mut String) -> Result<(), String> {
        let schema = schema.as_str().and_then(|name| self.named.get(name)).unwrap_or(schema);
        let text = |text: String| Json::from(text).to_string();
        let json = match value {
            Value::Union(branch, value) => {
                return self.write(*value, &schema[branch as usize], out);
            }
            Value::Record(fields) => {
                let types = (0..).map(|index| &schema["fields"][index]["type"]);
                return self.write_all(
                    "{}",
                    fields.into_iter().zip(types).map(|((k, v), of)| (Some(k), v, of)),
                    out,
                );
            }
            Value::Map(entries) => {
                let mut entries: Vec<_> = entries.into_iter().collect();
                // One record must always have the same payload.
                entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                return self.write_all(
                    "{}",
                    entries.into_iter().map(|(k, v)| (Some(k), v, &schema["values"])),
                    out,
                );
            }
            Value::Array(items) => {
                return self.write_all(
                    "[]",
                    items.into_iter().map(|v| (None, v, &schema["items"])),
                    out,
                );
            }
            Value::Int(count) | Value::Date(count) | Value::TimeMillis(count) => {
                counted(count.into(), schema)
            }
            Value::Long(count)
            | Value::TimeMicros(count)
            | Value::TimestampMillis(count)
            | Value::TimestampMicros(count)
            | Value::TimestampNanos(count)
            | Value::LocalTimestampMillis(count)
            | Value::LocalTimestampMicros(count)
            | Value::LocalTimestampNanos(count) => counted(count, schema),
            Value::Decimal(number) => {
                let unscaled = Vec::<u8>::try_from(&number).map_err(|cause| cause.to_string())?;
                let scale = schema["scale"].as_i64().map_or(Some(0), |it| it.try_into().ok());
                scale
                    .and_then(|scale| decimal(&unscaled, scale))
                    .ok_or("a decimal is empty or too long")?
            }
            Value::BigDecimal(number) => number.to_string(),
            Value::Bytes(bytes) | Value::Fixed(_, bytes) => text(BASE64_STANDARD.encode(bytes)),
            Value::Duration(duration) => text(BASE64_STANDARD.encode(<[u8; 12]>::from(duration))),
            Value::Float(number) if number.is_finite() => number.to_string(),
            Value::Double(number) if number.is_finite() => Json::from(number).to_string(),
            Value::Float(number) => text(number.to_string()),
            Value::Double(number) => text(number.to_string()),
            Value::String(string) | Value::Enum(_, string) => text(string),
            Value::Uuid(uuid) => text(uuid.to_string()),
            Value::Boolean(truth) => truth.to_string(),
            Value::Null => "null".into(),
        };
        out.push_str(&json);
        Ok(())
    }

    fn write_all<'s>(
        &self,
        brackets: &str,
        items: impl Iterator<Item = (Option<String>, Value, &'s Json)>,
        out: &mut String,
    ) -> Result<(), String> {
        out.push_str(&brackets[..1]);
        for (index, (key, value, schema)) in items.enumerate() {
            out.extend((index > 0).then_some(','));
            out.extend(key.map(|key| format!("{}:", Json::from(key))));
            self.write(value, schema, out)?;
        }
        out.push_str(&brackets[1..]);
        Ok(())
    }
}

/// A time if its schema names one, and otherwise the number.
fn counted(count: i64, schema: &Json) -> String {
    let names = ["connect.name", "logicalType"].into_iter().filter_map(|key| schema[key].as_str());
    let time = names.filter_map(Counted::named).next().and_then(|it| it.text(count));
    time.map_or_else(|| count.to_string(), |time| format!("\"{time}\""))
}

/// Gives every use of a named type its full name, and collects the definitions.
fn qualify(schema: &mut Json, namespace: &str, named: &mut HashMap<String, Json>) {
    let full = |name: &str, namespace: &str| match name.contains('.') || namespace.is_empty() {
        true => name.to_owned(),
        false => format!("{namespace}.{name}"),
    };
    match schema {
        Json::String(name) => *name = full(name, namespace),
        Json::Array(branches) => branches.iter_mut().for_each(|it| qualify(it, namespace, named)),
        Json::Object(keys) => {
            let own = keys.get("namespace").and_then(Json::as_str).unwrap_or(namespace);
            let name = keys.get("name").and_then(Json::as_str).map(|name| full(name, own));
            let inner =
                name.as_deref().map_or(namespace, |it| it.rsplit_once('.').map_or("", |it| it.0));
            for (key, part) in keys.iter_mut() {
                match (key.as_str(), part) {
                    ("items" | "values", part) => qualify(part, inner, named),
                    ("fields", Json::Array(fields)) => {
                        let types = fields.iter_mut().filter_map(|field| field.get_mut("type"));
                        types.for_each(|it| qualify(it, inner, named));
                    }
                    _ => {}
                }
            }
            named.extend(name.map(|name| (name, schema.clone())));
        }
        _ => {}
    }
}
