//! The rows that a message has from its earlier deliveries, such as one at which it escalated.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use remand::{ErrorTable, Filter, RowId, Status};

use crate::delivery::{Batch, Disposition, Part, has_record};
use crate::error::Result;

/// How far the broker's clock may be ahead of a worker's.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// The open rows of one batch's messages, by the message's index.
#[derive(Default)]
pub(super) struct EarlierRows(BTreeMap<usize, Vec<Earlier>>);

struct Earlier {
    id: RowId,
    /// Otherwise the whole sink failed at this message.
    has_record: bool,
}

impl EarlierRows {
    /// Also leaves out the messages that wait, or that a replay has sent. No row is older than its message, so
    /// only those since `published` are read.
    pub(super) fn find(
        errors: &ErrorTable,
        table: &str,
        batch: &mut Batch,
        published: SystemTime,
    ) -> Result<EarlierRows> {
        let since = published.checked_sub(CLOCK_SKEW).unwrap_or(published);
        let mut found = EarlierRows::default();
        for row in errors.rows(&Filter::new().table(table).source(&batch.from.source).since(since))
        {
            let row = row?;
            let at =
                |sequence| batch.envelopes.binary_search_by_key(&sequence, |it| it.position).ok();
            let Some(index) = row.sequence.and_then(at) else { continue };
            let has_record = has_record(&row);
            // A stream that was made anew has other messages under the old numbers.
            if has_record && !row.is_original(batch.records.original(index)) {
                continue;
            }
            match row.status {
                Status::Open => {
                    found.0.entry(index).or_default().push(Earlier { id: row.id, has_record })
                }
                Status::Resolved | Status::Waiting if has_record => {
                    batch.dispositions[index] = Disposition::Passed
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Closes the rows of messages that are now committed. One that is recorded again keeps them
    /// all, as the fleet's table would take a closed one for the last word.
    pub(super) fn settle(&self, errors: &ErrorTable, part: &Part<'_>) -> Result<()> {
        let [mut resolved, mut dropped, mut parked] = [const { Vec::new() }; 3];
        for (index, rows) in self.0.range(part.records.clone()) {
            for Earlier { id, has_record } in rows {
                match part.batch.dispositions[*index] {
                    Disposition::Recorded(_) if *has_record => {}
                    Disposition::Waiting if *has_record => parked.push(*id),
                    Disposition::Dropped if *has_record => dropped.push(*id),
                    _ => resolved.push(*id),
                }
            }
        }
        errors.resolve(resolved)?;
        errors.dismiss(dropped, "dropped by the policy when it was delivered again")?;
        errors.dismiss(parked, "its record waits in another row")?;
        Ok(())
    }
}
