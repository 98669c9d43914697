//! `remand policy new`.

use std::path::PathBuf;

use clap::Args;
use remand_terminal::command::Result;

use crate::exit::exit;
use crate::output::{Output, shell_word};

/// Write a small Rust crate with a policy and its tests
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy new orders-policy")]
pub(crate) struct New {
    /// A new or empty directory
    dir: PathBuf,
}

impl New {
    pub(super) fn run(self, out: &mut Output) -> Result {
        let name = remand_service::new_policy(&self.dir).map_err(exit)?;
        let dir = shell_word(&self.dir.to_string_lossy());
        let text = format!(
            "Wrote {dir}. Edit its src/lib.rs, then: remand policy build {dir} --out {name}.wasm"
        );
        out.report(&serde_json::json!({ "dir": self.dir.to_string_lossy(), "name": name }), text)
    }
}
