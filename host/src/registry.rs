//! Which tables an engine has, and what governs each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{Config, Section};
use crate::error::Result;
use crate::profile::Profile;
use crate::services::Services;
use crate::table::Table;

const MAX_TABLE_NAME: usize = 256;
/// The metrics of all further tables share one label.
const MAX_LABELLED: usize = 1000;

pub(crate) struct Registry {
    pub(crate) config: Config,
    profiles: BTreeMap<Section, Profile>,
    tables: BTreeMap<String, Registered>,
    /// A removed table stays here, as a recorder keeps its series.
    labelled: BTreeSet<String>,
}

struct Registered {
    table: Table,
    /// Whether its profile is the embedder's, which a reload leaves alone.
    is_attached: bool,
}

impl Registry {
    pub(crate) fn new(config: Config, profiles: BTreeMap<Section, Profile>) -> Registry {
        Registry { config, profiles, tables: BTreeMap::new(), labelled: BTreeSet::new() }
    }

    /// Finds the table or makes it, and gives it the `attached` profile if there is one.
    pub(crate) fn table(
        &mut self,
        name: &str,
        attached: Option<&Profile>,
        services: &Arc<Services>,
    ) -> Result<Table> {
        if let Some(known) = self.tables.get_mut(name) {
            known.is_attached |= attached.is_some();
            attached.into_iter().for_each(|profile| known.table.swap(profile));
            return Ok(known.table.clone());
        }
        if !(1..=MAX_TABLE_NAME).contains(&name.len()) {
            return Err(self.config.error("tables", "a table's name takes 1 to 256 bytes"));
        }
        if self.labelled.len() < MAX_LABELLED {
            self.labelled.insert(name.to_owned());
        }
        let profile = attached.unwrap_or_else(|| &self.profiles[&self.config.section_of(name)]);
        let table = Table::new(name, profile, Arc::clone(services), self.labelled.contains(name));
        let registered = Registered { table: table.clone(), is_attached: attached.is_some() };
        self.tables.insert(name.to_owned(), registered);
        Ok(table)
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Table> {
        self.tables.remove(name).map(|removed| removed.table)
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        self.tables.values().map(|it| it.table.clone()).collect()
    }

    pub(crate) fn reconfigure(
        &mut self,
        config: Config,
        profiles: BTreeMap<Section, Profile>,
    ) -> Result<()> {
        let fixed = |config: &Config| {
            let store = &config.store;
            (config.resolve(&store.path), store.writer.clone(), store.forward.clone())
        };
        if fixed(&config) != fixed(&self.config) {
            let problem = "path, writer and forward change only with a restart";
            return Err(config.error("store", problem));
        }
        self.configured().for_each(|table| table.swap(&profiles[&config.section_of(table.name())]));
        (self.config, self.profiles) = (config, profiles);
        Ok(())
    }

    pub(crate) fn read_config_again(&self) -> Result<Config> {
        let old = &self.config;
        let no_file = || {
            old.error("reload", "this process has no config file; it must call `Engine::reload`")
        };
        let mut new = Config::load(old.file().ok_or_else(no_file)?)?;
        new.store.writer.clone_from(&old.store.writer);
        let lost = |name: &&str| old.section_of(name).is_some() && new.section_of(name).is_none();
        let Some(name) = self.configured().map(Table::name).find(lost) else { return Ok(new) };
        let problem = format!(
            "`{name}` is in use and no longer has a section, as if the file were half written; \
             to give it the defaults, keep an empty section"
        );
        Err(new.error("tables", problem))
    }

    fn configured(&self) -> impl Iterator<Item = &Table> {
        self.tables.values().filter(|it| !it.is_attached).map(|it| &it.table)
    }
}
