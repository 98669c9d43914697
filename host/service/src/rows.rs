//! Rows for people: one by its id, a page of them, or each as it arrives.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use remand::{Filter, Fingerprint, Row, RowId, Status};
use remand_executors::{FieldReader, Moment, Pipeline, RecordField, Selection};
use remand_terminal::shortened;
use serde::Serialize;

use crate::actions::{ANY_STATUS, Deed};
use crate::error::{Error, Result};
use crate::reading::Order;
use crate::service::{Missing, Service, require_whole};
use crate::text::{in_utc, place};

const RECORD_CHARS: usize = 200;
const HISTORY: usize = 100;
/// How late a row may reach the fleet's table, and still be seen by a tail.
const LATE: Duration = Duration::from_secs(60);

/// All that is known of one row.
#[derive(Debug, Serialize)]
pub struct RowDetail {
    /// The row, [for people](for_people).
    pub row: Row,
    /// Where its record came from.
    #[serde(rename = "where")]
    pub place: String,
    /// `None` unless it holds a whole record that can be split into its table's columns.
    pub fields: Option<Vec<RecordField>>,
    /// Whether its table has a `[load]` section.
    pub can_replay: bool,
    /// What has been done to it, the newest first.
    pub history: Vec<Deed>,
}

/// Some rows, the newest first.
#[derive(Debug, Serialize)]
pub struct RowPage {
    /// The rows.
    pub rows: Vec<RowLine>,
    /// The newest of those that follow.
    pub next: Option<RowId>,
    /// The writers whose rows are left out.
    pub missing: Vec<Missing>,
}

/// As much of a row as a list shows.
#[derive(Debug, Serialize)]
pub struct RowLine {
    id: RowId,
    #[serde(serialize_with = "in_utc")]
    time: SystemTime,
    table: String,
    status: Status,
    code: String,
    fingerprint: Fingerprint,
    #[serde(rename = "where")]
    place: String,
    message: String,
    record: String,
}

/// The row without its internal attributes.
pub fn for_people(mut row: Row) -> Row {
    row.attributes.retain(|name, _| !name.starts_with("remand."));
    row
}

impl RowLine {
    fn new(row: Row) -> RowLine {
        let record = row.edited_payload.as_deref().or(row.payload.as_deref()).unwrap_or_default();
        RowLine {
            id: row.id,
            time: row.id.time(),
            status: row.status,
            fingerprint: row.fingerprint(),
            place: place(&row),
            record: shortened(&String::from_utf8_lossy(record), RECORD_CHARS),
            table: row.table,
            code: row.code,
            message: row.message,
        }
    }
}

type Poll<'a> = Box<dyn FnMut() -> Result<Vec<Row>> + 'a>;

impl Service {
    /// The newest `limit` of the selected rows.
    pub fn page(&self, selection: &Selection, limit: usize) -> Result<RowPage> {
        let rows = self.list(selection, Order::Newest)?.take(limit.saturating_add(1));
        let mut rows = rows.map(|row| row.map(RowLine::new)).collect::<Result<Vec<_>>>()?;
        let next = rows.get(limit).map(|row| row.id);
        rows.truncate(limit);
        Ok(RowPage { rows, next, missing: self.missing() })
    }

    /// Returns a function to poll, which never waits for rows. Its first call gives the `last` rows
    /// that were there already, and each later one some of those that have arrived since.
    pub fn tail(&self, selection: &Selection, last: usize) -> Result<Poll<'_>> {
        let now = SystemTime::now();
        let mut later = self.follow(selection, now)?;
        let earlier = self.list(&selection.during(SystemTime::UNIX_EPOCH, now), Order::Newest)?;
        let mut earlier = earlier.take(last).collect::<Result<Vec<_>>>()?;
        earlier.reverse();
        let mut earlier = Some(earlier);
        Ok(Box::new(move || earlier.take().map_or_else(&mut later, Ok)))
    }

    fn follow(&self, selection: &Selection, start: SystemTime) -> Result<Poll<'_>> {
        if !self.is_fleet() {
            let mut poll = self.errors()?.follow(&selection.filter().since(start));
            return Ok(Box::new(move || Ok(poll()?)));
        }
        let (mut selection, mut seen) = (selection.clone(), BTreeSet::new());
        Ok(Box::new(move || {
            let since = start.max(SystemTime::now() - LATE);
            selection.since = selection.since.max(Some(Moment(since)));
            seen.retain(|id: &RowId| id.time() >= since);
            let mut new = Vec::new();
            let take = |id, _| new.extend(seen.insert(id).then_some(id));
            self.for_each_id(&selection, &ANY_STATUS, usize::MAX, take)?;
            Ok(self.fleet()?.rows(&new)?)
        }))
    }

    /// The one row whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<Row> {
        let digits = prefix.trim().replace('-', "");
        let (first, last) = (format!("{digits:0<32}").parse(), format!("{digits:f<32}").parse());
        let ends = first.ok().zip(last.ok()).filter(|_| !digits.is_empty());
        let (first, last) = ends.ok_or_else(|| Error::NotAnId(prefix.to_owned()))?;
        let rows = if self.is_fleet() {
            self.fleet()?.page(&Selection::default().within(first, last), false, 2)?.0
        } else {
            // A row that is found is a whole answer, whatever writer was skipped on the way.
            let errors = self.errors()?.skipping_damage();
            let rows = errors.rows(&Filter::new().ids(first, last)).take(2);
            let rows = rows.collect::<std::result::Result<Vec<_>, _>>()?;
            if rows.is_empty() { require_whole(&errors).map(|()| rows)? } else { rows }
        };
        let mut rows = rows.into_iter();
        match (rows.next(), rows.next()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => {
                Err(Error::AmbiguousId { prefix: prefix.to_owned(), ids: [one.id, other.id] })
            }
            (None, _) => Err(Error::NoSuchRow(prefix.to_owned())),
        }
    }

    /// The row that [`find`](Self::find) gives, with its fields and its history.
    pub fn detail(&self, prefix: &str) -> Result<RowDetail> {
        let row = self.find(prefix)?;
        let mut reader = self.field_reader(&row.table);
        Ok(RowDetail {
            place: place(&row),
            can_replay: reader.is_some(),
            fields: reader
                .as_mut()
                .and_then(|it| it.fields(&row, |name| self.layout(name).ok()?)),
            history: self.history(Some(row.id), HISTORY)?,
            row: for_people(row),
        })
    }

    /// `None` for a table without a sound `[load]` section, whose rows can still be read.
    pub(crate) fn field_reader(&self, table: &str) -> Option<FieldReader> {
        Pipeline::open(&self.config, table).ok().map(FieldReader::new)
    }
}
