//! Retries that wait in the error table while the job goes on.

mod due;
mod pace;
mod park;

use std::collections::BTreeMap;
use std::time::Instant;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::pace::Pace;
use super::handle::Table;
use crate::error::Result;
use crate::store::{Change, Ids};
use crate::{ErrorTable, RowId, Status};

/// Retries one record without stopping the rest, and keeps the order of each key.
///
/// Under `retry.park`, a record that is to be retried after a delay goes to the error table whole,
/// with status `waiting`. Later records of its key wait behind it. Each writer's waiting rows are
/// its own, so send all records of a key through one writer, and take up a table's due rows in one
/// place.
///
/// ```
/// # use remand::{Attempts, Class, Config, Engine, Error, Failure, Outcome, Parking};
/// # let (scratch, mut config) = (tempfile::tempdir()?, Config::default());
/// # config.store.path = scratch.path().join("errors");
/// # let mut sink = Vec::new();
/// # let mut is_locked = true;
/// # let mut write = |record: &[u8]| match record == b"ann: 1" && std::mem::take(&mut is_locked) {
/// #     true => Err(Failure::new(Class::Transient, "sink.locked", "the account is locked")),
/// #     false => Ok(sink.push(String::from_utf8_lossy(record).into_owned())),
/// # };
/// config.defaults.retry.park = Some(true);
/// let engine = Engine::open(config)?;
/// let mut parking = engine.table("orders")?.parking();
///
/// // Returns whether the record is in the sink.
/// let mut send = |parking: &mut Parking, key, record: &[u8], mut attempts| loop {
///     let Err(failure) = write(record) else { return Ok::<_, Error>(true) };
///     match parking.handle(&failure.payload(record), &mut attempts)? {
///         Outcome::Retry(retry) if retry.parks() => return parking.park(key, &attempts).map(|_| false),
///         Outcome::Retry(retry) => std::thread::sleep(retry.after()),
///         Outcome::Dropped | Outcome::Recorded(_) => return Ok(false),
///         Outcome::Escalated(escalation) => return Err(escalation.into()),
///     }
/// };
///
/// for record in [b"ann: 1", b"bob: 1", b"ann: 2"] {
///     let (key, attempts) = (&record[..3], Attempts::new());
///     match parking.holder(key)? {
///         Some(_) => _ = parking.hold(key, &Failure::behind().payload(record), &attempts)?,
///         None => _ = send(&mut parking, Some(key), record, attempts)?,
///     }
/// }
/// engine.sync()?; // Only now may the source's offset move.
///
/// while let Some(delay) = parking.next_due()? {
///     std::thread::sleep(delay);
///     for row in parking.due(1000)? {
///         let record = row.replay_payload().unwrap_or_default();
///         if parking.is_next(&row) && send(&mut parking, None, record, Attempts::of(&row))? {
///             parking.succeeded(row.id);
///         }
///     }
///     parking.commit()?;
/// }
/// assert_eq!(sink, ["bob: 1", "ann: 1", "ann: 2"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Parking {
    table: Table,
    /// Whether it parks without `retry.park`.
    is_forced: bool,
    /// Keeps the keys of different tables apart.
    seed: u64,
    /// Apart, since waiting rows are all this writer's, and to open the others takes time.
    of_waiting: BTreeMap<RowId, Change>,
    of_open: BTreeMap<RowId, Change>,
    /// Gives their turns to the rows that a replay parks.
    turns: Ids,
    pace: Pace,
    last_report: Option<Instant>,
}

impl Table {
    /// Starts to park this table's retries, and to take up those that are due. Its calls block, and
    /// those that need the store fail without one.
    pub fn parking(&self) -> Parking {
        Parking {
            table: self.clone(),
            is_forced: false,
            seed: xxh3_64(self.name().as_bytes()),
            of_waiting: BTreeMap::new(),
            of_open: BTreeMap::new(),
            turns: Ids::after(0),
            pace: Pace::default(),
            last_report: None,
        }
    }
}

impl Parking {
    /// Parks whatever `retry.park` says, for records that can be retried in no other way.
    #[must_use]
    #[doc(hidden)]
    pub fn always(self) -> Parking {
        Parking { is_forced: true, ..self }
    }

    /// How many of the table's rows wait in this engine's writer.
    pub fn waiting(&self) -> u64 {
        self.table.0.services.writer().map_or(0, |writer| writer.waiting(self.table.name()))
    }

    /// A waiting row with this key, if this engine's writer has one. A new record of the key must
    /// then go to [`hold`](Self::hold). For most other keys, this takes a few nanoseconds.
    #[inline]
    pub fn holder(&self, key: &[u8]) -> Result<Option<RowId>> {
        Ok(self.table.0.services.writer()?.holder(self.line(key))?.map(RowId::from_key))
    }

    /// Notes that the record of a [due](Self::due) row has reached its sink.
    pub fn succeeded(&mut self, row: RowId) {
        self.of_waiting.insert(row, Change::Resolve { replayed: false, repair: None });
    }

    /// Forgets what has been noted since the last commit about rows that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(RowId) -> bool) {
        self.of_waiting.retain(|row, _| keep(*row));
        self.of_open.retain(|row, _| keep(*row));
    }

    /// Makes what has been noted about rows that were read back durable, and returns how many
    /// changed. Until then they stay as they were, and a waiting one stays due.
    ///
    /// The sink cannot commit with it. So after a crash a record may come again, unless your sink
    /// keeps the ids of the rows that it has had.
    pub fn commit(&mut self) -> Result<u64> {
        self.commit_only(|_| true)
    }

    /// Commits what has been noted about the rows that `chosen` takes, and keeps the rest for later.
    #[doc(hidden)]
    pub fn commit_only(&mut self, mut chosen: impl FnMut(RowId) -> bool) -> Result<u64> {
        let services = &self.table.0.services;
        let [own, any] = [&mut self.of_waiting, &mut self.of_open]
            .map(|notes| notes.extract_if(.., |row, _| chosen(*row)).collect::<BTreeMap<_, _>>());
        let may_park = |change: &Change| matches!(change, Change::Park { .. } | Change::Return(_));
        if any.values().chain(own.values()).any(may_park) {
            services.writer()?.allow_waiting()?;
        }
        let mut changed = 0;
        if !any.is_empty() {
            changed += services.errors.amend(Some(self.table.name()), any)?;
        }
        if !own.is_empty() {
            changed += self.own_rows()?.amend(Some(self.table.name()), own)?;
        }
        Ok(changed)
    }

    fn note(&mut self, (row, status): (RowId, Status), change: Change) {
        match status {
            Status::Waiting => self.of_waiting.insert(row, change),
            Status::Resolved => self.of_waiting.insert(row, Change::Return(Box::new(change))),
            _ => self.of_open.insert(row, change),
        };
    }

    fn own_rows(&self) -> Result<ErrorTable> {
        let services = &self.table.0.services;
        Ok(services.errors.of_writer(services.writer()?.name()))
    }

    #[inline]
    fn line(&self, key: &[u8]) -> u64 {
        xxh3_64_with_seed(key, self.seed)
    }
}
