//! The attribute by which an error row says how its file was read, and in which load.

use std::collections::HashSet;

use remand::{ErrorTable, Row, Shelf};
use remand_formats::Layout;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};

pub(super) const ATTRIBUTE: &str = "remand.reading";
const SHELF: &str = "layouts";

/// The layouts that a job has put in its store.
#[derive(Default)]
pub(crate) struct SavedLayouts(HashSet<String>);

impl SavedLayouts {
    /// Saves a file's layout, and returns the attribute's value for this load.
    pub(crate) fn save(
        &mut self,
        store: &ErrorTable,
        layout: &Layout,
        load: &str,
    ) -> Result<String> {
        let json =
            serde_json::to_vec(layout).map_err(|cause| Error::environment("a layout", cause))?;
        let name = format!("{:016x}", xxh3_64(&json));
        let reading = format!("{name}-{load}");
        if !self.0.contains(&name) {
            layouts(store).get_or_insert(&name, &json)?;
            self.0.insert(name);
        }
        Ok(reading)
    }
}

pub(crate) fn of(row: &Row) -> Option<&str> {
    row.attributes.get(ATTRIBUTE).map(String::as_str)
}

pub(crate) fn load_of(reading: &str) -> &str {
    reading.rsplit('-').next().unwrap_or(reading)
}

/// The name of the layout of a row's file, if it came from one.
pub fn layout_name(row: &Row) -> Option<&str> {
    of(row)?.split('-').next()
}

/// Where a store keeps the layouts of the files that were loaded.
pub fn layouts(store: &ErrorTable) -> Shelf {
    store.shelf(SHELF)
}

/// An id for a load or a run. Later ones sort after earlier ones.
pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
