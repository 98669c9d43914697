//! A filter, as the store applies it to rows and to digests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memchr::memmem;
use remand_abi::matches_pattern;
use serde::{Deserialize, Serialize};

use super::digest::{Causes, Digest, Group, Tally};
use super::entry::{Entry, Undecodable};
use super::pack::Frame;
use super::{IdRange, Pack};
use crate::Status;

/// A row must meet every entry of every list.
///
/// An owner that passed over a condition would purge too much. So it refuses one that it does not
/// know, and a field is sent only when it is in use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Query {
    pub(crate) ids: IdRange,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tables: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) statuses: Vec<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) codes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) columns: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) operators: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) fingerprints: Vec<u64>,
    /// In lower case.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) texts: Vec<String>,
    /// Whether a count must be by cause too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) by_cause: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from_position: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) newest_first: bool,
    /// The owner sets this by itself.
    #[serde(skip)]
    pub(crate) spares_waiting: bool,
    /// Only a writer's own process asks for this, and for the very rows below.
    #[serde(skip)]
    pub(crate) partition: Option<u32>,
    #[serde(skip)]
    pub(crate) only: Option<Arc<BTreeSet<u128>>>,
}

impl Query {
    pub(crate) fn within(self, ids: IdRange) -> Query {
        Query { ids: self.ids.intersect(ids), ..self }
    }

    pub(super) fn matches(&self, frame: &Frame<'_>) -> Result<bool, Undecodable> {
        if !self.ids.contains(frame.id)
            || self.only.as_ref().is_some_and(|ids| !ids.contains(&frame.id))
        {
            return Ok(false);
        }
        let entry = frame.entry()?;
        let (record, failure) = (&entry.record, &entry.failure);
        let columns = failure.columns.iter().map(|column| &*column.name);
        Ok(self.admits(record.table, failure.code, entry.state.status, columns)
            && self.fingerprints.iter().all(|wanted| *wanted == entry.traits().fingerprint().0)
            && self.sources.iter().all(|source| source == record.source)
            && self.operators.iter().all(|operator| operator == record.operator)
            && self.partition.is_none_or(|wanted| {
                entry.message.as_ref().is_some_and(|it| it.partition == Some(wanted))
            })
            && self.from_position.is_none_or(|first| record.position >= Some(first))
            && self.texts.iter().all(|text| holds(&entry, text)))
    }

    /// The rows of `pack` that match, and the others.
    pub(super) fn split(&self, pack: &Pack) -> Result<(Pack, Pack), Undecodable> {
        let (mut matching, mut others) = (Pack::default(), Pack::default());
        for frame in pack.frames() {
            let frame = frame?;
            if self.matches(&frame)? { &mut matching } else { &mut others }
                .push(frame.id, frame.bytes);
        }
        Ok((matching, others))
    }

    pub(super) fn may_match(&self, digest: &Digest) -> bool {
        let has_cause = |group| {
            let causes = digest.causes.as_ref().and_then(|causes| causes.get(group));
            causes.is_none_or(|causes| self.fingerprints.iter().all(|it| causes.contains_key(it)))
        };
        digest.tallies.iter().any(|(group, tally)| {
            self.admits_group(group)
                && !self.ids.intersect(tally.ids).is_empty()
                && has_cause(group)
        })
    }

    /// Whether the digest alone shows that each of its rows matches.
    pub(super) fn matches_all(&self, digest: &Digest) -> bool {
        self.count(digest).is_some_and(|matching| matching.rows() == digest.rows())
    }

    /// The counts of the matching rows, if the digest alone can tell.
    pub(super) fn count(&self, digest: &Digest) -> Option<Digest> {
        let needs_rows =
            self.from_position.is_some() || self.partition.is_some() || self.only.is_some();
        if needs_rows
            || [&self.texts, &self.sources, &self.operators].iter().any(|it| !it.is_empty())
        {
            return None;
        }
        if self.by_cause || !self.fingerprints.is_empty() {
            return self.count_by_cause(digest.causes.as_ref()?);
        }
        let mut matching = Digest { causes: None, ..Digest::default() };
        for (group, tally) in digest.tallies.iter().filter(|(group, _)| self.admits_group(group)) {
            match self.ids.intersect(tally.ids) {
                ids if ids == tally.ids => _ = matching.tallies.insert(group.clone(), *tally),
                ids if ids.is_empty() => {}
                _ => return None,
            }
        }
        Some(matching)
    }

    fn count_by_cause(&self, all: &BTreeMap<Group, Causes>) -> Option<Digest> {
        let (mut tallies, mut matching) = (BTreeMap::new(), BTreeMap::new());
        for (group, causes) in all.iter().filter(|(group, _)| self.admits_group(group)) {
            let (mut kept, mut sum) = (Causes::new(), Tally { rows: 0, ids: IdRange::EMPTY });
            for (fingerprint, cause) in
                causes.iter().filter(|(it, _)| self.fingerprints.iter().all(|wanted| wanted == *it))
            {
                match self.ids.intersect(cause.tally.ids) {
                    ids if ids.is_empty() => {}
                    ids if ids == cause.tally.ids => {
                        cause.tally.add_to(&mut sum);
                        kept.insert(*fingerprint, *cause);
                    }
                    _ => return None,
                }
            }
            if sum.rows > 0 {
                tallies.insert(group.clone(), sum);
                matching.insert(group.clone(), kept);
            }
        }
        Some(Digest { tallies, bytes: 0, causes: Some(matching) })
    }

    fn admits_group(&self, group: &Group) -> bool {
        self.admits(
            &group.table,
            &group.code,
            group.status,
            group.columns.iter().map(String::as_str),
        )
    }

    fn admits<'a>(
        &self,
        table: &str,
        code: &str,
        status: Status,
        columns: impl Iterator<Item = &'a str> + Clone,
    ) -> bool {
        self.tables.iter().all(|wanted| wanted == table)
            && !(self.spares_waiting && status == Status::Waiting)
            && self.statuses.iter().all(|wanted| *wanted == status)
            && self.codes.iter().all(|pattern| matches_pattern(pattern, code))
            && self.columns.iter().all(|wanted| columns.clone().any(|column| column == wanted))
    }
}

fn holds(entry: &Entry<'_>, lowercase: &str) -> bool {
    let payloads = [entry.record.payload, entry.state.edited_payload].map(|it| it.map(|it| it.0));
    let key = entry.message.as_ref().and_then(|it| it.envelope.as_ref()?.key.as_deref());
    let mut parts =
        payloads.into_iter().chain([key, Some(entry.failure.message.as_bytes())]).flatten();
    parts.any(|part| memmem::find(&part.to_ascii_lowercase(), lowercase.as_bytes()).is_some())
}
