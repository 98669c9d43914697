//! An action on exactly the rows that were there when it was planned.

use std::collections::{BTreeSet, HashMap};

use remand::RowId;
use remand_executors::{Correction, Pipeline, ReplayOptions, Selection};
use uuid::Uuid;

use super::action::{Action, Resend};
use super::deed::Deed;
use super::journal::{self, Entry};
use super::outcome::Outcome;
use crate::error::{Error, Result};
use crate::service::Service;
use crate::supervisor::{Ended, Supervisor};

const IDS_AT_ONCE: usize = 4096;
const CHANGED_SINCE: &str = "they have changed since they were chosen";

/// An action, and the rows that it can change.
#[derive(Debug)]
pub struct Plan {
    pub(crate) selection: Selection,
    pub(crate) action: Action,
    /// In order.
    pub(crate) rows: Vec<RowId>,
    pub(crate) tables: BTreeSet<String>,
}

/// What became of a plan.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each action")]
pub enum Carried {
    /// It is carried out, as far as it got.
    Out(Ended<Outcome>),
    /// The fleet's workers are asked. [`Service::deed`] says how far they have come.
    Asked(Uuid),
}

impl Plan {
    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.rows.len() as u64
    }

    /// The table of a replay's rows.
    pub fn replays_into(&self) -> Option<&str> {
        self.table().ok()?.filter(|_| matches!(self.action, Action::Replay(_)))
    }

    /// Its rows lie within this, which spares a replay or a purge the rest.
    pub(super) fn narrowed(&self) -> Selection {
        let ends = self.rows.first().zip(self.rows.last());
        ends.map_or(self.selection.clone(), |(first, last)| self.selection.within(*first, *last))
    }

    /// The one table of a replay, unless it has no rows.
    pub(crate) fn table(&self) -> Result<Option<&str>> {
        if self.tables.len() > 1 {
            let problem =
                "a replay goes into one sink, and these rows are of several tables; choose one";
            return Err(Error::Mismatch(problem.into()));
        }
        Ok(self.tables.first().map(String::as_str))
    }

    pub(crate) fn options(&self, resend: &Resend, dry_run: bool) -> Result<ReplayOptions> {
        let edited = match (&resend.record, &self.rows[..]) {
            (None, _) | (_, []) => None,
            (Some(record), [only]) => Some(HashMap::from([(
                *only,
                Correction::new(Some(record.clone().into()), None, true),
            )])),
            _ => {
                return Err(Error::Mismatch(
                    "a whole record can replace that of one row only".into(),
                ));
            }
        };
        Ok(ReplayOptions {
            filter: self.narrowed().filter(),
            only: Some(self.rows.clone()),
            fixes: resend.fixes.clone(),
            keep_existing: resend.keep_existing,
            resend: resend.resend,
            edited,
            dry_run,
            ..ReplayOptions::default()
        })
    }
}

impl Service {
    /// Chooses the first `limit` of the selected rows that `action` can change.
    pub fn plan(&self, selection: &Selection, action: Action, limit: usize) -> Result<Plan> {
        let statuses = action.statuses(selection.status);
        let (mut rows, mut tables) = (Vec::new(), BTreeSet::new());
        self.for_each_id(selection, statuses, limit, |id, table| {
            rows.push(id);
            tables.insert(table);
        })?;
        Ok(Plan { selection: selection.clone(), action, rows, tables })
    }

    /// Chooses rows by their ids, or the start of each. All must exist.
    pub fn plan_by_ids(&self, ids: &[String], action: Action) -> Result<Plan> {
        let (mut rows, mut tables) = (BTreeSet::new(), BTreeSet::new());
        for id in ids {
            let row = self.find(id)?;
            if action.statuses(None).contains(&row.status) {
                rows.insert(row.id);
                tables.insert(row.table);
            }
        }
        Ok(Plan { selection: Selection::default(), action, rows: Vec::from_iter(rows), tables })
    }

