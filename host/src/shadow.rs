//! The failures on which a shadow policy disagrees. Many of them never get a row, so a writer keeps
//! counts and a few examples in a file of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;
use remand_abi::Decision;
use serde::{Deserialize, Serialize};

use crate::effect::effect;
use crate::failure::Failure;
use crate::repair::FieldChange;
use crate::sandbox::Fault;
use crate::text::{cut_str, rfc3339};

const FILE: &str = "shadow";
const EXAMPLES: usize = 5;
const MAX_TEXT: usize = 1024;
/// A table's further kinds count as one, with this for its code and its decisions.
const MAX_KINDS: usize = 100;
const OTHERS: &str = "(others)";

/// The failures with one code on which a table's policy and its shadow differ in one way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Disagreement {
    /// The table's name.
    pub table: String,
    /// The failures' code.
    pub code: String,
    /// The shadow policy, as the config names it.
    pub shadow: String,
    /// The policy's decision, in a few words.
    pub policy_said: String,
    /// The shadow's.
    pub shadow_said: String,
    /// How many there were.
    pub failures: u64,
    /// When the last one was.
    #[serde(with = "rfc3339")]
    pub last: SystemTime,
    /// The first five.
    pub examples: Vec<DisagreementExample>,
}

/// One failure of a [`Disagreement`]. Of a private table, it holds no value and no message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DisagreementExample {
    /// When it was.
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    /// Where its record came from.
    #[serde(rename = "where")]
    pub place: String,
    /// Its message.
    pub message: String,
    /// The policy's decision, with the values of its edits.
    pub policy_said: String,
    /// The shadow's.
    pub shadow_said: String,
}

/// One failure, with what the policy and then its shadow said.
pub(crate) struct Dissent<'a> {
    pub(crate) table: &'a str,
    pub(crate) shadow: &'a str,
    pub(crate) failure: &'a Failure<'a>,
    pub(crate) said: [&'a Result<Decision, Fault>; 2],
    pub(crate) is_private: bool,
}

/// One writer's. They only inform, so a file that cannot be read or written is passed over.
#[derive(Default)]
pub(crate) struct Disagreements(Mutex<Book>);

#[derive(Default, Serialize, Deserialize)]
struct Book {
    tables: BTreeMap<String, OfTable>,
    #[serde(skip)]
    has_changed: bool,
}

#[derive(Serialize, Deserialize)]
struct OfTable {
    /// Stands for the two policies and their settings.
    pairing: u64,
    kinds: Vec<Disagreement>,
}

impl Disagreements {
    pub(crate) fn read(writer: &Path) -> Disagreements {
        let saved = fs::read(writer.join(FILE)).unwrap_or_default();
        Disagreements(Mutex::new(serde_json::from_slice(&saved).unwrap_or_default()))
    }

    pub(crate) fn into_list(self) -> impl Iterator<Item = Disagreement> {
        self.0.into_inner().tables.into_values().flat_map(|table| table.kinds)
    }

    pub(crate) fn save(&self, writer: &Path) {
        let mut book = self.0.lock();
        if std::mem::take(&mut book.has_changed) {
            let (json, draft) = (serde_json::to_vec(&*book), writer.join("shadow.new"));
            drop(book);
            let written = json.map_err(Into::into).and_then(|json| fs::write(&draft, json));
            let _ = written.and_then(|()| fs::rename(draft, writer.join(FILE)));
        }
    }

    /// Forgets what was said of other policies than the table has now. `None` is no shadow.
    pub(crate) fn start(&self, table: &str, pairing: Option<u64>) {
        let mut book = self.0.lock();
        if book.tables.get(table).map(|it| it.pairing) != pairing {
            book.tables.remove(table);
            let fresh = pairing.map(|pairing| OfTable { pairing, kinds: Vec::new() });
            book.tables.extend(fresh.map(|fresh| (table.to_owned(), fresh)));
            book.has_changed = true;
        }
    }

    pub(crate) fn add(&self, dissent: &Dissent<'_>) {
        let (now, [ours, theirs]) = (SystemTime::now(), dissent.said.map(effect));
        let book = &mut *self.0.lock();
        let Some(OfTable { kinds, .. }) = book.tables.get_mut(dissent.table) else { return };
        let find = |kinds: &[Disagreement], key: [&str; 3]| {
            kinds.iter().position(|it| [&it.code, &it.policy_said, &it.shadow_said] == key)
        };
        let key = [&*dissent.failure.code, &ours, &theirs];
        let has_room = kinds.len() < MAX_KINDS || find(kinds, key).is_some();
        let key = if has_room { key } else { [OTHERS; 3] };
        let index = find(kinds, key).unwrap_or_else(|| {
            let [code, policy_said, shadow_said] = key.map(str::to_owned);
            kinds.push(Disagreement {
                table: dissent.table.to_owned(),
                shadow: dissent.shadow.to_owned(),
                failures: 0,
                last: now,
                examples: Vec::new(),
                code,
                policy_said,
                shadow_said,
            });
            kinds.len() - 1
        });
        let kind = &mut kinds[index];
        (kind.failures, kind.last, book.has_changed) = (kind.failures + 1, now, true);
        if kind.examples.len() < EXAMPLES {
            kind.examples.push(dissent.example(now));
        }
    }
}

impl Dissent<'_> {
    fn example(&self, time: SystemTime) -> DisagreementExample {
        let [policy_said, shadow_said] = self.said.map(|decided| {
            let shown = decided.iter().filter(|_| !self.is_private);
            let edits = shown.flat_map(|decision| FieldChange::all(self.failure, decision));
            let words = edits.fold(effect(decided), |words, edit| format!("{words}; {edit}"));
            cut_str(&words, MAX_TEXT).to_owned()
        });
        let message = if self.is_private { "(withheld)" } else { &self.failure.message };
        DisagreementExample {
            place: self.failure.origin.map_or("-".into(), |origin| origin.to_string()),
            message: cut_str(message, MAX_TEXT).to_owned(),
            time,
            policy_said,
            shadow_said,
        }
    }
}
