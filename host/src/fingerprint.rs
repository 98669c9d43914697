//! What tells one cause from another. The rule is part of the store's format: to change it takes a new
//! [`VERSION`], and a new index.

use std::fmt;
use std::str::FromStr;

use remand_abi::{Pair, shape_of};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const VERSION: u64 = 1;
const MAX_MESSAGE_WORDS: usize = 12;
/// A message can hold anything, so only so many bits of its shape count.
const MESSAGE_BITS: u32 = 10;

/// Names a cause: a group of rows that one fix would mend. It is the same on every machine.
///
/// It comes from a row's table, code and constraint, and from its first bad column with the shape of
/// that value, or else the shape of its message. A redacted row has no shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub(crate) u64);

/// What a fingerprint is made from.
pub(crate) struct Traits<'a> {
    pub(crate) table: &'a str,
    pub(crate) code: &'a str,
    pub(crate) columns: &'a [Pair<'a>],
    pub(crate) attributes: &'a [Pair<'a>],
    /// `None` if the row is redacted.
    pub(crate) message: Option<&'a str>,
}

impl Traits<'_> {
    pub(crate) fn constraint(&self) -> Option<&str> {
        self.attributes.iter().find(|it| it.name == "constraint").map(|it| &*it.value)
    }

    /// A constraint refuses a value for what it is, however it is spelled.
    pub(crate) fn shape(&self) -> Option<String> {
        let message = self.message.filter(|_| self.constraint().is_none())?;
        Some(self.columns.first().map_or_else(|| of_message(message), |it| shape_of(&it.value)))
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let column = self.columns.first().map(|it| &*it.name);
        let shape = self.shape().map(|shape| xxh3_64_with_seed(shape.as_bytes(), VERSION));
        let shape =
            shape.map(|hash| if column.is_some() { hash } else { hash >> (64 - MESSAGE_BITS) });
        let parts = [
            self.table,
            self.code,
            column.unwrap_or_default(),
            self.constraint().unwrap_or_default(),
        ];
        let start = shape.map_or(VERSION, |shape| !shape);
        Fingerprint(parts.iter().fold(start, |hash, part| xxh3_64_with_seed(part.as_bytes(), hash)))
    }
}

/// Its first words. What is quoted, in brackets, or anything but a plain word becomes `…`.
fn of_message(message: &str) -> String {
    let (mut words, mut closer) = (Vec::with_capacity(MAX_MESSAGE_WORDS), None);
    for word in message.split_whitespace() {
        let opened = word.chars().next().and_then(|first| match first {
            '`' | '"' | '\'' => Some(first),
            '(' => Some(')'),
            '[' => Some(']'),
            _ => None,
        });
        let is_inside = closer.or(opened).is_some();
        let rest = if closer.is_none() && opened.is_some() { &word[1..] } else { word };
        closer = closer.or(opened).filter(|closer| !rest.contains(*closer));
        let is_plain = word.trim_end_matches([':', ',', ';', '.']).chars().all(char::is_alphabetic);
        let word = if is_plain && !is_inside { word } else { "…" };
        if words.len() == MAX_MESSAGE_WORDS {
            break;
        } else if word != "…" || words.last() != Some(&word) {
            words.push(word);
        }
    }
    words.join(" ")
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Fingerprint, &'static str> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        number.map(Fingerprint).ok_or("expected a cause's fingerprint, which has 16 hex digits")
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Fingerprint, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_message_loses_what_it_quotes_and_counts() {
        let shapes =
            ["the key `a b` is repeated at 7", "the key `c` is repeated at 90"].map(of_message);
        assert_eq!(shapes, ["the key … is repeated at …"; 2]);
    }

    #[test]
    fn noise_makes_few_causes() {
        let (mut rng, mut causes) = (fastrand::Rng::with_seed(1), HashSet::new());
        for _ in 0..50_000 {
            let mut noise = |len, of: fn(&mut fastrand::Rng) -> char| {
                (0..len).map(|_| of(&mut rng)).collect::<String>()
            };
            let (value, message) =
                (noise(8, |rng| rng.char(' '..='~')), noise(8, fastrand::Rng::alphabetic));
            let columns = [Pair { name: "c".into(), value: value.into(), cut: false }];
            for columns in [&columns[..], &[]] {
                let traits = Traits {
                    table: "t",
                    code: "c",
                    columns,
                    attributes: &[],
                    message: Some(&message),
                };
                causes.insert(traits.fingerprint());
            }
        }
        assert!(causes.len() < 1500, "{}", causes.len());
    }
}
