//! Carrying out the fleet's actions: on a writer's own rows, and on those whose writer stays away.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remand::{Engine, Filter, Row, RowId, Status};
use remand_executors::{Fleet, Note, Part, Pipeline, rows_by_id};
use uuid::Uuid;

use super::scratch::Scratch;
use crate::actions::{Action, Deed, Outcome, Plan};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::supervisor::{Ended, Supervisor};

/// A round is left out if a delivery keeps the connection for longer.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(5);

/// It acts for one writer, and takes over rows of some tables.
pub(crate) struct Deputy {
    service: Service,
    /// A connection that is there anyway, through which it looks for work.
    lookout: Arc<Mutex<Fleet>>,
    /// Connected only while there is work.
    fleet: Fleet,
    writer: Option<String>,
    tables: Vec<String>,
    /// The actions that have no more rows in this writer.
    finished: HashSet<Uuid>,
    disagreements_sent: Option<String>,
}

impl Deputy {
    /// `None` without a fleet. The engine's shutdown ends any wait for the server.
    pub(crate) fn new(
        service: &Service,
        engine: &Engine,
        lookout: Option<Arc<Mutex<Fleet>>>,
        writer: Option<&str>,
        tables: Vec<String>,
    ) -> Result<Option<Deputy>> {
        let Some((lookout, fleet)) = lookout.zip(Fleet::new(&service.config, Some(engine))?) else {
            return Ok(None);
        };
        let (service, writer) = (service.detached(), writer.map(str::to_owned));
        let (finished, disagreements_sent) = Default::default();
        Ok(Some(Deputy { service, lookout, fleet, writer, tables, finished, disagreements_sent }))
    }

    /// Does all that is asked by now, and says whether that was anything. After an error, what is
    /// not finished is still asked.
    pub(crate) fn make_a_round(&mut self, supervisor: &mut dyn Supervisor) -> Result<bool> {
        let round = self.round(supervisor);
        self.fleet.disconnect();
        round
    }

    fn round(&mut self, supervisor: &mut dyn Supervisor) -> Result<bool> {
        let shared = Arc::clone(&self.lookout);
        let Some(mut lookout) = shared.try_lock_for(CONNECTION_PATIENCE) else { return Ok(false) };
        let mut own = Vec::new();
        if let Some(writer) = self.writer.clone() {
            self.send_disagreements(&mut lookout, &writer)?;
            own.extend(lookout.actions_for(&writer)?.into_iter().map(|it| (it, writer.clone())));
        }
        let overdue = |table: &String| Ok((table.clone(), lookout.overdue_actions(table)?));
        let overdue = self.tables.iter().map(overdue).collect::<Result<Vec<_>>>()?;
        drop(lookout);

        let mut has_acted = false;
        for (action, writer) in own {
            if !self.finished.contains(&action) {
                has_acted |= self.see_to_own(action, &writer, supervisor)?;
                self.finished.insert(action);
            }
        }
        for (table, actions) in overdue {
            for action in actions {
                if !self.take_over(action, &table, supervisor)? {
                    break;
                }
            }
        }
        Ok(has_acted)
    }

    fn deed(&mut self, action: Uuid) -> Result<Option<Deed>> {
        self.fleet.action(action)?.map(Deed::of_fleet).transpose()
    }

    /// Says whether the writer had any of the action's rows.
    fn see_to_own(
        &mut self,
        action: Uuid,
        writer: &str,
        supervisor: &mut dyn Supervisor,
    ) -> Result<bool> {
        let Some(deed) = self.deed(action)? else { return Ok(false) };
        let (mut after, mut had_any) = (Uuid::nil().into(), false);
        while let ids @ [.., last] = &self.fleet.rows_for(action, writer, after)?[..] {
            after = *last;
            // A damaged writer must not pass for one that lacks the rows.
            let own = remand::ErrorTable::open(self.service.store_path())?.of_writer(writer);
            let rows = rows_by_id(&own, ids.iter().copied())?;
            if rows.is_empty() {
                continue;
            }
            let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
            let Part { asked, mut taken, sent } = self.fleet.claim(action, &ids)?;
            own.resolve(sent)?;
            if let Action::Replay(_) = deed.action {
                // They failed again for another worker. Only a replay here gives them the same
                // correction and cause, and it must send nothing that was settled since.
                let now = self.fleet.rows(&taken)?.into_iter();
                taken = now.filter(|row| row.status == Status::Open).map(|row| row.id).collect();
            }
            let service = self.service.renewed()?;
            let mut carry_out = |ids| match carry_out(&service, &deed, &rows, ids, supervisor)? {
                Ended { error: Some(error), .. } => Err(error),
                Ended { report, .. } => Ok(report),
            };
            let outcome = carry_out(&taken).and_then(|_| carry_out(&asked))?;
            if deed.action == (Action::Purge {}) {
                let left: HashSet<_> =
                    rows_by_id(&own, ids.iter().copied())?.iter().map(|it| it.id).collect();
                self.fleet
                    .remove(&Vec::from_iter(ids.iter().copied().filter(|id| !left.contains(id))))?;
            }
            self.fleet.finish(action, [&ids, &[], &[]], Some(&in_json(&outcome)))?;
            had_any = true;
        }
        Ok(had_any)
    }