    /// What the plan would do. A replay is tried against the real sink, and changes nothing.
    pub fn preview(&self, plan: &Plan, supervisor: &mut dyn Supervisor) -> Result<Ended<Outcome>> {
        let Action::Replay(resend) = &plan.action else {
            return Ok(Ended { report: Outcome::changed(plan.rows()), error: None });
        };
        let Some(table) = plan.table()? else { return Ok(Ended::default()) };
        let options = plan.options(resend, true)?;
        let Ended { report, error } = match self.is_fleet() {
            true => self.try_on_fleet(table, &plan.rows, options, supervisor)?,
            false => self.send_again(table, options, None, supervisor)?,
        };
        Ok(accounted(plan, Outcome::of(&report), error))
    }

    /// Carries the plan out in the name of `by`, or asks the fleet's workers to.
    pub fn carry_out(
        &self,
        plan: &Plan,
        by: &str,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Carried> {
        if plan.rows.is_empty() {
            return Ok(Carried::Out(Ended::default()));
        } else if !self.is_fleet() {
            return self.carry_out_here(plan, by, supervisor).map(Carried::Out);
        }
        let is_replay = if let Action::Replay(resend) = &plan.action {
            resend.fixes.iter().try_for_each(|fix| fix.check())?;
            plan.table()?.map(|table| Pipeline::open(&self.config, table)).transpose()?;
            plan.options(resend, false).map(|_| true)?
        } else {
            false
        };
        let deed = Deed::new(by, &plan.selection, plan.action.clone());
        let json = serde_json::json!(deed).to_string();
        self.fleet()?.ask(
            (deed.id, &json),
            &plan.rows,
            is_replay,
            plan.action == Action::Retry {},
        )?;
        Ok(Carried::Asked(deed.id))
    }

    pub(crate) fn carry_out_here(
        &self,
        plan: &Plan,
        by: &str,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Outcome>> {
        let (errors, deed) = (self.errors()?, Deed::new(by, &plan.selection, plan.action.clone()));
        let change: &dyn Fn(Vec<RowId>) -> std::result::Result<u64, remand::Error> = match &plan
            .action
        {
            Action::Dismiss { reason } => &|ids| errors.dismiss(ids, reason),
            Action::Reopen {} => &|ids| errors.reopen(ids),
            Action::Retry {} => &|ids| errors.retry(ids),
            Action::Purge {} => return Ok(accounted(plan, self.purge_planned(plan, by)?, None)),
            Action::Replay(resend) => {
                let Some(table) = plan.table()? else { return Ok(Ended::default()) };
                let Ended { report, error } =
                    self.send_again(table, plan.options(resend, false)?, Some(deed), supervisor)?;
                return Ok(accounted(plan, Outcome::of(&report), error));
            }
        };
        let (mut entry, mut outcome) =
            (Entry::new(&self.store_path(), deed, false), Outcome::default());
        for some in plan.rows.chunks(IDS_AT_ONCE) {
            entry.add(some)?;
            outcome.changed += change(some.to_vec())?;
            supervisor.progress(some.len() as u64);
        }
        let ended = accounted(plan, outcome, None);
        entry.finish(&ended.report).map(|()| ended)
    }

    /// The newest `limit` actions, on any row or on this one.
    pub fn history(&self, row: Option<RowId>, limit: usize) -> Result<Vec<Deed>> {
        match self.is_fleet() {
            true => self.fleet()?.actions(row, limit)?.into_iter().map(Deed::of_fleet).collect(),
            false => journal::read(&self.store_path(), row, limit),
        }
    }

    /// What was [asked](Carried::Asked) of the fleet, unless it has been removed since.
    pub fn deed(&self, id: Uuid) -> Result<Option<Deed>> {
        self.fleet()?.action(id)?.map(Deed::of_fleet).transpose()
    }
}

/// So that each of the plan's rows is counted once.
fn accounted(plan: &Plan, mut report: Outcome, error: Option<Error>) -> Ended<Outcome> {
    let reason =
        error.as_ref().map_or(CHANGED_SINCE.into(), |it| format!("the replay stopped: {it}"));
    report.skip_the_rest(plan.rows(), &reason);
    Ended { report, error }
}
