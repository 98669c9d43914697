//! The few ways to read that all others are made from, each from the store or from the fleet's table.

use std::collections::VecDeque;

use remand::{CauseRows, Disagreement, Row, RowId, Status, Summary};
use remand_executors::{Note, Selection, layouts};

use crate::error::Result;
use crate::service::Service;

/// Pages of the fleet's rows grow from the first size to the second.
const PAGES: (usize, usize) = (128, 1024);

/// Which rows come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Those that were recorded first.
    Oldest,
    /// Those that were recorded last.
    Newest,
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

impl Service {
    /// The selected rows, read as they are needed. Stop at the first error.
    pub fn list(&self, selection: &Selection, order: Order) -> Result<Rows<'_>> {
        if self.is_fleet() {
            return Ok(Box::new(self.rows_of_fleet(selection.clone(), order)));
        }
        let filter = selection.filter();
        let filter = if order == Order::Newest { filter.newest_first() } else { filter };
        Ok(Box::new(self.errors()?.rows(&filter).map(|row| Ok(row?))))
    }

    fn rows_of_fleet(
        &self,
        selection: Selection,
        order: Order,
    ) -> impl Iterator<Item = Result<Row>> {
        let (mut rest, mut page, mut size) = (Some(selection), VecDeque::new(), PAGES.0);
        let mut next = move || {
            while page.is_empty()
                && let Some(selection) = rest.take()
            {
                let read = self.fleet()?.page(&selection, order == Order::Newest, size)?;
                (page, rest, size) = (read.0.into(), read.1, PAGES.1.min(2 * size));
            }
            Ok(page.pop_front())
        };
        std::iter::from_fn(move || next().transpose())
    }

    pub(crate) fn get(&self, id: RowId) -> Result<Option<Row>> {
        self.list(&Selection::default().within(id, id), Order::Oldest)?.next().transpose()
    }

    /// Calls `take` with the id and table of the first `limit` rows that have one of `statuses`.
    pub(crate) fn for_each_id(
        &self,
        selection: &Selection,
        statuses: &[Status],
        limit: usize,
        mut take: impl FnMut(RowId, String),
    ) -> Result<()> {
        if self.is_fleet() {
            let found = self.fleet()?.ids(selection, statuses, limit.min(i64::MAX as usize))?;
            found.into_iter().for_each(|(id, table)| take(id, table));
            return Ok(());
        }
        // The index then passes over the others.
        let status = selection.status.or(if let [only] = statuses { Some(*only) } else { None });
        let rows = self.list(&Selection { status, ..selection.clone() }, Order::Oldest)?;
        let fit = rows.filter(|row| !row.as_ref().is_ok_and(|row| !statuses.contains(&row.status)));
        fit.take(limit).try_for_each(|row| row.map(|row| take(row.id, row.table)))
    }

    pub(crate) fn count_by_cause(&self, selection: &Selection) -> Result<Vec<CauseRows>> {
        match self.is_fleet() {
            true => Ok(self.fleet()?.causes(selection)?),
            false => Ok(self.errors()?.causes(&selection.filter())?),
        }
    }

    pub(crate) fn count(&self, selection: &Selection) -> Result<Summary> {
        match self.is_fleet() {
            true => Ok(self.fleet()?.summary(selection)?),
            false => Ok(self.errors()?.summary(&selection.filter())?),
        }
    }

    /// How a file was read. Without it, its rows' records are shown whole and are not replayed.
    pub(crate) fn layout(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.is_fleet() {
            true => Ok(self.fleet()?.notes(Note::Layout, Some(name))?.pop().map(Into::into)),
            false => Ok(layouts(self.errors()?).get(name)?),
        }
    }

    pub(crate) fn disagreements_of_each_writer(&self) -> Result<Vec<Disagreement>> {
        if !self.is_fleet() {
            return Ok(self.errors()?.disagreements()?);
        }
        let notes = self.fleet()?.notes(Note::Shadow, None)?;
        let read = |note: &String| serde_json::from_str::<Vec<_>>(note).unwrap_or_default();
        Ok(notes.iter().flat_map(read).collect())
    }
}
