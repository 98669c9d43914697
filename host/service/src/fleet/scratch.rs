//! The fleet's rows in a temporary store, where they can be tried or changed as any others.

use std::collections::BTreeSet;
use std::time::Duration;

use remand::{Engine, Row, RowId, Size};
use remand_executors::{ReplayOptions, Replayed, layout_name, layouts};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::service::Service;
use crate::supervisor::{Ended, Supervisor};

const ROWS_AT_ONCE: usize = 1024;

pub(super) struct Scratch {
    pub(super) service: Service,
    _directory: TempDir,
}

impl Scratch {
    /// `next_rows` gives them in order, and none at the end. `layout` gives the one of a name.
    pub(super) fn new(
        like: &Service,
        table: &str,
        mut next_rows: impl FnMut() -> Result<Option<Vec<Row>>>,
        mut layout: impl FnMut(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Scratch> {
        let directory =
            TempDir::new().map_err(|cause| Error::file(&std::env::temp_dir(), cause))?;
        let mut config = like.config.clone();
        config.store = Default::default();
        (config.store.path, config.store.writer) = (directory.path().join("errors"), table.into());
        config.store.max_size = Size::from(1 << 40);
        // A parked row would be gone with this store, and to wait instead would hold the claim.
        let retry = &mut config.tables.entry(table.into()).or_default().retry;
        (retry.park, retry.max_delay) = (Some(false), Some(Duration::from_millis(1)));

        let mut without_policies = config.clone();
        (without_policies.tables, without_policies.defaults) = Default::default();
        let (engine, mut names) = (Engine::open(without_policies)?, BTreeSet::new());
        while let Some(rows) = next_rows()? {
            names.extend(rows.iter().filter_map(layout_name).map(str::to_owned));
            rows.iter().try_for_each(|row| engine.import(row))?;
        }
        for name in names {
            if let Some(layout) = layout(&name)? {
                layouts(&engine.errors()).get_or_insert(&name, &layout)?;
            }
        }
        engine.sync()?;
        Ok(Scratch { service: Service::new(config), _directory: directory })
    }
}

impl Service {
    /// A dry run of the fleet's rows, from this machine and with its config.
    pub(crate) fn try_on_fleet(
        &self,
        table: &str,
        rows: &[RowId],
        options: ReplayOptions,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Ended<Replayed>> {
        let mut chunks = rows.chunks(ROWS_AT_ONCE);
        let next_rows = || chunks.next().map(|ids| Ok(self.fleet()?.rows(ids)?)).transpose();
        let scratch = Scratch::new(self, table, next_rows, |name| self.layout(name))?;
        let options = ReplayOptions { dry_run: true, ..options };
        scratch.service.send_again(table, options, None, supervisor)
    }
}
