//! A set of lines or ids, spelled compactly enough to stand in a checkpoint.

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine as _};
use remand::RowId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A checkpoint is written whole at each commit, so a set past this size moves out of it.
const PAGE_BYTES: usize = 8 << 10;

/// Stored as the Base64 of the steps between its numbers, in postcard: close lines take a byte each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Set(Vec<u128>);

impl Set {
    pub(crate) fn contains(&self, number: impl Into<u128>) -> bool {
        self.0.binary_search(&number.into()).is_ok()
    }

    pub(crate) fn has_row(&self, row: RowId) -> bool {
        self.contains(Set::number_of(row))
    }

    pub(crate) fn number_of(row: RowId) -> u128 {
        Uuid::from(row).as_u128()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u128> {
        self.0.iter().copied()
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = RowId> {
        self.iter().map(|id| Uuid::from_u128(id).into())
    }

    /// Its text, if it has grown large enough for a checkpoint of its own.
    pub(crate) fn as_page(&self) -> Option<String> {
        Some(String::from(self.clone())).filter(|text| text.len() > PAGE_BYTES)
    }
}

impl Extend<u128> for Set {
    fn extend<I: IntoIterator<Item = u128>>(&mut self, numbers: I) {
        self.0.extend(numbers);
        self.0.sort();
        self.0.dedup();
    }
}

impl FromIterator<u128> for Set {
    fn from_iter<I: IntoIterator<Item = u128>>(numbers: I) -> Set {
        let mut set = Set::default();
        set.extend(numbers);
        set
    }
}

impl FromIterator<RowId> for Set {
    fn from_iter<I: IntoIterator<Item = RowId>>(rows: I) -> Set {
        rows.into_iter().map(Set::number_of).collect()
    }
}

impl From<Set> for String {
    fn from(Set(mut numbers): Set) -> String {
        let mut last = 0;
        numbers.iter_mut().for_each(|number| (*number, last) = (*number - last, *number));
        BASE64.encode(postcard::to_stdvec(&numbers).expect("a list of numbers has a length"))
    }
}

impl TryFrom<String> for Set {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Set, &'static str> {
        let read = || {
            let mut numbers: Vec<u128> = postcard::from_bytes(&BASE64.decode(text).ok()?).ok()?;
            let mut last = 0;
            for number in &mut numbers {
                last = number.checked_add(last)?;
                *number = last;
            }
            Some(Set(numbers))
        };
        read().ok_or("expected a set of numbers")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_set_comes_back_from_its_text(numbers: Vec<u128>) {
            let read = Set::try_from(String::from(Set::from_iter(numbers.clone()))).unwrap();
            prop_assert!(numbers.iter().all(|number| read.contains(*number)));
            prop_assert!(read.iter().all(|number| numbers.contains(&number)));
        }
    }
}
