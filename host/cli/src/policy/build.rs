//! `remand policy build`.

use std::path::PathBuf;
use std::process::Stdio;

use clap::Args;
use remand_service::{NotCompiled, compile_policy};
use remand_terminal::command::{Exit, Result};

use super::flags::UnderTable;
use super::inspect::{accepted, describe};
use crate::context::Context;
use crate::exit::exit;
use crate::output::Output;

/// Compile a policy's crate to WebAssembly, and check the module
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy build orders-policy --out policies/orders.wasm")]
pub(crate) struct Build {
    /// The crate's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where the module goes [default: NAME.wasm, here]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    under: UnderTable,
}

impl Build {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let compiled = compile_policy(&self.dir, Stdio::inherit()).map_err(not_compiled)?;
        let module = self.out.unwrap_or_else(|| compiled.file_name().unwrap_or_default().into());
        let (service, table) = self.under.service(context)?;
        let info = service.install_policy(table, &compiled, &module).map_err(exit)?;
        describe(out, &module.to_string_lossy(), &info)?;
        accepted("the module", info)
    }
}

fn not_compiled(why: NotCompiled) -> Exit {
    use NotCompiled::{NeedsRandomness, NoCargo, NoCrate, NoModule, NoRustc, NoTarget, Rejected};
    match why {
        NoCrate(_) => Exit::Usage(format!("{why}; `remand policy new` writes a crate")),
        NoModule => Exit::Usage(why.to_string()),
        Rejected => Exit::Failed(format!("{why}; cargo's messages are above")),
        NoRustc(_) | NoTarget | NoCargo(_) | NeedsRandomness => Exit::Failed(why.to_string()),
    }
}
