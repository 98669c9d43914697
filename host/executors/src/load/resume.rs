//! Where a load starts, given its file's checkpoint.

use remand::Mark;

use super::checkpoint::{Checkpoint, Load, Recorded, Spent};
use super::likeness::Likeness;
use super::options::{IfLoaded, LoadOptions};
use crate::error::{Error, Result};
use crate::saved::random_id;

pub(super) struct Start {
    /// Records that start before this line are passed over.
    pub(super) line: u64,
    pub(super) load: Load,
    /// The rows to take back first.
    pub(super) rewind: Option<(Mark, u64)>,
    /// The load whose open rows from `line` on are those of records that will now be read again.
    pub(super) supersedes: Option<Load>,
    /// Whether the record on `line` was loaded in part, in a form that a second write cannot replace.
    pub(super) leaves_cut_record: bool,
    pub(super) note: Option<String>,
}

/// All that the plan rests on, beside the checkpoint.
pub(super) struct Situation<'a> {
    pub(super) file: &'a str,
    pub(super) likeness: Likeness,
    pub(super) options: LoadOptions<'a>,
    /// The sink has been emptied or replaced since the checkpoint.
    pub(super) is_detached: bool,
    pub(super) upserts: bool,
    /// The hash of the table's config.
    pub(super) config: u64,
}

impl Start {
    pub(super) fn fresh(config: u64) -> Start {
        let spent = Spent { config, ..Spent::default() };
        let recorded = Some(Recorded::default());
        Start {
            line: 0,
            load: Load { id: random_id(), spent, recorded, ..Load::default() },
            rewind: None,
            supersedes: None,
            leaves_cut_record: false,
            note: None,
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.load.began.is_none()
    }
}

impl Situation<'_> {
    /// `None` if there is nothing to load.
    pub(super) fn plan(&self, last: &Checkpoint) -> Result<Option<Start>> {
        use IfLoaded::{Continue, Force, New, Resume};
        use Likeness::{Cut, Mended, Other, Overlapping, Same, SameUntil};

        let fresh = Start::fresh(self.config);
        let again =
            |fresh| Start { rewind: rewind(last), supersedes: Some(last.load.clone()), ..fresh };
        let saying =
            |note: &str, start| Start { note: Some(format!("{} {note}", self.file)), ..start };
        let start = match (&self.likeness, self.options.if_loaded) {
            // With nothing loaded, any file is the same so far, and its rows may be all that is left.
            (SameUntil(_), Resume | Force) if last.place.records == 0 => fresh,
            (Other | Overlapping { has_first: false }, Force) => fresh,
            (_, Force) => again(fresh),
            (Same, _) if last.finished => return Ok(None),
            (Same, Resume | New) if self.is_detached && last.load.first_written.is_some() => {
                return self
                    .ask("its sink has been emptied or replaced since this load stopped", last);
            }
            (Same, _) => self.go_on(last.place.line, last)?,
            (_, New) => fresh,
            (SameUntil(line), Continue) => self.go_on(*line, last)?,
            (SameUntil(_), _) => {
                return self.ask("it has changed, though not in the part that was loaded", last);
            }
            (Cut { line, has_same_key }, Continue) => Start {
                supersedes: Some(last.load.clone()),
                leaves_cut_record: !has_same_key,
                ..self.go_on(*line, last)?
            },
            (Cut { line, .. }, _) => {
                return self.refuse(&format!(
                    "it has grown, and line {line} was loaded before it was whole; --continue goes \
                     on from that line, and --force loads all of it again"
                ));
            }
            (Mended | Overlapping { .. } | Other, Continue) => {
                return self
                    .refuse("the part already loaded has changed, so it cannot be continued");
            }
            (Mended, _) if self.upserts => {
                saying("has changed since it was loaded; loading it from its start", again(fresh))
            }
            (Mended | Overlapping { .. }, _) if !self.upserts => {
                return self.refuse(
                    "it has changed since it was loaded, and still has records that are in the \
                     sink; `remand replay --edited` sends corrections alone, --new loads it as a \
                     new file, and --force loads it again in place of its error rows",
                );
            }
            (Mended | Overlapping { .. } | Other, _) => saying(
                "is not the file that was loaded under this name; loading it from its start",
                fresh,
            ),
        };
        Ok(Some(start))
    }

    /// A start that reads nothing of a finished file, and only renews its checkpoint.
    pub(super) fn go_past_the_end(&self, last: &Checkpoint) -> Start {
        Start { note: None, ..self.start_at(last.place.line, last) }
    }

    fn go_on(&self, line: u64, last: &Checkpoint) -> Result<Start> {
        let mut start = self.start_at(line, last);
        if last.finished || self.options.new_budget || start.load.spent.config != self.config {
            start.load.spent = Spent { config: self.config, ..Spent::default() };
        } else if let (Some(why), Likeness::Same) = (&last.over_budget, &self.likeness) {
            return Err(Error::Verdict(format!(
                "{} stopped at line {line}, {why}; neither it nor its table's config has changed \
                 since, so mend one of them, or go on with --new-budget",
                self.file
            )));
        }
        Ok(start)
    }

    fn start_at(&self, line: u64, last: &Checkpoint) -> Start {
        let mut load = last.load.clone();
        if load.id.is_empty() {
            load.id = random_id();
        }
        let recorded =
            load.recorded.get_or_insert(Recorded { since_line: line, ..Recorded::default() });
        recorded.lines = recorded.lines.iter().filter(|listed| *listed < line.into()).collect();
        let note =
            (last.place.records > 0).then(|| format!("{}: going on from line {line}", self.file));
        Start { line, load, rewind: rewind(last), note, ..Start::fresh(self.config) }
    }

    fn ask<T>(&self, why: &str, last: &Checkpoint) -> Result<T> {
        self.refuse(&format!(
            "{why}; --continue goes on after the {} records already loaded, and --force loads all \
             of it again",
            last.place.records
        ))
    }

    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(Error::Mismatch(format!("{}: {why}", self.file)))
    }
}

fn rewind(last: &Checkpoint) -> Option<(Mark, u64)> {
    (!last.finished).then_some((last.mark, last.place.line))
}
