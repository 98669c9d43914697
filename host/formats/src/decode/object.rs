//! From the keys of a JSON record to the declared columns.

use std::collections::HashMap;

use super::cell::Cell;
use crate::column::{Column, ColumnType};
use crate::json::{Entries, string};
use crate::read::normalized;
use crate::rejection::Rejection;
use crate::settings::Settings;

/// The columns that each key feeds: by exact name, and failing that, ignoring case and outer spaces.
#[derive(Debug, Default)]
pub(super) struct Keys {
    exact: HashMap<String, Vec<usize>>,
    loose: HashMap<String, Vec<usize>>,
}

impl Keys {
    pub(super) fn new(columns: &[Column]) -> Keys {
        let mut keys = Keys::default();
        for (index, name) in columns.iter().map(Column::source_name).enumerate() {
            keys.exact.entry(name.to_owned()).or_default().push(index);
            keys.loose.entry(normalized(name)).or_default().push(index);
        }
        keys
    }
}

pub(super) fn cells<'a>(
    entries: &Entries<'a>,
    keys: &Keys,
    settings: &Settings,
) -> Result<Vec<Cell<'a>>, Rejection> {
    let mut values: Vec<Option<&str>> = vec![None; settings.columns.len()];
    let mut loose = Vec::new();
    for (position, (key, value)) in entries.iter().enumerate() {
        let in_order =
            settings.columns.get(position).is_some_and(|column| column.source_name() == key);
        if in_order && keys.exact.len() == values.len() {
            values[position] = Some(value);
        } else if let Some(columns) = keys.exact.get(&**key) {
            columns.iter().for_each(|column| values[*column] = Some(value));
        } else if let Some(columns) = keys.loose.get(&normalized(key)) {
            loose.extend(columns.iter().map(|column| (*column, key, *value)));
        } else if !settings.ignore_extra_columns {
            let message =
                format!("the key `{key}` is not declared, and ignore_extra_columns is false");
            return Err(Rejection::new("parse.columns", message));
        }
    }
    loose.retain(|(column, ..)| values[*column].is_none());
    for (column, key, value) in loose {
        if values[column].replace(value).is_some() {
            let message = format!("the key `{key}` is repeated in another case");
            return Err(Rejection::new("parse.duplicate_key", message));
        }
    }
    if !entries.is_empty() && values.iter().all(Option::is_none) {
        return Err(Rejection::new("parse.columns", "none of its keys is a declared column"));
    }
    let absent =
        settings.changes.iter().find(|it| it.keeps_absent).map_or(Cell::Null, |_| Cell::Absent);
    let cell =
        |(value, column): (Option<_>, _)| value.map_or(Ok(absent.clone()), |it| cell(it, column));
    values.into_iter().zip(&settings.columns).map(cell).collect()
}

pub(super) fn cell<'a>(value: &'a str, column: &Column) -> Result<Cell<'a>, Rejection> {
    match value {
        "null" => Ok(Cell::Null),
        json if column.kind == ColumnType::Json || !json.starts_with('"') => {
            Ok(Cell::Json(json.into()))
        }
        json => string(json).map(Cell::Text).ok_or_else(|| {
            Rejection::new(
                "parse.encoding",
                format!("{} holds half of a surrogate pair", column.name),
            )
        }),
    }
}
