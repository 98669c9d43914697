//! The one check: each record is accounted for as often as promised, the records of a key keep their
//! order, and the printed counts say what happened.

use std::collections::HashMap;

use serde_json::Value;

use super::record::{Decision, Flaw, Record, Written, key_of};
use super::sink::Keeps;
use super::source::{Counts, Promise};

/// What a user can see when a run has ended.
#[derive(Clone)]
pub(super) struct Evidence {
    pub(super) taken: Vec<Written>,
    pub(super) rows: Vec<Value>,
    pub(super) counts: Counts,
}

/// What a run should have done.
pub(super) struct Audit<'a> {
    pub(super) promise: Promise,
    pub(super) source_is_the_error_table: bool,
    pub(super) keeps: Keeps,
    pub(super) records: &'a [Record],
    /// How many records were settled before this run, and how many are to be after it.
    pub(super) settled_before: usize,
    pub(super) settled: usize,
    pub(super) cut: Option<Cut>,
}

/// The job was killed, or lost its source or its sink, with records in its hands.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// How many records the sink had committed when the audited run began.
    pub(super) committed: usize,
}

/// What an error row says of its record.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Standing {
    /// It is open, and no replay has tried it.
    Untried,
    Open(Flaw),
    /// It was dismissed, because a later record of its key was written.
    Outdated,
    Dismissed,
    Repaired,
    Resolved,
}

/// The error says what is wrong.
type Verdict<T = ()> = Result<T, String>;

impl Evidence {
    fn ids(&self) -> Vec<u64> {
        self.taken.iter().map(|written| written.id).collect()
    }

    fn has_overtaken(&self, record: &Record) -> bool {
        self.ids().into_iter().any(|id| overtakes(id, record))
    }
}

fn overtakes(id: u64, record: &Record) -> bool {
    id > record.id && key_of(id) == key_of(record.id)
}

fn for_the_sink(records: &[Record]) -> usize {
    records.iter().filter_map(Record::written).count()
}

