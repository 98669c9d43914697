//! The durable record of one file's load: what the file is, how far it got, what it spent and how it
//! ended. The sink keeps it as JSON, and commits it with the rows. A field with a default is missing
//! from the checkpoints of earlier releases.

use remand::{Mark, Row};
use remand_formats::Record;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::sample::Sample;
use crate::delivery::{Batch, Disposition, Followup, Job, Part, Saved, Set, reading};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The hash of the file's bytes; empty for a pipe.
    pub(super) content: String,
    /// Whether the file ended with a line break, so that its last record was whole.
    #[serde(default)]
    pub(super) ends_line: bool,
    #[serde(flatten)]
    pub(super) place: Place,
    #[serde(flatten)]
    pub(super) load: Load,
    pub(crate) finished: bool,
    /// Why the record at `place` escalated, if it was for the budget.
    #[serde(default)]
    pub(super) over_budget: Option<String>,
    /// Error rows after this, from `place.line` on, are not committed.
    pub(super) mark: Mark,
    /// Covers every error row that is committed. A store that does not know it has lost some.
    #[serde(default)]
    pub(super) synced: Option<Mark>,
    #[serde(flatten)]
    pub(crate) followup: Followup,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) attempt: Option<Attempt>,
}

/// A load of an all-or-nothing file that has begun since, and of which the sink has nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) content: String,
    /// Its error rows are those after this, from `line` on.
    pub(super) mark: Mark,
    pub(super) line: u64,
}

/// What all the runs of one load hand on to each other.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Load {
    /// Its rows name it.
    pub(super) id: String,
    /// The command that last worked on it, which may have loaded other files too.
    pub(super) run: String,
    /// Error rows up to this are those of other loads.
    pub(super) began: Option<Mark>,
    /// Those after this, up to `began`, are of loads that this one has wholly taken the place of.
    pub(super) supersedes: Option<Mark>,
    /// The hash of the first record in the sink.
    pub(super) first_written: Option<u64>,
    pub(super) sample: Sample,
    pub(super) spent: Spent,
    pub(super) recorded: Option<Recorded>,
}

/// What a load has spent of its table's budget.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Spent {
    /// The hash of the table's config. Under another, the budget starts afresh.
    pub(super) config: u64,
    pub(super) failures: u64,
    pub(super) records: u64,
}

/// The lines whose records went to the error table, from which lost rows can be made again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Recorded {
    /// Earlier lines are not listed: an earlier release loaded them, or they have moved since.
    pub(super) since_line: u64,
    /// How many checkpoints of their own hold the older lines.
    pub(super) pages: u32,
    pub(super) lines: Set,
}

/// A point between two records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    /// Every record that starts before this line is settled.
    pub(super) line: u64,
    pub(super) records: u64,
    /// A hash of those records, which tells a file that grew from one that was replaced.
    pub(super) prefix: u64,
    /// The sum of their lines, which changes if they move.
    #[serde(default)]
    pub(super) line_sum: u64,
}

impl Place {
    #[inline]
    pub(super) fn pass(&mut self, record: &Record<'_>) {
        let prefix = self.prefix_after(xxh3_64(record.bytes));
        let line_sum = self.line_sum.wrapping_add(record.line);
        *self = Place { line: record.line + 1, records: self.records + 1, prefix, line_sum };
    }

