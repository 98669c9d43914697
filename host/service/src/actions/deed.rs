//! Who did what to which rows, and when.

use std::time::SystemTime;

use remand::RowId;
use remand_executors::{Asked, Moment, Selection};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::action::Action;
use super::outcome::Outcome;
use crate::error::{Error, Result};

/// One action that somebody took.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deed {
    /// It sorts by time, as a row's does.
    pub id: Uuid,
    /// When it was asked for.
    pub time: Moment,
    /// Who asked, in their own words.
    pub by: String,
    /// How its rows were chosen.
    pub selection: Selection,
    /// What was asked.
    pub action: Action,
    /// How many rows it took.
    pub rows: u64,
    /// Those that no worker has seen to yet, in a fleet.
    pub pending: u64,
    /// `None` if it has not ended, or was cut short.
    pub outcome: Option<Outcome>,
}

/// Who runs this process: `$REMAND_USER`, or else the user's and the machine's names.
pub fn current_user() -> String {
    let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    set("REMAND_USER").unwrap_or_else(|| {
        let user = set("SUDO_USER").or_else(|| whoami::username().ok()).unwrap_or("?".into());
        format!("{user}@{}", whoami::hostname().unwrap_or("?".into()))
    })
}

impl Deed {
    pub(crate) fn new(by: &str, selection: &Selection, action: Action) -> Deed {
        let id = Uuid::now_v7();
        let time: SystemTime = RowId::from(id).time();
        let (by, mut selection) = (by.to_owned(), selection.clone());
        // To find a person's rows and purge them must not leave their name behind.
        selection.search.take_if(|_| action == Action::Purge {});
        Deed { id, time: Moment(time), by, selection, action, rows: 0, pending: 0, outcome: None }
    }

    pub(crate) fn of_fleet(Asked { deed, rows, pending, outcomes }: Asked) -> Result<Deed> {
        let unknown = |_| {
            let problem = "the fleet's table has an action that this release does not know";
            Error::Environment(format!("{problem}; upgrade remand"))
        };
        let mut sum = Outcome::default();
        for outcome in outcomes {
            sum.add(serde_json::from_str(outcome.get()).map_err(unknown)?);
        }
        let deed = serde_json::from_str(deed.get()).map_err(unknown)?;
        Ok(Deed { rows, pending, outcome: (pending == 0).then_some(sum), ..deed })
    }
}
