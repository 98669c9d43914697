//! The way into the waiting rows.

use std::borrow::Cow;
use std::time::Duration;

use remand_abi::{Backoff, Decision, Edit};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Parking;
use crate::attempts::Ticket;
use crate::error::{Error, Result};
use crate::guard::Action;
use crate::profile::ActiveProfile;
use crate::store::{Change, Entry, Parked, Wait, id_tick, now_millis};
use crate::table::row::Verdict;
use crate::table::settle::Case;
use crate::{Attempts, Context, Failure, Outcome, Row, RowId, Status};

/// Records that fail within so many milliseconds have the same jitter. Their rows lie side by side,
/// and cost far less to change if they come due together.
const JITTER_SPAN_MS: u64 = 250;

impl Parking {
    /// Like [`Table::handle`](crate::Table::handle), but a retry may say that it
    /// [parks](crate::Retry::parks). It does if the table has `retry.park`, the retry has a delay,
    /// and the failure has the whole record.
    ///
    /// With [`Attempts::of`] a row, no other row is made: that one changes at the next
    /// [`commit`](Self::commit). A waiting row that runs out of attempts becomes open, and only then
    /// spends the budget. One that escalates stays at the head of its key, and stays due.
    pub fn handle(&mut self, failure: &Failure<'_>, attempts: &mut Attempts) -> Result<Outcome> {
        let is_off = !self.is_forced && self.table.0.active.load().rules.parking.key.is_none();
        if is_off && attempts.ticket.is_none() {
            return self.table.handle(failure, attempts);
        }
        let table = self.table.clone();
        let (active, services) = (table.0.active.load(), &table.0.services);
        let mut ticket = attempts.ticket.as_deref().cloned().unwrap_or_default();
        let is_waiting = matches!(ticket.row, Some((_, Status::Waiting | Status::Resolved)));
        let is_on = is_waiting || self.is_forced || active.rules.parking.key.is_some();
        let can_wait = is_on && can_wait(&active, failure, &ticket);
        let failure = match ticket.is_only_copy {
            true => Cow::Owned(failure.clone().only_copy()),
            false => Cow::Borrowed(failure),
        };
        let case = Case {
            is_replay: ticket.is_replay,
            is_waiting,
            parking_jitter: can_wait.then(|| self.jitter()),
            ..Case::new(&active, &failure)
        };

        let mut wait = Wait::Nothing;
        ticket.to_park = None;
        let settled =
            table.0.desk.settle(case, attempts, |verdict| match (verdict.action, ticket.row) {
                (Action::Park(delay), _) => {
                    ticket.to_park = Some(waiting_row(verdict, &ticket, delay));
                    Ok(RowId::from_key(0))
                }
                (Action::Escalate(_), Some(row)) if is_waiting => {
                    let redacts = verdict.with_entry(Status::Open, |row| row.record.redacted);
                    if can_wait && !redacts {
                        let entry = waiting_row(verdict, &ticket, Duration::ZERO);
                        self.note(row, Change::Park { entry });
                    }
                    Ok(row.0)
                }
                (action, Some(row)) => {
                    let (entry, dropped) = (verdict.encoded(Status::Open), action == Action::Drop);
                    self.note(row, Change::FailAgain { entry, dropped });
                    Ok(row.0)
                }
                (_, None) => verdict.store(services, &mut wait),
            })?;
        if let (Outcome::Retry(retry), true) = (&settled.outcome, is_on) {
            ticket.edits.extend(retry.edits().iter().map(stored_edit));
            attempts.ticket = Some(Box::new(ticket));
        }
        services.wait_blocking(wait).map(|()| settled.outcome)
    }

    /// Stores the record of a retry that [parks](crate::Retry::parks), at the end of its key's line.
    /// Without a key it keeps no order, and a row that waits already keeps its place. A new row is
    /// durable after the next [`Engine::sync`](crate::Engine::sync).
    ///
    /// # Errors
    ///
    /// [`Error::TooManyWaiting`], or the store could not keep it. Do not commit the record.
    pub fn park(&mut self, key: Option<&[u8]>, attempts: &Attempts) -> Result<RowId> {
        let ticket = attempts.ticket.as_deref();
        let entry = ticket.and_then(|it| it.to_park.as_deref()).map(Entry::decode);
        let Some(Ok(entry)) = entry else {
            return Err(Error::mismatch("this record's last outcome was no retry that parks"));
        };
        let entry = Entry { repair: attempts.repair.clone(), ..entry };
        self.store(key, entry, ticket.and_then(|ticket| ticket.row))
    }

