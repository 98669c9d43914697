//! A policy's edit of a record that is JSON text. The rest of the text stays as it is, so no number
//! is rounded on the way.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use serde_json::Value;
use serde_json::value::RawValue;

/// `field` is a key of the object, or a path such as `lines.0.amount`. `None` if `json` is no object.
#[pyfunction]
pub(crate) fn edit_json(json: &str, field: &str, value: Option<&str>) -> Option<String> {
    let object = json.trim();
    let splice = |old: &str, new: &str| {
        let start = old.as_ptr().addr() - json.as_ptr().addr();
        [&json[..start], new, &json[start + old.len()..]].concat()
    };
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    let (parent, key) = match members.contains_key(field) {
        true => (object, field),
        false => nearest(object, field),
    };
    Some(match child(parent, key) {
        Some(old) => splice(old, &spelled_like(old, value)),
        None => {
            let inside = parent.strip_prefix('{')?.strip_suffix('}')?.trim();
            let comma = if inside.is_empty() { "" } else { "," };
            splice(
                parent,
                &format!("{{{inside}{comma}{}:{}}}", Value::from(key), Value::from(value)),
            )
        }
    })
}

/// The innermost object or array on the way, and what is left of the path.
fn nearest<'a, 'b>(mut parent: &'a str, mut path: &'b str) -> (&'a str, &'b str) {
    while let Some((first, rest)) = path.split_once('.')
        && let Some(next) = child(parent, first).filter(|it| it.starts_with(['{', '[']))
    {
        (parent, path) = (next, rest);
    }
    (parent, path)
}

fn child<'a>(parent: &'a str, key: &str) -> Option<&'a str> {
    let found: &RawValue = match parent.starts_with('[') {
        true => {
            serde_json::from_str::<Vec<_>>(parent).ok()?.get(key.parse::<usize>().ok()?).copied()?
        }
        false => serde_json::from_str::<BTreeMap<String, _>>(parent).ok()?.remove(key)?,
    };
    Some(found.get())
}

/// A number stays a number and a flag a flag, if the new text is one.
fn spelled_like(old: &str, new: Option<&str>) -> String {
    let read = |text: &str| serde_json::from_str(text).ok();
    match new.map(|text| (read(old), read(text), text)) {
        Some(
            (Some(Value::Number(_)), Some(Value::Number(_)), text)
            | (Some(Value::Bool(_)), Some(Value::Bool(_)), text),
        ) => text.to_owned(),
        _ => Value::from(new).to_string(),
    }
}
