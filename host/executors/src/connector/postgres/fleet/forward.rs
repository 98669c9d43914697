//! A writer's rows on their way to the fleet's table.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use remand::{Config, Engine, ForwardTarget, Forwarder, Row, RowId, Shelf};

use super::delivery::Delivery;
use super::handle::Fleet;
use super::notes::Note;
use crate::delivery::reading::{layout_name, layouts};
use crate::error::Result;

/// Starts forwarding the engine's rows. `fleet` is locked for each delivery.
pub fn forward(engine: &Engine, config: &Config, fleet: Arc<Mutex<Fleet>>) -> Result<Forwarder> {
    let (writer, layouts) = (config.store.writer.clone(), layouts(&engine.errors()));
    Ok(engine.forward(Target { fleet, writer, layouts, layouts_sent: HashSet::new() })?)
}

/// Checks `[store.forward]` without connecting.
pub fn check_forward(config: &Config) -> Result<()> {
    Fleet::new(config, None).map(drop)
}

impl Fleet {
    /// Stores `rows` as those of `writer`, and removes the `retracted` ones.
    pub fn send(&mut self, writer: &str, rows: &[Row], retracted: &[RowId]) -> Result<()> {
        self.call(async |client, schema| {
            let delivery = Delivery { client, schema, writer };
            delivery.retract(retracted).await?;
            delivery.store(rows).await
        })
    }
}

struct Target {
    fleet: Arc<Mutex<Fleet>>,
    writer: String,
    layouts: Shelf,
    layouts_sent: HashSet<String>,
}

impl Target {
    /// Without its file's header, a row could not be replayed once this disk is gone.
    fn send_layouts(&mut self, rows: &[Row]) -> Result<()> {
        for name in rows.iter().filter_map(layout_name).collect::<BTreeSet<_>>() {
            if !self.layouts_sent.contains(name)
                && let Ok(Some(layout)) = self.layouts.get(name)
                && self.fleet.lock().put_note(
                    Note::Layout,
                    name,
                    &String::from_utf8_lossy(&layout),
                )?
            {
                self.layouts_sent.insert(name.to_owned());
            }
        }
        Ok(())
    }
}

impl ForwardTarget for Target {
    fn send(
        &mut self,
        rows: &[Row],
        retracted: &[RowId],
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let sent = self.send_layouts(rows);
        let sent = sent.and_then(|()| self.fleet.lock().send(&self.writer, rows, retracted));
        // The server may come back as another, from a backup.
        Ok(sent.inspect_err(|_| self.layouts_sent.clear())?)
    }
}
