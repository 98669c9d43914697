//! Where a load starts, given its file's checkpoint.

use remand::Mark;
use remand_terminal::counted;

use super::checkpoint::{Attempt, Checkpoint, Load, Place, Recorded, Spent};
use super::likeness::Likeness;
use super::options::{IfLoaded, LoadOptions};
use super::supersede::Superseded;
use crate::delivery::reading::new_id;
use crate::error::{Error, Result};

pub(super) struct Start {
    /// Records that start before this line are passed over.
    pub(super) line: u64,
    pub(super) load: Load,
    /// The rows to take back first.
    pub(super) rewind: Option<(Mark, u64)>,
    /// The load that was under this name, and which of its open rows to dismiss.
    pub(super) supersedes: Option<(Load, Superseded)>,
    /// Whether the record on `line` was loaded in part, in a form that a second write cannot replace.
    pub(super) leaves_cut_record: bool,
    pub(super) note: Option<String>,
    /// An earlier one, whose rows must not be replayed.
    pub(super) attempt: Option<Attempt>,
    /// What stays true of the sink until an all-or-nothing file commits.
    pub(super) standing: Option<Checkpoint>,
}

/// All that the plan rests on, beside the checkpoint.
pub(super) struct Situation<'a> {
    pub(super) file: &'a str,
    pub(super) likeness: Likeness,
    pub(super) options: LoadOptions<'a>,
    /// The sink has been emptied or replaced since the checkpoint.
    pub(super) is_detached: bool,
    pub(super) upserts: bool,
    pub(super) is_all_or_nothing: bool,
    /// Each new file comes under the name of the last.
    pub(super) names_repeat: bool,
    /// The hash of the table's config.
    pub(super) config: u64,
}

impl Start {
    pub(super) fn fresh(config: u64) -> Start {
        let spent = Spent { config, ..Spent::default() };
        let recorded = Some(Recorded::default());
        Start {
            line: 0,
            load: Load { id: new_id(), spent, recorded, ..Load::default() },
            rewind: None,
            supersedes: None,
            leaves_cut_record: false,
            note: None,
            attempt: None,
            standing: None,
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

        let start = match (&self.likeness, self.options.if_loaded) {
            _ if last.is_only_attempt() => {
                let mut start = Start::fresh(self.config);
                start.load.supersedes = last.load.supersedes.or(last.load.began);
                start
            }
            // With nothing loaded, any file is the same so far, and its rows may be all that is left.
            (SameUntil(_), Resume | New | Force) if last.place.records == 0 => {
                self.anew(last, Superseded::None)
            }
            // One that had stopped, and is much the same, has been mended.
            (SameUntil(_) | Cut { .. } | Mended, Resume | New | Force)
                if self.names_repeat && last.finished =>
            {
                self.anew(last, Superseded::None)
            }
            (Overlapping | Other, Resume | New | Force) if self.names_repeat => {
                self.anew(last, Superseded::None)
            }
            (Other, Force) | (Mended | Overlapping | Other, New) => {
                self.anew(last, Superseded::None)
            }
            (Overlapping, Force) if self.upserts => {
                self.anew(last, Superseded::ByKey { keyless: false })
            }
            (_, Force) => self.anew(last, Superseded::FromLine(0)),
            (Same, _) if last.finished => return Ok(None),
            (Same, Resume | New) if self.is_detached && last.load.first_written.is_some() => {
                return self
                    .ask("its sink has been emptied or replaced since this load stopped", last);
            }
            (Same, _) => self.go_on(last.place.line, last.place, last)?,
            (SameUntil(place), Continue) => self.go_on(place.line, *place, last)?,
            (SameUntil(_), _) => {
                return self.ask("it has changed, though not in the part that was loaded", last);
            }
            (Cut { place, line, has_same_key }, how) if how == Continue || self.upserts => Start {
                supersedes: Some((last.load.clone(), Superseded::FromLine(*line))),
                leaves_cut_record: !has_same_key,
                ..self.go_on(*line, *place, last)?
            },
            (Cut { line, .. }, _) => {
                return self.refuse(&format!(
                    "it has grown, and line {line} was loaded before it was whole; --continue goes \
                     on from that line, and --force loads all of it again"
                ));
            }
            (Mended | Overlapping | Other, Continue) => {
                return self
                    .refuse("the part already loaded has changed, so it cannot be continued; --force loads it from its start");
            }
            (Mended | Overlapping, Resume) if !self.upserts => {
                return self.refuse(
                    "it has changed since it was loaded, and still has records that are in the sink. To send only corrections, use `remand replay --edited`. If it is a new file, say --new, or set repeated_name = \"new\". To load all of it again, say --force",
                );
            }
            (likeness, Resume) => {
                let superseded = match likeness {
                    Other => Superseded::None,
                    _ => Superseded::ByKey { keyless: matches!(likeness, Mended) },
                };
                let note =
                    "is not the file that was loaded under this name; loading it from its start";
                let start = self.anew(last, superseded);
                Start { note: Some(format!("{} {note}", self.file)), ..start }
            }
        };
        let is_standing = self.is_all_or_nothing && !self.is_detached && !last.is_only_attempt();
        let standing = is_standing.then(|| last.clone());
        Ok(Some(Start { attempt: last.attempt.clone(), standing, ..start }))
    }

    fn anew(&self, last: &Checkpoint, superseded: Superseded) -> Start {
        let mut start = Start::fresh(self.config);
        if superseded == Superseded::FromLine(0) {
            start.rewind = rewind(last);
            start.load.supersedes = last.load.supersedes.or(last.load.began);
        }
        Start { supersedes: Some((last.load.clone(), superseded)), ..start }
    }

    /// A start that reads nothing of a finished file, and only renews its checkpoint.
    pub(super) fn go_past_the_end(&self, last: &Checkpoint) -> Start {
        let start = self.start_at(last.place.line, last.place, last);
        Start { note: None, attempt: last.attempt.clone(), ..start }
    }

    /// `place` is where the checkpoint's records end in the file as it is now.
    fn go_on(&self, line: u64, place: Place, last: &Checkpoint) -> Result<Start> {
        let mut start = self.start_at(line, place, last);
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

    fn start_at(&self, line: u64, place: Place, last: &Checkpoint) -> Start {
        let mut load = last.load.clone();
        if load.id.is_empty() {
            load.id = new_id();
        }
        let listed = load.recorded.filter(|_| place.line_sum == last.place.line_sum);
        let since_line = line.max(last.place.line);
        let mut recorded = listed.unwrap_or(Recorded { since_line, ..Recorded::default() });
        recorded.lines = recorded.lines.iter().filter(|listed| *listed < line.into()).collect();
        load.recorded = Some(recorded);
        let note =
            (last.place.records > 0).then(|| format!("{}: going on from line {line}", self.file));
        Start { line, load, rewind: rewind(last), note, ..Start::fresh(self.config) }
    }

    fn ask<T>(&self, why: &str, last: &Checkpoint) -> Result<T> {
        self.refuse(&format!(
            "{why}; --continue goes on after the {} already loaded, and --force loads all \
             of it again",
            counted(last.place.records, "record")
        ))
    }

    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(Error::Mismatch(format!("{}: {why}", self.file)))
    }
}

fn rewind(last: &Checkpoint) -> Option<(Mark, u64)> {
    (!last.finished).then_some((last.mark, last.place.line))
}
