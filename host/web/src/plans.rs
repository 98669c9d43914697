//! Plans on their way from a preview to an outcome. Each works on a thread of its own, and is
//! carried out once however often it is confirmed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::http::StatusCode;
use parking_lot::Mutex;
use remand_service::{Action, Carried, Ended, Error, Outcome, Plan, Selection, Service, Stopper};
use serde::Serialize;
use uuid::Uuid;

use crate::problem::{Problem, Result};

const MAX_ROWS: usize = 2_000_000;
const MAX_AT_WORK: usize = 8;
/// Beyond this, the oldest that is not at work is forgotten.
const MAX_KEPT: usize = 64;

/// A table takes one replay at a time, dry or not.
type Turns = Mutex<BTreeMap<String, Arc<Mutex<()>>>>;

#[derive(Default)]
pub(crate) struct Plans {
    all: Mutex<BTreeMap<Uuid, Arc<Mutex<Tracked>>>>,
    turns: Arc<Turns>,
}

/// What the API says of a plan.
#[derive(Clone, Serialize)]
pub(crate) struct Progress {
    id: Uuid,
    state: State,
    rows: u64,
    done: u64,
    preview: Option<Outcome>,
    outcome: Option<Outcome>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Previewing,
    Previewed,
    Running,
    Done,
    Failed,
}

struct Tracked {
    progress: Progress,
    /// There from its preview until it is confirmed.
    plan: Option<Plan>,
    /// The fleet's action, once the workers are asked.
    asked: Option<Uuid>,
    stopper: Arc<Stopper>,
    thread: Option<JoinHandle<()>>,
}

impl Tracked {
    fn is_at_work(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    fn progress(&self) -> Progress {
        let Progress { state, rows, .. } = self.progress;
        match state {
            State::Previewed | State::Done => Progress { done: rows, ..self.progress.clone() },
            _ if self.asked.is_some() => self.progress.clone(),
            _ => Progress { done: self.stopper.rows().min(rows), ..self.progress.clone() },
        }
    }

    fn end(&mut self, state: State, error: Option<Error>) {
        self.progress.state = if error.is_some() { State::Failed } else { state };
        self.progress.error = error.map(|error| error.to_string());
    }
}

type Work = Box<dyn FnOnce(&Mutex<Tracked>, &Stopper) -> remand_service::Result<()> + Send>;

impl Plans {
    pub(crate) fn preview(
        &self,
        service: Service,
        selection: Selection,
        action: Action,
    ) -> Result<Progress> {
        let mut all = self.all.lock();
        let idle: Vec<_> =
            all.iter().filter(|(_, it)| !it.lock().is_at_work()).map(|(id, _)| *id).collect();
        if all.len() - idle.len() >= MAX_AT_WORK {
            let why = "8 plans are at work already; wait for one to end";
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        for oldest in idle.iter().take((all.len() + 1).saturating_sub(MAX_KEPT)) {
            all.remove(oldest);
        }
        let (id, state) = (Uuid::now_v7(), State::Previewing);
        let progress =
            Progress { id, state, rows: 0, done: 0, preview: None, outcome: None, error: None };
        let tracked =
            Tracked { progress, plan: None, asked: None, stopper: Arc::default(), thread: None };
        let (tracked, turns) = (Arc::new(Mutex::new(tracked)), Arc::clone(&self.turns));
        let work: Work = Box::new(move |tracked, mut stopper| {
            let plan = service.plan(&selection, action, MAX_ROWS + 1)?;
            if plan.rows() > MAX_ROWS as u64 {
                let why = "the page acts on up to 2,000,000 rows at once; choose fewer, or use the command";
                return Err(Error::Mismatch(why.into()));
            }
            tracked.lock().progress.rows = plan.rows();
            let Ended { report, error } =
                in_turn(&turns, &plan, || service.preview(&plan, &mut stopper))?;
            let mut tracked = tracked.lock();
            (tracked.progress.preview, tracked.plan) =
                (Some(report), error.is_none().then_some(plan));
            tracked.end(State::Previewed, error);
            Ok(())
        });
        let progress = start(&tracked, &mut tracked.lock(), work);
        all.insert(id, tracked);
        Ok(progress)
    }

    pub(crate) fn confirm(&self, service: Service, id: &str, by: String) -> Result<Progress> {
        let (shared, turns) = (self.find(id)?, Arc::clone(&self.turns));
        let mut tracked = shared.lock();
        let Some(plan) = tracked.plan.take() else {
            let has_run = matches!(tracked.progress.state, State::Running | State::Done);
            let why = "this plan has no preview to confirm; wait for it, or make another";
            return match has_run || tracked.progress.outcome.is_some() {
                true => Ok(tracked.progress()),
                false => Err(Problem::new(StatusCode::CONFLICT, why)),
            };
        };
        (tracked.progress.state, tracked.stopper) = (State::Running, Arc::default());
        let work: Work = Box::new(move |tracked, mut stopper| {
            let carried = in_turn(&turns, &plan, || service.carry_out(&plan, &by, &mut stopper))?;
            let mut tracked = tracked.lock();
            match carried {
                Carried::Asked(deed) => tracked.asked = Some(deed),
                Carried::Out(Ended { report, error }) => {
                    tracked.progress.outcome = Some(report);
                    tracked.end(State::Done, error);
                }
            }
            Ok(())
        });
        Ok(start(&shared, &mut tracked, work))
    }

    pub(crate) fn progress(&self, service: &Service, id: &str) -> Result<Progress> {
        let tracked = self.find(id)?;
        let asked = tracked.lock().asked;
        let deed = asked.map(|id| service.deed(id)).transpose()?.flatten();
        let mut tracked = tracked.lock();
        if let Some(deed) = deed {
            tracked.progress.done = deed.rows - deed.pending;
            if let Some(outcome) = deed.outcome {
                (tracked.progress.outcome, tracked.asked) = (Some(outcome), None);
                tracked.end(State::Done, None);
            }
        }
        Ok(tracked.progress())
    }

    /// Stops each replay at its next checkpoint, and waits for that.
    pub(crate) fn stop(&self) {
        let all = std::mem::take(&mut *self.all.lock());
        all.values().for_each(|it| it.lock().stopper.stop());
        let threads: Vec<_> = all.values().filter_map(|it| it.lock().thread.take()).collect();
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    fn find(&self, id: &str) -> Result<Arc<Mutex<Tracked>>> {
        let found = id.parse().ok().and_then(|id: Uuid| self.all.lock().get(&id).cloned());
        let why =
            "this plan is not known, as after a restart; look in the history, or preview again";
        found.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, why))
    }
}

fn start(shared: &Arc<Mutex<Tracked>>, tracked: &mut Tracked, work: Work) -> Progress {
    let (shared, stopper) = (Arc::clone(shared), Arc::clone(&tracked.stopper));
    let run = move || {
        if let Err(error) = work(&shared, &stopper) {
            shared.lock().end(State::Failed, Some(error));
        }
    };
    match thread::Builder::new().name("remand-plan".into()).spawn(run) {
        Ok(thread) => tracked.thread = Some(thread),
        Err(cause) => tracked.end(
            State::Failed,
            Some(Error::Environment(format!("cannot start a thread: {cause}"))),
        ),
    }
    tracked.progress()
}

fn in_turn<T>(turns: &Turns, plan: &Plan, work: impl FnOnce() -> T) -> T {
    let turn = plan
        .replays_into()
        .map(|table| Arc::clone(turns.lock().entry(table.to_owned()).or_default()));
    let _held = turn.as_ref().map(|turn| turn.lock());
    work()
}
