//! Checking a module, and putting it in place.

use std::path::Path;
use std::{fs, io};

use remand::{Class, Context, Failure, ModuleInfo, Policy};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::service::Service;

/// A module, and how it did on a sample failure.
#[derive(Debug, Serialize)]
pub struct Inspected {
    /// What can be said of it without its settings.
    #[serde(flatten)]
    pub info: ModuleInfo,
    /// Why it is likely to fault on every failure, though it would be accepted.
    pub warning: Option<String>,
}

impl Service {
    /// Describes `module`, which is named as in the config, and says whether the limits of `table`
    /// would accept it.
    pub fn inspect_policy(&self, table: &str, module: &str) -> Result<Inspected> {
        let info = ModuleInfo::read(&self.config, table, module)?;
        let warning = info.problem.is_none().then(|| self.sample_fault(table, module)).flatten();
        Ok(Inspected { info, warning })
    }

    /// A policy that refuses the table's settings cannot be tried.
    fn sample_fault(&self, table: &str, module: &str) -> Option<String> {
        let policy = Policy::candidate(&self.config, table, module, None).ok()?;
        let failure =
            Failure::new(Class::Data, "cast.invalid", "amount: `n/a` is not a valid decimal");
        let failure = failure.stage("parse").payload("7,anvil,n/a").column("amount", "n/a");
        let fault = policy.trial(&failure, &Context::new(table)).decision.err()?;
        Some(format!("it faults on a sample failure ({fault})"))
    }

    /// Inspects the module that [`compile_policy`](crate::compile_policy) has left at `compiled`,
    /// and copies it to `to` unless it has a [`problem`](ModuleInfo::problem).
    pub fn install_policy(&self, table: &str, compiled: &Path, to: &Path) -> Result<Inspected> {
        let inspected = self.inspect_policy(table, &compiled.to_string_lossy())?;
        if inspected.info.problem.is_none() {
            copy_at_once(compiled, to).map_err(|cause| Error::file(to, cause))?;
        }
        Ok(inspected)
    }
}

/// A reload must never meet half a module.
fn copy_at_once(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(Path::new("")))?;
    let draft = to.with_added_extension("new");
    fs::write(&draft, fs::read(from)?)?;
    fs::rename(draft, to)
}
