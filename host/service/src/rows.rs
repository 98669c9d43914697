//! Reading rows, and changing them without a replay.

use std::time::SystemTime;

use remand::{Filter, Row, RowId, Status};

use crate::error::{Error, Result};
use crate::service::{Service, require_whole};

const IDS_AT_ONCE: usize = 4096;

/// The rows to act on.
#[derive(Debug)]
pub enum Chosen {
    /// Each is an id, or enough of its start.
    Ids(Vec<String>),
    /// All that match.
    Matching(Box<Filter>),
}

impl Service {
    /// The matching rows, read as they are needed.
    pub fn list(
        &self,
        filter: &Filter,
        limit: Option<usize>,
    ) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        Ok(self.errors()?.rows(filter).take(limit.unwrap_or(usize::MAX)).map(|row| Ok(row?)))
    }

    /// Returns a function to poll, which never waits for rows. Its first call gives the `last` rows
    /// that were there already, and each later one some of those that have arrived since.
    pub fn tail(
        &self,
        filter: &Filter,
        last: usize,
    ) -> Result<impl FnMut() -> Result<Vec<Row>> + use<>> {
        let now = SystemTime::now();
        let earlier = self.list(&filter.clone().until(now).newest_first(), Some(last))?;
        let mut earlier = earlier.collect::<Result<Vec<_>>>()?;
        earlier.reverse();
        let mut earlier = Some(earlier);
        let mut later = self.errors()?.follow(&filter.clone().since(now));
        Ok(move || Ok(earlier.take().map_or_else(&mut later, Ok)?))
    }

    /// The one row whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<Row> {
        // A row that is found is a whole answer, whatever writer was skipped on the way.
        let errors = self.errors()?.skipping_damage();
        let digits = prefix.trim().replace('-', "");
        let (first, last) = (format!("{digits:0<32}").parse(), format!("{digits:f<32}").parse());
        let ends = first.ok().zip(last.ok()).filter(|_| !digits.is_empty());
        let (first, last) = ends.ok_or_else(|| Error::NotAnId(prefix.to_owned()))?;
        let mut rows = errors.rows(&Filter::new().ids(first, last));
        match (rows.next().transpose()?, rows.next().transpose()?) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => {
                Err(Error::AmbiguousId { prefix: prefix.to_owned(), ids: [one.id, other.id] })
            }
            (None, _) => require_whole(&errors).and(Err(Error::NoSuchRow(prefix.to_owned()))),
        }
    }

    /// Gives up on those of the rows that are open or waiting, and returns how many. If an id is not
    /// found, no row changes.
    pub fn dismiss(&self, rows: &Chosen, reason: &str) -> Result<u64> {
        let errors = self.errors()?;
        self.change(rows, &[Status::Open, Status::Waiting], |ids| errors.dismiss(ids, reason))
    }

    /// Makes those of the rows that are waiting due now, and returns how many. Each still waits for
    /// the earlier ones of its key.
    pub fn hasten(&self, rows: &Chosen) -> Result<u64> {
        let errors = self.errors()?;
        self.change(rows, &[Status::Waiting], |ids| errors.hasten(ids))
    }

    /// Takes the dismissal of these rows back, and returns how many.
    pub fn reopen(&self, rows: &Chosen) -> Result<u64> {
        let errors = self.errors()?;
        self.change(rows, &[Status::Dismissed], |ids| errors.reopen(ids))
    }

    fn change(
        &self,
        rows: &Chosen,
        statuses: &[Status],
        change: impl Fn(Vec<RowId>) -> std::result::Result<u64, remand::Error>,
    ) -> Result<u64> {
        let rows = match rows {
            Chosen::Ids(prefixes) => {
                let ids = prefixes.iter().map(|prefix| Ok(self.find(prefix)?.id));
                return Ok(change(ids.collect::<Result<_>>()?)?);
            }
            Chosen::Matching(filter) => self.list(filter, None)?,
        };
        let fit = rows.filter(|row| !row.as_ref().is_ok_and(|row| !statuses.contains(&row.status)));
        let (mut ids, mut changed) = (fit.map(|row| Ok(row?.id)).peekable(), 0);
        while ids.peek().is_some() {
            changed += change(ids.by_ref().take(IDS_AT_ONCE).collect::<Result<_>>()?)?;
        }
        Ok(changed)
    }

    /// Removes the matching rows for good, and returns how many.
    pub fn purge(&self, filter: &Filter) -> Result<u64> {
        Ok(self.errors()?.purge(filter)?)
    }
}