    /// The prefix after one more record, whose own hash is `record`.
    #[inline]
    pub(super) fn prefix_after(&self, record: u64) -> u64 {
        record ^ self.prefix.rotate_left(1).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

impl Load {
    pub(super) fn add(&mut self, part: &Part<'_>) {
        let (Batch { records, envelopes, .. }, mut recorded) = (part.batch, Vec::new());
        for (index, disposition) in part.dispositions() {
            // A waiting record is on its way to the sink, and has a row meanwhile.
            if matches!(disposition, Disposition::Written | Disposition::Waiting) {
                self.first_written.get_or_insert_with(|| xxh3_64(records.original(index)));
                self.sample.offer(records.original(index));
            } else {
                self.spent.failures += 1;
            }
            if matches!(disposition, Disposition::Recorded(_) | Disposition::Waiting) {
                recorded.push(envelopes[index].position);
            }
        }
        self.spent.records += part.records.len() as u64;
        if let Some(so_far) = &mut self.recorded {
            so_far.lines.extend(recorded.into_iter().map(u128::from));
        }
    }

    /// Whether one of the file's error rows is this load's.
    pub(super) fn has_row(&self, row: &Row) -> bool {
        self.began.is_some_and(|began| !began.covers(row.id))
    }
}

impl Checkpoint {
    /// What the keys of a table's files start with.
    pub(crate) fn key_prefix(table: &str) -> String {
        format!("load {table} ")
    }

    pub(crate) fn key(table: &str, file: &str) -> String {
        Checkpoint::key_prefix(table) + file
    }

    pub(super) fn page_key(table: &str, file: &str, page: u32) -> String {
        format!("lines {table} {page} {file}")
    }

    /// That of a file which was passed over, as the sink has its records under another name.
    pub(super) fn of_repeat(content: &str, load: Load, mark: Mark) -> Checkpoint {
        Checkpoint {
            content: content.to_owned(),
            ends_line: true,
            place: Place::default(),
            load: Load { began: Some(mark), ..load },
            finished: true,
            over_budget: None,
            mark,
            synced: None,
            followup: Followup::default(),
            attempt: None,
        }
    }

    pub(super) fn to_json(&self, file: &str) -> Result<String> {
        serde_json::to_string(self).map_err(|cause| Error::environment(file, cause))
    }

    /// Whether it is there for its attempt alone.
    pub(super) fn is_only_attempt(&self) -> bool {
        self.attempt.is_some() && !self.finished && self.place.records == 0
    }

    pub(crate) fn read(saved: &Saved, file: &str) -> Result<Checkpoint> {
        serde_json::from_str(&saved.checkpoint).map_err(|_| damaged(file))
    }

    /// All the lines that its load lists as recorded.
    pub(crate) fn recorded_lines(&self, job: &mut Job<'_>, file: &str) -> Result<Set> {
        let Some(recorded) = &self.load.recorded else { return Ok(Set::default()) };
        let mut lines: Vec<u128> = recorded.lines.iter().collect();
        for page in 0..recorded.pages {
            let key = Checkpoint::page_key(job.table.name(), file, page);
            let saved = job.with_sink(|sink| sink.saved(&key))?;
            let page = saved.and_then(|saved| Set::try_from(saved.checkpoint).ok());
            lines.extend(page.ok_or_else(|| damaged(file))?.iter());
        }
        Ok(Set::from_iter(lines))
    }

    /// Whether a load has read the row's record again since, so that only a restored store can have
    /// the row open. `recorded` are this load's [`recorded_lines`](Self::recorded_lines).
    pub(crate) fn has_overtaken(&self, row: &Row, recorded: &Set) -> bool {
        let Load { id, supersedes, recorded: listed, .. } = &self.load;
        if reading::of(row).map(reading::load_of) == Some(id) {
            let settled = listed.as_ref().map_or(0..0, |listed| listed.since_line..self.place.line);
            return row
                .line
                .is_some_and(|line| settled.contains(&line) && !recorded.contains(line));
        }
        self.followup.superseded.has_row(row.id)
            || (!self.load.has_row(row) && supersedes.is_some_and(|since| !since.covers(row.id)))
    }

    /// Whether going on with this load reads the row's record again.
    pub(crate) fn will_read_again(&self, row: &Row) -> bool {
        let is_after = |mark: Mark, line| !mark.covers(row.id) && row.line >= Some(line);
        let is_pipe = self.content.is_empty();
        (!is_pipe && !self.finished && is_after(self.mark, self.place.line))
            || self.attempt.as_ref().is_some_and(|it| is_after(it.mark, it.line))
    }
}

fn damaged(file: &str) -> Error {
    let problem =
        "its checkpoint is damaged or from a newer release; --force loads it from its start";
    Error::environment(file, problem)
}
