//! Columns and keys that the settings do not know, and the line that would load each.

use std::collections::BTreeMap;
use std::num::NonZero;

use serde::{Deserialize, Serialize};

use crate::column::Column;
use crate::infer::{NewField, Proposed, toml_list};
use crate::read::{Layout, nearest};
use crate::settings::{Format, Settings};

/// Records whose keys are data would otherwise fill the memory.
const MAX_NAMES: usize = 100;
const MAX_NAME: usize = 256;
const MAX_VALUE: usize = 200;

/// What some records have that their settings do not know.
#[derive(Debug, Default)]
pub struct Drift(BTreeMap<String, BTreeMap<Occurrence, Seen>>);

/// Set if a header has the name several times.
type Occurrence = Option<NonZero<usize>>;

/// A column or key that is not loaded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unknown {
    /// A JSON Pointer, if it is nested.
    pub name: String,
    /// How many records have it.
    pub records: u64,
    /// A line for `columns`.
    pub add: String,
    /// Advice, if it looks like a new name of a declared column.
    pub renamed: Option<String>,
}

pub(crate) struct Sighting<'a> {
    pub(crate) name: &'a str,
    pub(crate) occurrence: Occurrence,
    pub(crate) is_nested: bool,
    pub(crate) layout: &'a Layout,
    pub(crate) records: u64,
}

#[derive(Debug)]
struct Seen {
    records: u64,
    is_nested: bool,
    format: Format,
    delimiter: u8,
    /// To guess its type by.
    values: Vec<String>,
    renamed: Option<String>,
}

impl Seen {
    fn add(&mut self, later: Seen) {
        self.records += later.records;
        let room = Drift::VALUES.saturating_sub(self.values.len());
        self.values.extend(later.values.into_iter().take(room));
    }
}

impl Drift {
    pub(crate) const VALUES: usize = 200;

    /// `absent` are the columns that those records have no value for.
    pub(crate) fn add<'a>(
        &mut self,
        Sighting { name, occurrence, is_nested, layout, records }: Sighting<'_>,
        values: impl Iterator<Item = impl AsRef<str>>,
        absent: impl Iterator<Item = &'a Column>,
    ) {
        let name = &name[..name.floor_char_boundary(MAX_NAME)];
        if !self.0.contains_key(name) && self.0.len() < MAX_NAMES {
            self.0.insert(name.to_owned(), BTreeMap::new());
        }
        let Some(of_name) = self.0.get_mut(name) else { return };
        let seen = of_name.entry(occurrence).or_insert_with(|| {
            let renamed = as_new_name(absent, name, is_nested);
            let (format, delimiter) = (layout.format, layout.dialect.delimiter);
            Seen { records: 0, is_nested, format, delimiter, values: Vec::new(), renamed }
        });
        seen.records += records;
        for value in values.take(Drift::VALUES.saturating_sub(seen.values.len())) {
            // Only a long value's kind matters.
            let short = match value.as_ref().trim() {
                long if long.len() > MAX_VALUE && long.starts_with(['{', '[']) => "[]",
                long if long.len() > MAX_VALUE => "\"text\"",
                short => short,
            };
            seen.values.push(short.to_owned());
        }
    }

    /// Takes in what later records had. Returns the names that are new.
    pub fn merge(&mut self, later: Drift) -> Vec<String> {
        let mut new = Vec::new();
        for (name, of_name) in later.0 {
            if let Some(known) = self.0.get_mut(&name) {
                for (occurrence, seen) in of_name {
                    match known.get_mut(&occurrence) {
                        Some(known) => known.add(seen),
                        None => _ = known.insert(occurrence, seen),
                    }
                }
            } else if self.0.len() < MAX_NAMES {
                new.push(name.clone());
                self.0.insert(name, of_name);
            }
        }
        new
    }

    /// The first hundred that were seen, by name.
    pub fn unknown(&self, settings: &Settings) -> Vec<Unknown> {
        let mut taken = settings.columns.iter().map(|column| column.name.clone()).collect();
        let describe = |(name, (&occurrence, seen)): (&String, (&Occurrence, &Seen))| {
            let Seen { is_nested, format, delimiter, ref values, .. } = *seen;
            let field = NewField { name, occurrence, is_nested, values, format, delimiter };
            let column = Proposed::later(&field, settings, &mut taken);
            Unknown {
                name: name.clone(),
                records: seen.records,
                add: column.keys(),
                renamed: seen.renamed.clone(),
            }
        };
        let all =
            self.0.iter().flat_map(|(name, of_name)| of_name.iter().map(move |it| (name, it)));
        all.map(describe).collect()
    }
}

/// Advice, if `name` is like that of one of these columns.
fn as_new_name<'a>(
    absent: impl Iterator<Item = &'a Column>,
    name: &str,
    is_nested: bool,
) -> Option<String> {
    let names = |column: &'a Column| if is_nested { &column.paths } else { column.source_names() };
    let last_key = |name: &str| name.rsplit('/').next().unwrap_or(name).to_owned();
    let (keys, columns): (Vec<_>, Vec<_>) = absent
        .flat_map(|column| names(column).iter().map(move |old| (last_key(old), column)))
        .unzip();
    let like = nearest(&last_key(name), &keys)?;
    let column = columns[keys.iter().position(|key| key.trim() == like)?];
    let all: Vec<_> = names(column).iter().map(String::as_str).chain([name]).collect();
    let key = if is_nested { "path" } else { "from" };
    Some(format!("if it is `{}` renamed, give that {key} = {}", column.name, toml_list(&all)))
}
