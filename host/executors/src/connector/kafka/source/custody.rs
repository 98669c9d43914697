//! Waiting records that follow their partition.
//!
//! A shared sink has a copy of each, committed with the offset that passes it, and that copy is the
//! truth. A worker's waiting rows are made to agree with it whenever a partition comes or goes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use remand::{ErrorTable, Filter, Row, RowId, Status};

use super::checkpoint::Names;
use crate::delivery::{
    Disposition, Entry, GROUP, Job, Kind, Part, TENURE, follows_partition, rows_by_id,
};
use crate::error::{Error, Result};

/// A waiting row of this worker's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Local {
    offset: u64,
    attempts: u32,
    pub(super) id: RowId,
}

pub(super) struct Custody {
    pub(super) group: String,
    pub(super) topic: String,
    pub(super) rows: ErrorTable,
}

impl Custody {
    pub(super) fn partition_of(&self, row: &Row) -> Option<u32> {
        let is_ours = row.attributes.get(GROUP) == Some(&self.group)
            && row.source.as_ref() == Some(&self.topic);
        row.partition.filter(|_| is_ours && follows_partition(row))
    }

    /// This worker's waiting rows, by partition and in the order of their offsets.
    pub(super) fn survey(&self, table: &str) -> Result<BTreeMap<u32, Vec<Local>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for row in self.rows.rows(&Filter::new().table(table).status(Status::Waiting)) {
            let row = row?;
            if let Some(partition) = self.partition_of(&row) {
                all.entry(partition).or_default().push(Local::of(&row));
            }
        }
        all.values_mut().for_each(|rows| rows.sort_unstable());
        Ok(all)
    }

    /// Makes the rows of a claimed partition those that the sink has. Returns the entries that must
    /// then change.
    pub(super) fn reconcile(
        &self,
        job: &mut Job<'_>,
        names: &Names,
        partition: u32,
        tenure: u64,
        local: &[Local],
    ) -> Result<Vec<Entry>> {
        let saved = job.with_sink(|sink| sink.saved_under(&names.waiting(partition)))?;
        let mut kept =
            saved.into_iter().map(|(_, it)| decode(&it.checkpoint)).collect::<Result<Vec<_>>>()?;
        kept.sort_by_key(|row| row.sequence);

        // An operator may have dismissed some, and a run that was killed may have given some up.
        let unlisted = kept.iter().filter(|row| local.binary_search(&Local::of(row)).is_err());
        let settled = rows_by_id(&self.rows, unlisted.map(|row| row.id))?
            .into_iter()
            .filter(|row| matches!(row.status, Status::Open | Status::Dismissed));
        let settled: Vec<_> = settled.map(|row| row.id).collect();
        let gone = kept.extract_if(.., |row| settled.binary_search(&row.id).is_ok());
        let mut entries: Vec<Entry> = gone.map(|row| (name(names, &row), None)).collect();

        // A row can only join the end of its key's line, so all after the first difference are made anew.
        let same =
            kept.iter().zip(local).take_while(|(row, local)| Local::of(row) == **local).count();
        job.table.take_back(local[same..].iter().map(|it| it.id))?;
        for mut row in kept.drain(same..) {
            row.attributes.insert(TENURE.into(), tenure.to_string());
            row.id = job.parking.adopt(&row)?;
            entries.push(entry(names, &row));
        }
        Ok(entries)
    }

    /// The entries that a part makes, changes and removes.
    pub(super) fn entries(
        &self,
        names: &Names,
        partition: u32,
        part: &Part<'_>,
    ) -> Result<Vec<Entry>> {
        let (batch, mut entries, mut changed) = (part.batch, Vec::new(), Vec::new());
        for (index, disposition) in part.dispositions() {
            match (disposition, batch.kind) {
                (Disposition::Waiting, Kind::Due) if batch.kind_of_failure(index).is_none() => {}
                (Disposition::Waiting, _) => changed.extend(part.waiting.get(&index)),
                (_, Kind::Due) => entries.push((
                    format!("{}{}", names.waiting(partition), batch.envelopes[index].position),
                    None,
                )),
                _ => {}
            }
        }
        let rows = rows_by_id(&self.rows, changed.into_iter())?;
        entries.extend(
            rows.iter().filter(|row| row.status == Status::Waiting).map(|row| entry(names, row)),
        );
        Ok(entries)
    }
}

impl Local {
    fn of(row: &Row) -> Local {
        Local { offset: row.sequence.unwrap_or(0), attempts: row.attempts, id: row.id }
    }
}

fn name(names: &Names, row: &Row) -> String {
    format!("{}{}", names.waiting(row.partition.unwrap_or(0)), row.sequence.unwrap_or(0))
}

fn entry(names: &Names, row: &Row) -> Entry {
    (name(names, row), Some(BASE64_STANDARD.encode(row.to_bytes())))
}

fn decode(entry: &str) -> Result<Row> {
    let row = BASE64_STANDARD.decode(entry).ok().and_then(|bytes| Row::from_bytes(&bytes).ok());
    row.ok_or_else(|| {
        Error::environment(
            "a waiting record in the sink's checkpoints",
            "it is damaged or from a newer release",
        )
    })
}
