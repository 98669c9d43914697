//! A table's rules with its policies loaded, from the config or from an embedder's catalog.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::config::{Config, Section, TableConfig, TableRules};
use crate::error::Result;
use crate::policy::{Loaded, Loader, Policy};
use crate::sandbox::Residents;
use crate::store::StoreDir;

/// All that governs a table: its policy, compiled and checked, with its settings and limits.
///
/// [`Engine::prepare`](crate::Engine::prepare) makes one. It is cheap to clone, and any number of
/// tables may use it, each with instances of its own.
#[derive(Clone)]
pub struct Profile {
    rules: Arc<TableRules>,
    policy: Arc<Loaded>,
    shadow: Option<Arc<Loaded>>,
}

impl Profile {
    fn load(rules: TableRules, loader: &mut Loader<'_>) -> Result<Profile> {
        let policy = loader.load(&rules.policy, &rules)?;
        let shadow = rules.shadow.as_ref().map(|shadow| loader.load(shadow, &rules)).transpose()?;
        if let Some(key) = rules.parking.key.as_ref().filter(|_| is_private(&rules, &policy)) {
            let problem = "a waiting row holds its whole record, which store_values = false and a \
                           redacting policy promise not to store; turn park off for this table";
            return Err(loader.config.error(key, problem));
        }
        Ok(Profile { rules: Arc::new(rules), policy, shadow })
    }

    /// Stands for the policy and its shadow with their settings, if there is a shadow.
    pub(crate) fn pairing(&self) -> Option<u64> {
        let programs = [&self.policy.program, &self.shadow.as_ref()?.program];
        let parts = programs.into_iter().flat_map(|it| [&it.module.sha256[..], &it.settings]);
        let seed = self.rules.store_values.into();
        Some(parts.fold(seed, |hash, part| xxh3_64_with_seed(part, hash)))
    }

    pub(crate) fn from_bytes(
        defaults: TableConfig,
        keys: &TableConfig,
        modules: &[(&str, &[u8])],
    ) -> Result<Profile> {
        // It has no file, so that none is blamed for these keys.
        let mut config = Config::default();
        config.defaults = defaults;
        Profile::load(config.rules_with(keys)?, &mut Loader::without_files(&config, modules))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").field("policy", &self.policy.name).finish_non_exhaustive()
    }
}

/// A profile with one table's own instances. A swap replaces it whole.
pub(crate) struct ActiveProfile {
    pub(crate) rules: Arc<TableRules>,
    pub(crate) policy: Policy,
    pub(crate) shadow: Option<Box<Policy>>,
}

impl ActiveProfile {
    pub(crate) fn new(profile: &Profile, residents: &Arc<Residents>) -> ActiveProfile {
        let start = |loaded: &Arc<Loaded>| Policy::new(Arc::clone(loaded), Arc::clone(residents));
        ActiveProfile {
            rules: Arc::clone(&profile.rules),
            policy: start(&profile.policy),
            shadow: profile.shadow.as_ref().map(start).map(Box::new),
        }
    }

    pub(crate) fn is_of(&self, profile: &Profile) -> bool {
        Arc::ptr_eq(&self.rules, &profile.rules)
    }

    pub(crate) fn profile(&self) -> Profile {
        Profile {
            rules: Arc::clone(&self.rules),
            policy: Arc::clone(&self.policy.loaded),
            shadow: self.shadow.as_ref().map(|shadow| Arc::clone(&shadow.loaded)),
        }
    }

    pub(crate) fn is_private(&self) -> bool {
        is_private(&self.rules, &self.policy.loaded)
    }
}

/// Whether nothing of a record may be stored or logged unless the policy hands it over.
fn is_private(rules: &TableRules, policy: &Loaded) -> bool {
    !rules.store_values || policy.redacts
}

impl Config {
    /// Checks everything that [`Engine::open`](crate::Engine::open) would, policies and their
    /// settings included, without touching the store.
    pub fn check(&self) -> Result<()> {
        self.load_profiles().map(drop)
    }

    /// Compiles and checks the policy of one table, for [`Engine::attach`](crate::Engine::attach) on
    /// a machine that lacks the config's files. `modules` has their bytes, under the names that the
    /// config gives them.
    pub fn profile(&self, table: &str, modules: &[(&str, &[u8])]) -> Result<Profile> {
        let rules = self.rules(&self.section_of(table))?;
        Profile::load(rules, &mut Loader::without_files(self, modules))
    }

    pub(crate) fn load_profiles(&self) -> Result<BTreeMap<Section, Profile>> {
        if !StoreDir::is_writer_name(&self.store.writer) {
            return Err(self.error("store.writer", "is empty, or too long to name a directory"));
        }
        let mut loader = Loader::new(self);
        let load =
            |section| Profile::load(self.rules(&section)?, &mut loader).map(|it| (section, it));
        self.sections().map(load).collect()
    }
}
