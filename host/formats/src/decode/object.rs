//! From the keys of a JSON record to the declared columns.

use std::borrow::Cow;
use std::collections::HashMap;

use super::cell::{Cell, Cells, UnknownKey};
use crate::column::{Column, ColumnType};
use crate::json::{Entries, meant_as_path, members, string};
use crate::pointer::{below, steps};
use crate::read::normalized;
use crate::rejection::Rejection;
use crate::settings::Settings;

/// The columns that each key feeds: by exact name, and failing that, ignoring case and outer spaces.
#[derive(Debug, Default)]
pub(super) struct Keys {
    exact: Node,
    loose: HashMap<String, Vec<Feed>>,
    /// Whether each column has one key of its own.
    is_flat: bool,
    /// The columns with a name that may be meant as a path.
    dotted: Vec<(usize, String)>,
}

/// A column, and how good a key is for it. The lowest rank wins.
#[derive(Debug, Clone, Copy)]
struct Feed {
    column: usize,
    rank: usize,
}

#[derive(Debug, Default)]
struct Node {
    feeds: Vec<Feed>,
    inner: HashMap<String, Node>,
    is_ignored: bool,
}

impl Node {
    fn at(&mut self, route: Vec<String>) -> &mut Node {
        route.into_iter().fold(self, |node, key| node.inner.entry(key).or_default())
    }
}

impl Keys {
    pub(super) fn new(Settings { columns, ignore_columns, .. }: &Settings) -> Keys {
        let mut keys = Keys::default();
        for (index, column) in columns.iter().enumerate() {
            for (place, route) in column.routes().enumerate() {
                keys.exact.at(route).feeds.push(Feed { column: index, rank: 2 * place });
            }
            for (place, name) in column.source_names().iter().enumerate() {
                let feed = Feed { column: index, rank: 2 * place + 1 };
                keys.loose.entry(normalized(name)).or_default().push(feed);
                keys.dotted.extend(name.contains(['.', '/']).then(|| (index, name.clone())));
            }
        }
        keys.is_flat = keys.exact.inner.len() == columns.len()
            && columns.iter().all(|it| it.source_names().len() == 1 && it.paths.is_empty());
        for name in ignore_columns {
            keys.exact.at(steps(name).unwrap_or_else(|| vec![name.clone()])).is_ignored = true;
            keys.loose.entry(normalized(name)).or_default();
        }
        keys
    }
}

/// What has been found in one record so far.
struct Found<'a> {
    /// For each column, the best rank and its value.
    values: Vec<Option<(usize, &'a str)>>,
    /// Keys that were as good as another.
    ties: Vec<(Feed, String)>,
    unknown: Vec<UnknownKey<'a>>,
    has_path: bool,
}

impl<'a> Found<'a> {
    fn offer(&mut self, feeds: &[Feed], key: &str, json: &'a str) {
        for feed in feeds {
            match &mut self.values[feed.column] {
                Some((rank, _)) if *rank < feed.rank => {}
                Some((rank, _)) if *rank == feed.rank => self.ties.push((*feed, key.to_owned())),
                best => *best = Some((feed.rank, json)),
            }
        }
    }

    /// `is_known` says that a column takes all of an outer value, or that it is ignored.
    fn enter(
        &mut self,
        node: &Node,
        json: &'a str,
        pointer: &dyn Fn() -> String,
        is_known: bool,
    ) -> Result<(), Rejection> {
        self.offer(&node.feeds, "", json);
        if node.inner.is_empty() {
            return Ok(());
        }
        self.has_path = true;
        let is_known = is_known || node.is_ignored || !node.feeds.is_empty();
        let members = match members(json) {
            Some(members) => members?,
            None if json == "null" => {
                node.inner.keys().map(|key| (key.clone().into(), json)).collect()
            }
            None if is_known => Vec::new(),
            None => {
                let message =
                    format!("a path leads into `{}`, which is not an object here", pointer());
                return Err(Rejection::new("parse.columns", message));
            }
        };
        for (key, value) in members {
            match node.inner.get(&*key) {
                Some(inner) => self.enter(inner, value, &|| below(&pointer(), &key), is_known)?,
                None if is_known || json.starts_with('[') => {}
                None => self.unknown.push(UnknownKey {
                    name: Cow::Owned(below(&pointer(), &key)),
                    is_nested: true,
                    json: value,
                }),
            }
        }
        Ok(())
    }

    fn flaw(&self, entries: &Entries<'_>, keys: &Keys, settings: &Settings) -> Option<Rejection> {
        let is_best = |feed: &Feed| self.values[feed.column].is_some_and(|it| it.0 == feed.rank);
        let mut absent = keys.dotted.iter().filter(|(column, _)| self.values[*column].is_none());
        let why = if let Some((_, key)) = self.ties.iter().find(|(feed, _)| is_best(feed)) {
            let message = format!("the key `{key}` is repeated in another case");
            return Some(Rejection::new("parse.duplicate_key", message));
        } else if let Some(advice) = absent.find_map(|(_, name)| meant_as_path(entries, name)) {
            advice
        } else if let Some(key) = self.unknown.first().filter(|_| !settings.ignore_extra_columns) {
            format!("the key `{}` is not declared, and ignore_extra_columns is false", key.name)
        } else if !entries.is_empty() && !self.has_path && self.values.iter().all(Option::is_none) {
            "none of its keys is a declared column".to_owned()
        } else {
            return None;
        };
        Some(Rejection::new("parse.columns", why))
    }
}

pub(super) fn cells<'a>(
    entries: &Entries<'a>,
    keys: &Keys,
    settings: &Settings,
) -> Result<Cells<'a>, Rejection> {
    let values = vec![None; settings.columns.len()];
    let mut found = Found { values, ties: Vec::new(), unknown: Vec::new(), has_path: false };
    for (position, (key, json)) in entries.iter().enumerate() {
        let in_order = |column: &Column| column.source_names()[0] == *key;
        if keys.is_flat && settings.columns.get(position).is_some_and(in_order) {
            found.values[position] = Some((0, json));
        } else if let Some(node) = keys.exact.inner.get(&**key) {
            found.enter(node, json, &|| below("", key), false)?;
        } else if let Some(feeds) = keys.loose.get(&normalized(key)) {
            found.offer(feeds, key, json);
        } else {
            found.unknown.push(UnknownKey { name: key.clone(), is_nested: false, json });
        }
    }
    found.flaw(entries, keys, settings).map_or(Ok(()), Err)?;
    let cell = |(found, column): (&Option<(usize, &'a str)>, _)| {
        found.map_or_else(|| Ok(absent(settings)), |(_, json)| cell(json, column))
    };
    let values = found.values.iter().zip(&settings.columns).map(cell).collect::<Result<_, _>>()?;
    Ok(Cells { values, deletes: false, unknown: found.unknown })
}

/// For a column that a record does not mention.
pub(super) fn absent(settings: &Settings) -> Cell<'static> {
    if settings.changes.iter().any(|it| it.keeps_absent) { Cell::Absent } else { Cell::Null }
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
