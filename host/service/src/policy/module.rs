//! Checking a module, and putting it in place.

use std::path::Path;
use std::{fs, io};

use remand::ModuleInfo;

use crate::error::{Error, Result};
use crate::service::Service;

impl Service {
    /// Describes `module`, which is named as in the config, and says whether the limits of `table`
    /// would accept it.
    pub fn inspect_policy(&self, table: &str, module: &str) -> Result<ModuleInfo> {
        Ok(ModuleInfo::read(&self.config, table, module)?)
    }

    /// Inspects the module that [`compile_policy`](crate::compile_policy) has left at `compiled`,
    /// and copies it to `to` unless it has a [`problem`](ModuleInfo::problem).
    pub fn install_policy(&self, table: &str, compiled: &Path, to: &Path) -> Result<ModuleInfo> {
        let info = self.inspect_policy(table, &compiled.to_string_lossy())?;
        if info.problem.is_none() {
            copy_at_once(compiled, to).map_err(|cause| Error::file(to, cause))?;
        }
        Ok(info)
    }
}

/// A reload must never meet half a module.
fn copy_at_once(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(Path::new("")))?;
    let draft = to.with_added_extension("new");
    fs::write(&draft, fs::read(from)?)?;
    fs::rename(draft, to)
}
