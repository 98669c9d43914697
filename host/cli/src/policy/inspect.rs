//! `remand policy inspect`.

use clap::Args;
use remand::Size;
use remand_service::Inspected;
use remand_terminal::command::{Exit, Result};

use super::flags::{UnderTable, located};
use crate::context::Context;
use crate::exit::exit;
use crate::output::Output;

/// Show a module's ABI, hash, size and imports, and whether it would be accepted
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy inspect orders.wasm")]
pub(crate) struct Inspect {
    /// A .wasm file, or builtin:NAME
    module: String,
    #[command(flatten)]
    under: UnderTable,
}

impl Inspect {
    pub(super) fn run(self, context: &Context, out: &mut Output) -> Result {
        let (service, table) = self.under.service(context)?;
        let info = service.inspect_policy(table, &located(&self.module)).map_err(exit)?;
        describe(out, &self.module, &info)?;
        accepted(&self.module, info)
    }
}

pub(super) fn describe(out: &mut Output, module: &str, inspected: &Inspected) -> Result {
    if out.wants_json {
        return out.json(inspected);
    }
    let Inspected { info, warning } = inspected;
    let verdict = match (&info.problem, warning) {
        (Some(_), _) => "refused".into(),
        (None, Some(warning)) => format!("loads, but {warning}"),
        (None, None) => "passes".into(),
    };
    let rows = [
        ("module", module.to_owned()),
        ("abi", info.abi.map_or("none".into(), |abi| abi.to_string())),
        ("sha256", info.sha256.clone()),
        ("size", Size::from(info.size).to_string()),
        ("imports", if info.imports.is_empty() { "none".into() } else { info.imports.join(", ") }),
        ("verdict", verdict),
    ];
    out.table(&[], rows.map(|(name, value)| [name.to_owned(), value]))
}

pub(super) fn accepted(module: &str, Inspected { info, .. }: Inspected) -> Result {
    info.problem.map_or(Ok(()), |problem| Err(Exit::Usage(format!("{module} {problem}"))))
}