    /// Stores a record at the end of its key's line without asking the policy, as
    /// [`park`](Self::park) does. `record` is [`Failure::behind`] with the whole payload.
    ///
    /// # Errors
    ///
    /// As for `park`; or the table has become private while some of its rows wait.
    pub fn hold(&mut self, key: &[u8], record: &Failure<'_>, attempts: &Attempts) -> Result<RowId> {
        let table = self.table.clone();
        let active = table.0.active.load();
        let ticket = attempts.ticket.as_deref().cloned().unwrap_or_default();
        if let Some((row, Status::Waiting)) = ticket.row {
            return Ok(row);
        } else if !can_wait(&active, record, &ticket) {
            return Err(Error::mismatch(format!(
                "a record of table `{}` must wait behind another of its key, but may not be stored \
                 whole; send or dismiss the waiting rows first",
                table.name()
            )));
        }
        let verdict = Verdict {
            active: &active,
            failure: record,
            operator: record.operator,
            context: &Context {
                attempt: 0,
                replay: ticket.is_replay,
                ..Context::new(table.name())
            },
            decided: &Ok(Decision::retry(Backoff::NONE)),
            action: Action::Park(Duration::ZERO),
        };
        let parked = Parked { since_ms: None, ..parked(&verdict, Duration::ZERO) };
        verdict.with_entry(Status::Waiting, |row| {
            self.store(Some(key), Entry { parked: Some(parked), ..row.clone() }, ticket.row)
        })
    }

    /// Takes over a waiting row of another writer, with its key, attempts and time, and returns its
    /// new id. Give a key's rows in their order. `retry.max_waiting` refuses none of them.
    #[doc(hidden)]
    pub fn adopt(&mut self, row: &Row) -> Result<RowId> {
        let mut entry = row.entry();
        let parked = entry.parked.as_mut().filter(|_| row.table == self.table.name());
        let parked =
            parked.ok_or_else(|| Error::mismatch("this is not a waiting row of this table"))?;
        (parked.turn, parked.behind) = (None, None);
        self.append(entry)
    }

    /// Fails with [`Error::TooManyWaiting`] if so many more rows would pass `retry.max_waiting`.
    #[doc(hidden)]
    pub fn check_room(&self, rows: u64) -> Result<()> {
        let max_waiting = self.table.0.active.load().rules.parking.max_waiting;
        match self.waiting().saturating_add(rows) <= max_waiting {
            true => Ok(()),
            false => Err(Error::TooManyWaiting { table: self.table.name().into(), max_waiting }),
        }
    }

    fn store(
        &mut self,
        key: Option<&[u8]>,
        mut entry: Entry<'_>,
        row: Option<(RowId, Status)>,
    ) -> Result<RowId> {
        if !matches!(row, Some((_, Status::Waiting))) {
            self.check_room(1)?;
        }
        if let Some(parked) = &mut entry.parked {
            parked.line = key.map_or_else(|| fastrand::u64(..), |key| self.line(key));
            parked.turn = row.map(|_| id_tick(self.turns.next_now()));
        }
        if let Some(row) = row {
            self.note(row, Change::Park { entry: entry.encode() });
            return Ok(row.0);
        }
        self.append(entry)
    }

    fn append(&self, entry: Entry<'_>) -> Result<RowId> {
        let writer = self.table.0.services.writer()?;
        let (id, wait) = writer.allow_waiting().and_then(|()| writer.park(entry))?;
        writer.wait_blocking(wait).map(|()| RowId::from_key(id))
    }

    fn jitter(&self) -> f64 {
        let span = (now_millis() / JITTER_SPAN_MS).to_le_bytes();
        xxh3_64_with_seed(&span, self.seed ^ u64::from(std::process::id())) as f64 / u64::MAX as f64
    }
}

fn can_wait(active: &ActiveProfile, failure: &Failure<'_>, ticket: &Ticket) -> bool {
    failure.is_whole() && !active.is_private() && !ticket.is_redacted
}

fn waiting_row(verdict: &Verdict<'_>, ticket: &Ticket, delay: Duration) -> Vec<u8> {
    let new = verdict.decided.iter().filter(|_| verdict.action == Action::Park(delay));
    let edits = ticket.edits.iter().cloned().chain(new.flat_map(Decision::edits).map(stored_edit));
    verdict.encoded_as_waiting(Parked { edits: edits.collect(), ..parked(verdict, delay) })
}

/// Its line is left to [`Parking::store`].
fn parked(verdict: &Verdict<'_>, delay: Duration) -> Parked {
    let now = now_millis();
    Parked {
        line: 0,
        turn: None,
        due_ms: now.saturating_add(delay.as_nanos().div_ceil(1_000_000) as u64),
        since_ms: Some(now.saturating_sub(verdict.context.elapsed_ms())),
        is_only_copy: verdict.failure.is_only_copy,
        edits: Vec::new(),
        behind: None,
    }
}

fn stored_edit(edit: &Edit) -> (String, Option<String>) {
    (edit.field().to_owned(), edit.value().map(str::to_owned))
}