impl Audit<'_> {
    pub(super) fn check(&self, evidence: &Evidence) -> Verdict {
        self.check_sink(evidence)
            .and_then(|()| self.check_order(evidence))
            .and_then(|()| self.check_rows(evidence))
            .and_then(|()| self.check_counts(evidence))
            .map_err(|finding| format!("{finding}; the sink has taken {:?}", evidence.ids()))
    }

    pub(super) fn may_repeat(&self) -> bool {
        self.cut.is_some() && self.promise == Promise::AtLeastOnce
    }

    fn has_lost_the_rest(&self) -> bool {
        self.cut.is_some() && self.promise == Promise::CommittedStays
    }

    /// The records that must be accounted for, and the others.
    pub(super) fn split(&self, evidence: &Evidence) -> (&[Record], &[Record]) {
        let last_taken = evidence.ids().into_iter().max().unwrap_or(0) as usize;
        let reached = if self.has_lost_the_rest() { last_taken } else { self.settled };
        self.records.split_at(reached.min(self.settled))
    }

    fn check_sink(&self, evidence: &Evidence) -> Verdict {
        let (settled, _) = self.split(evidence);
        let is_due = |taken: &Written| settled.iter().any(|it| it.written() == Some(*taken));
        if let Some(stranger) = evidence.taken.iter().find(|taken| !is_due(taken)) {
            return Err(format!("the sink should not have {stranger:?}"));
        }
        for record in settled.iter().filter(|record| record.written().is_some()) {
            let may_be_stale = self.keeps == Keeps::HighestVersion && self.may_repeat();
            match evidence.taken.iter().filter(|taken| taken.id == record.id).count() {
                0 if may_be_stale && evidence.has_overtaken(record) => {}
                0 => return Err(format!("the sink lacks {record:?}")),
                2.. if !self.may_repeat() => return Err(format!("the sink repeats {record:?}")),
                _ => {}
            }
        }
        Ok(())
    }

    fn check_order(&self, evidence: &Evidence) -> Verdict {
        if self.may_repeat() && self.keeps != Keeps::HighestVersion {
            return Ok(());
        }
        let mut last_of_key = HashMap::new();
        for id in evidence.ids() {
            // A sink without keys keeps the order of all records.
            let key = (self.keeps != Keeps::All).then(|| key_of(id));
            if last_of_key.insert(key, id) > Some(id) {
                return Err(format!("the order is wrong at record {id}"));
            }
        }
        Ok(())
    }

    fn check_rows(&self, evidence: &Evidence) -> Verdict {
        let mut standings = HashMap::<u64, Vec<Standing>>::new();
        for row in &evidence.rows {
            let (id, standing) = self.read_row(row).ok_or(format!("the rows include {row}"))?;
            standings.entry(id).or_default().push(standing);
        }
        let (settled, _) = self.split(evidence);
        for (index, record) in self.records.iter().enumerate() {
            let rows = standings.remove(&record.id).unwrap_or_default();
            let (are_right, state) = match index < settled.len() {
                true => (self.are_of_settled(record, &rows, evidence), "settled"),
                false => (self.are_of_unsettled(index, &rows), "unsettled"),
            };
            if !are_right {
                return Err(format!("the rows of the {state} {record:?} are {rows:?}"));
            }
        }
        Ok(())
    }

    /// `None` unless it holds a record's own bytes and position.
    fn read_row(&self, row: &Value) -> Option<(u64, Standing)> {
        let id = row["line"].as_u64().or(row["sequence"].as_u64())?;
        self.records.iter().find(|record| record.id == id && row["payload"] == record.json())?;
        let text = |key: &str| row[key].as_str().unwrap_or_default();
        let standing = match text("status") {
            "open" if self.source_is_the_error_table && row["replays"] == 0 => Standing::Untried,
            "open" if text("code") == "cast.invalid" => Standing::Open(Flaw::Undecodable),
            "open" if text("code").starts_with("sink.") => Standing::Open(Flaw::Refused),
            "dismissed" if text("note").contains("later record") => Standing::Outdated,
            "dismissed" => Standing::Dismissed,
            "repaired" => Standing::Repaired,
            "resolved" => Standing::Resolved,
            _ => return None,
        };
        Some((id, standing))
    }

    fn are_of_settled(&self, record: &Record, rows: &[Standing], evidence: &Evidence) -> bool {
        use Standing::{Dismissed, Open, Outdated, Repaired, Resolved};
        // A replay must not put a record over a later one of its key.
        let is_outdated = self.keeps == Keeps::LastWritten && evidence.has_overtaken(record);
        let are_only = |standing| {
            let is_few_enough = rows.len() == 1 || self.may_repeat();
            is_few_enough && rows.contains(&standing) && rows.iter().all(|row| *row == standing)
        };
        match record.flaw {
            Some((_, Decision::Escalate | Decision::Stall)) => false,
            Some((flaw, Decision::Record)) => {
                are_only(if is_outdated { Outdated } else { Open(flaw) })
            }
            Some((_, Decision::Drop)) if self.source_is_the_error_table => {
                are_only(Dismissed) || is_outdated && are_only(Outdated)
            }
            _ if self.source_is_the_error_table => are_only(Resolved),
            None | Some((_, Decision::Drop)) => rows.is_empty(),
            // When a message goes through, the rows of its earlier deliveries are resolved.
            Some((_, Decision::Repair)) if self.may_repeat() => {
                rows.contains(&Repaired) && rows.iter().all(|it| [Resolved, Repaired].contains(it))
            }
            Some(_) if record.has_escalated && self.promise == Promise::AtLeastOnce => {
                rows == [Resolved, Repaired]
            }
            Some((_, Decision::Repair)) => are_only(Repaired),
        }
    }

    fn are_of_unsettled(&self, index: usize, rows: &[Standing]) -> bool {
        match self.records[index].flaw {
            Some((flaw, Decision::Escalate)) if index == self.settled => {
                rows == [Standing::Open(flaw)]
            }
            // Rows are durable before their batch commits, and no run reads this one again.
            Some((flaw, Decision::Record | Decision::Repair)) if self.has_lost_the_rest() => {
                rows.is_empty() || rows == [Standing::Open(flaw)]
            }
            _ if self.source_is_the_error_table => rows == [Standing::Untried],
            _ => rows.is_empty(),
        }
    }

    fn check_counts(&self, Evidence { taken, counts, .. }: &Evidence) -> Verdict {
        let Some(Cut { committed }) = self.cut else {
            let truth = self.true_counts(self.settled_before, counts);
            return (*counts == truth)
                .then_some(())
                .ok_or(format!("the counts are {counts:?}, and not {truth:?}"));
        };
        let sent = committed + counts.written as usize;
        let match_the_sink = match self.keeps {
            // A stale version counts as written.
            Keeps::HighestVersion => sent >= taken.len(),
            Keeps::All | Keeps::LastWritten => sent == taken.len(),
        };
        let match_the_source = match self.promise {
            Promise::CommittedStays => counts.read == 0,
            // The run took up all that follows some record, and nothing else.
            Promise::ExactlyOnce if !self.source_is_the_error_table => {
                (0..=self.settled).any(|from| *counts == self.true_counts(from, counts))
            }
            // Which failures come again depends on what the job had told its source.
            Promise::ExactlyOnce | Promise::AtLeastOnce => true,
        };
        (counts.read == counts.written + counts.failed && match_the_sink && match_the_source)
            .then_some(())
            .ok_or(format!("the counts are {counts:?}, after {committed} were committed"))
    }

    /// Of a run that began at the index `from`, in the form of those that it has `printed`.
    fn true_counts(&self, from: usize, printed: &Counts) -> Counts {
        let (earlier, own) = self.records[..self.settled].split_at(from);
        let next = self.records.get(self.settled).and_then(Record::decision);
        let escalated = usize::from(next == Some(Decision::Escalate));
        let read = (own.len() + self.read_again(earlier) + escalated) as u64;
        let written = for_the_sink(own) as u64;
        let dropped = own.iter().filter(|it| it.decision() == Some(Decision::Drop)).count() as u64;
        Counts {
            read,
            written,
            failed: read - written,
            dropped: printed.dropped.and(Some(dropped)),
        }
    }

    /// How many of the records that earlier runs settled still had an open row for a replay to read.
    fn read_again(&self, earlier: &[Record]) -> usize {
        let was_outdated = |record| {
            let mut written = earlier.iter().filter_map(Record::written);
            self.keeps == Keeps::LastWritten && written.any(|it| overtakes(it.id, record))
        };
        let recorded = earlier.iter().filter(|record| record.decision() == Some(Decision::Record));
        recorded.filter(|record| self.source_is_the_error_table && !was_outdated(record)).count()
    }
}
