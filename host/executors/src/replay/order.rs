//! Rows in the order of their records, which an upsert needs, and reading a file again.
//!
//! Within a batch, records that do not decode get their rows before those that the sink refuses.
//! So it is enough to look one batch ahead.

use std::collections::BTreeMap;

use remand::{Row, RowId, Rows};

use crate::delivery::{MAX_BYTES, are_read_alike, position};

pub(super) struct InSourceOrder {
    rows: Rows,
    batch_size: usize,
    /// By the run of rows that were read alike, and then by position.
    ahead: BTreeMap<(u64, Option<u64>, RowId), Box<Row>>,
    payload_bytes: usize,
    run: u64,
}

impl InSourceOrder {
    pub(super) fn new(rows: Rows, batch_size: usize) -> InSourceOrder {
        InSourceOrder { rows, batch_size, ahead: BTreeMap::new(), payload_bytes: 0, run: 0 }
    }

    fn is_a_batch_ahead(&self) -> bool {
        self.ahead.len() > self.batch_size || self.payload_bytes > 2 * MAX_BYTES
    }
}

impl Iterator for InSourceOrder {
    type Item = Result<Row, remand::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let size = |row: &Row| row.payload.as_ref().map_or(0, Vec::len);
        while !self.is_a_batch_ahead() {
            let row = match self.rows.next() {
                Some(Ok(row)) => row,
                Some(failed) => return Some(failed),
                None => break,
            };
            let last = self.ahead.last_key_value();
            let goes_on =
                |last: &Row| are_read_alike(last, &row) && last.partition == row.partition;
            self.run += u64::from(last.is_none_or(|(_, last)| !goes_on(last)));
            self.payload_bytes += size(&row);
            self.ahead.insert((self.run, position(&row), row.id), Box::new(row));
        }
        let (_, row) = self.ahead.pop_first()?;
        self.payload_bytes -= size(&row);
        Some(Ok(*row))
    }
}
