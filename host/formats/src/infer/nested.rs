//! The fields of JSON records, as far down as they look like columns.

use std::collections::HashMap;

use super::tally::Tally;
use crate::json::{Entries, entries};
use crate::pointer::below;

/// An object with more keys than this is a map, and stays one value.
const MAX_NESTED_KEYS: usize = 100;
const MAX_KEYS: usize = 1600;
const MAX_DEPTH: usize = 6;

#[derive(Debug, Clone, Default)]
pub(super) struct Node {
    /// Its values that were not taken apart.
    tally: Tally,
    inner: Vec<(String, Node)>,
    places: HashMap<String, usize>,
    has_empty_text: bool,
}

impl Node {
    /// Returns whether all of its keys had room.
    pub(super) fn add_record(&mut self, record: Entries<'_>) -> bool {
        self.add_members(record, 0)
    }

    fn add_members(&mut self, members: Entries<'_>, depth: usize) -> bool {
        let room = if depth == 0 { MAX_KEYS } else { MAX_NESTED_KEYS };
        let mut has_room = true;
        for (key, json) in members {
            let is_data = depth > 0 && key.starts_with(|it: char| it.is_ascii_digit());
            if !self.places.contains_key(&*key) && self.inner.len() < room && !is_data {
                self.places.insert(key.to_string(), self.inner.len());
                self.inner.push((key.to_string(), Node::default()));
            }
            match self.places.get(&*key) {
                Some(place) => self.inner[*place].1.add(json, depth + 1),
                None => has_room = false,
            }
        }
        has_room
    }

    fn add(&mut self, json: &str, depth: usize) {
        let may_be_parted = json.starts_with('{')
            && depth < MAX_DEPTH
            && self.tally.is_empty()
            && !self.has_empty_text;
        let parted = may_be_parted.then(|| entries(json).ok()).flatten();
        if json == "null" {
            return;
        } else if json == "\"\"" && self.inner.is_empty() {
            self.has_empty_text = true;
            return;
        } else if parted.is_some_and(|it| self.add_members(it, depth)) {
            return;
        }
        self.tally.add(json);
        if !std::mem::take(&mut self.inner).is_empty() {
            self.places.clear();
            self.tally.add("{}");
        }
    }

    /// Each column's key, or its pointer if it is nested, whether it is, and its values.
    pub(super) fn leaves(&self) -> Vec<(String, bool, &Tally)> {
        let mut leaves = Vec::new();
        for (key, node) in &self.inner {
            match node.inner.is_empty() {
                true => leaves.push((key.clone(), false, &node.tally)),
                false => node.nested_leaves(&below("", key), &mut leaves),
            }
        }
        leaves
    }

    fn nested_leaves<'a>(&'a self, pointer: &str, leaves: &mut Vec<(String, bool, &'a Tally)>) {
        if self.inner.is_empty() {
            leaves.push((pointer.to_owned(), true, &self.tally));
        }
        self.inner.iter().for_each(|(key, node)| node.nested_leaves(&below(pointer, key), leaves));
    }
}
