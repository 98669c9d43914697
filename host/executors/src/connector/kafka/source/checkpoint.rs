//! What the sink keeps of one partition. Each commit replaces it, so a worker that has not read the
//! last one cannot commit.

use std::collections::BTreeMap;

use remand::Mark;
use serde::{Deserialize, Serialize};

use crate::delivery::{Followup, Saved};
use crate::error::{Error, Result};

/// A worker that comes back after so many others keeps error rows that it should have taken back.
const REMEMBERED_OWNERS: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// Another cluster's offsets mean nothing here.
    pub(super) cluster: Option<String>,
    /// How often the partition has been claimed.
    #[serde(default)]
    pub(super) claims: u64,
    /// The last commit of each recent owner, the present one last.
    pub(super) tenures: Vec<Tenure>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Tenure {
    /// A store's id, and its writer.
    pub(super) worker: String,
    /// Every earlier offset is settled.
    pub(super) next: u64,
    /// Its error rows after this, from `next` on, are not committed.
    pub(super) mark: Mark,
    #[serde(flatten)]
    pub(super) followup: Followup,
}

/// The names under which the sink keeps what one group has read of one topic.
pub(super) struct Names {
    /// In JSON, as a name may hold anything.
    subject: String,
}

impl Names {
    pub(super) fn new(table: &str, group: &str, topic: &str) -> Names {
        Names { subject: serde_json::json!([table, group, topic]).to_string() }
    }

    pub(super) fn checkpoints(&self) -> String {
        format!("kafka {} ", self.subject)
    }

    pub(super) fn checkpoint(&self, partition: u32) -> String {
        format!("{}{partition}", self.checkpoints())
    }

    /// What the entries of a partition's waiting records start with. Their offset follows.
    pub(super) fn waiting(&self, partition: u32) -> String {
        format!("waiting {} {partition} ", self.subject)
    }

    pub(super) fn by_partition(
        &self,
        all: &[(String, Saved)],
    ) -> Result<BTreeMap<u32, Checkpoint>> {
        let prefix = self.checkpoints();
        let numbered = all
            .iter()
            .filter_map(|(key, saved)| Some((key.strip_prefix(&prefix)?.parse().ok()?, saved)));
        numbered.map(|(partition, saved)| Ok((partition, Checkpoint::read(saved)?))).collect()
    }
}

impl Checkpoint {
    pub(super) fn read(saved: &Saved) -> Result<Checkpoint> {
        let damaged = |_| {
            Error::environment(
                "the checkpoint of a partition",
                "it is damaged or from a newer release",
            )
        };
        serde_json::from_str(&saved.checkpoint).map_err(damaged)
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(super) fn last(&self) -> Option<&Tenure> {
        self.tenures.last()
    }

    pub(super) fn of(&self, worker: &str) -> Option<&Tenure> {
        self.tenures.iter().find(|tenure| tenure.worker == worker)
    }

    pub(super) fn with(&self, tenure: Tenure) -> Checkpoint {
        let mut tenures: Vec<_> =
            self.tenures.iter().filter(|it| it.worker != tenure.worker).cloned().collect();
        tenures.drain(..tenures.len().saturating_sub(REMEMBERED_OWNERS - 1));
        tenures.push(tenure);
        Checkpoint { cluster: self.cluster.clone(), claims: self.claims, tenures }
    }
}