    /// Says whether no other worker was at it.
    fn take_over(
        &mut self,
        action: Uuid,
        table: &str,
        supervisor: &mut dyn Supervisor,
    ) -> Result<bool> {
        let Some(deed) = self.deed(action)? else { return Ok(true) };
        loop {
            let Some(claimed) = self.fleet.take_over(action, table)? else { return Ok(false) };
            if claimed.is_empty() {
                return Ok(true);
            }
            let ids: Vec<_> = claimed.iter().map(|(id, _)| *id).collect();
            if deed.action == (Action::Purge {}) {
                let outcome = Outcome::changed(ids.len() as u64);
                self.fleet.remove(&ids)?;
                self.fleet.finish(action, [&[], &ids, &[]], Some(&in_json(&outcome)))?;
            } else {
                self.carry_out_on_copies(&deed, table, &claimed.into_iter().collect(), supervisor)?;
            }
        }
    }

    /// Ends the claim. If it is cut short, what it did is reported all the same, as only the copies
    /// know of that.
    fn carry_out_on_copies(
        &mut self,
        deed: &Deed,
        table: &str,
        writers: &BTreeMap<RowId, String>,
        supervisor: &mut dyn Supervisor,
    ) -> Result<()> {
        // The claim holds this deputy's own connection in a transaction.
        let (service, ids) =
            (self.service.renewed()?.of_fleet()?, Vec::from_iter(writers.keys().copied()));
        let before = service.fleet()?.rows(&ids)?;
        let mut once = Some(before.clone());
        let scratch =
            Scratch::new(&service, table, || Ok(once.take()), |name| service.layout(name))?;
        let Ended { report, error } = carry_out(&scratch.service, deed, &before, &ids, supervisor)?;

        let (mut changed, mut tried, mut sent) =
            (BTreeMap::<_, Vec<Row>>::new(), Vec::new(), Vec::new());
        for (old, new) in before.iter().zip(scratch.service.errors()?.rows(&Filter::new())) {
            let new = new?;
            if new.updated != old.updated {
                tried.push(new.id);
                sent.extend((new.status == Status::Resolved).then_some(new.id));
                changed.entry(writers.get(&new.id)).or_default().push(new);
            }
        }
        for (writer, rows) in changed {
            service.fleet()?.send(writer.map_or("", String::as_str), &rows, &[])?;
        }
        let taken = if error.is_some() { &tried } else { &ids };
        self.fleet.finish(deed.id, [&[], taken, &sent], Some(&in_json(&report)))?;
        error.map_or(Ok(()), Err)
    }

    fn send_disagreements(&mut self, lookout: &mut Fleet, writer: &str) -> Result<()> {
        let errors = self.service.errors()?;
        let (all, shelf) = (errors.of_writer(writer).disagreements()?, errors.shelf("fleet"));
        let json = serde_json::json!(all).to_string();
        if self.disagreements_sent.as_ref() == Some(&json)
            || (all.is_empty() && shelf.get("id")?.is_none())
        {
            return Ok(());
        }
        // Writers on other machines have the same name.
        let store = shelf.get_or_insert("id", Uuid::now_v7().to_string().as_bytes())?;
        let name = format!("{} {writer}", String::from_utf8_lossy(&store));
        lookout.put_note(Note::Shadow, &name, &json)?;
        self.disagreements_sent = Some(json);
        Ok(())
    }
}

/// On those of `rows` that are among `ids`. It ends with an error only if a second try may do better,
/// as an action that stays asked holds up all later ones.
fn carry_out(
    service: &Service,
    deed: &Deed,
    rows: &[Row],
    ids: &[RowId],
    supervisor: &mut dyn Supervisor,
) -> Result<Ended<Outcome>> {
    if ids.is_empty() {
        return Ok(Ended::default());
    }
    let tables: BTreeSet<_> = rows.iter().map(|row| row.table.clone()).collect();
    let (selection, action) = (deed.selection.clone(), deed.action.clone());
    let plan = Plan { selection, action, rows: ids.to_vec(), tables };
    let refused = |why: &str| {
        let mut report = Outcome::default();
        report.skip_the_rest(plan.rows(), why);
        Ok(Ended { report, error: None })
    };
    if let Some(Err(why)) = plan.replays_into().map(|table| Pipeline::open(&service.config, table))
    {
        return refused(&why.to_string());
    }
    let has_escalated = |it: &Error| {
        matches!(it, Error::SinkEscalated { .. } | Error::Engine(remand::Error::Escalated(_)))
    };
    match service.carry_out_here(&plan, &format!("{}, through the fleet", deed.by), supervisor) {
        Ok(Ended { report, error: Some(error) }) if !has_escalated(&error) => {
            Ok(Ended { report: report.without_skips(), error: Some(error) })
        }
        Ok(Ended { report, .. }) => Ok(Ended { report, error: None }),
        Err(error) if has_escalated(&error) || matches!(error, Error::Mismatch(_)) => {
            refused(&error.to_string())
        }
        Err(error) => Err(error),
    }
}

fn in_json(outcome: &Outcome) -> String {
    serde_json::json!(outcome.for_history()).to_string()
}
