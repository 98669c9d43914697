//! A JSON record's values, each left as it was written so that no number passes through a float.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::pointer::{below, steps};
use crate::rejection::Rejection;

const MAX_DEPTH: usize = 128;
pub(crate) const TOO_DEEP: &str = "it is nested more than 128 levels deep";

/// An object's keys, each with its value as JSON.
pub(crate) type Entries<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// The contents of a JSON string.
pub(crate) fn string(json: &str) -> Option<Cow<'_, str>> {
    match json.contains('\\') {
        true => serde_json::from_str::<String>(json).ok().map(Cow::Owned),
        false => json.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed),
    }
}

/// The keys and values of a record that is one sound object.
pub(crate) fn entries(record: &str) -> Result<Entries<'_>, Rejection> {
    let syntax = |error: serde_json::Error| {
        Rejection::new(
            "parse.syntax",
            format!("not JSON: {}", error.to_string().replace(" line 1 ", " ")),
        )
    };
    if !record.trim_ascii_start().starts_with('{') {
        serde_json::from_str::<IgnoredAny>(record).map_err(syntax)?;
        return Err(Rejection::new("parse.not_object", "it is JSON, but not an object"));
    }
    let Object(entries) = serde_json::from_str(record).map_err(syntax)?;
    if is_too_deep(record) {
        return Err(Rejection::new("parse.too_deep", TOO_DEEP));
    }
    let mut keys: Vec<&str> = entries.iter().map(|(key, _)| &**key).collect();
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => {
            Err(Rejection::new("parse.duplicate_key", format!("the key `{}` is repeated", pair[0])))
        }
        None => Ok(entries),
    }
}

/// An object's keys or an array's indexes, with their values. `None` for any other valid JSON.
pub(crate) fn members(json: &str) -> Option<Result<Entries<'_>, Rejection>> {
    if json.starts_with('{') {
        return Some(entries(json));
    }
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(Ok(items.iter().enumerate().map(|(at, it)| (at.to_string().into(), it.get())).collect()))
}

/// Advice for a name such as `actor.id`, if the record has a nested field there.
pub(crate) fn meant_as_path(record: &Entries<'_>, name: &str) -> Option<String> {
    let steps = steps(name).unwrap_or_else(|| name.split('.').map(str::to_owned).collect());
    let (first, rest) = steps.split_first().filter(|_| steps[0] != name)?;
    let outermost = record.iter().find(|(key, _)| key == first)?.1;
    rest.iter().try_fold(outermost, |json, step| {
        Some(members(json)?.ok()?.into_iter().find(|(key, _)| key == step)?.1)
    })?;
    let pointer = steps.iter().fold(String::new(), |pointer, step| below(&pointer, step));
    Some(format!(
        "`{name}` is not a key, but a nested field; give its column path = {pointer:?} in place of from"
    ))
}

/// For valid JSON.
pub(crate) fn is_too_deep(json: &str) -> bool {
    if json.len() <= 2 * MAX_DEPTH
        || memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_DEPTH).is_none()
    {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0usize, false, json.bytes());
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_DEPTH) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

struct Object<'a>(Entries<'a>);

/// Borrows where it can, which a bare `Cow` never does.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Object(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}
