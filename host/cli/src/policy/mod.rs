//! `remand policy`.

mod build;
mod candidate;
mod case;
mod diff;
mod scaffold;
mod test;

use clap::{Args, Subcommand};
use remand::{Config, Decision, Fault, ModuleInfo, Size};

pub(crate) use case::Case;

use self::candidate::located;
use crate::cli::Context;
use crate::exit::{Exit, Result};
use crate::output::{Output, shortened};

#[derive(Subcommand)]
pub(crate) enum Command {
    New(scaffold::New),
    Build(build::Build),
    Inspect(Inspect),
    Test(test::Test),
    Diff(diff::Diff),
}

impl Command {
    pub(crate) fn run(self, context: &mut Context) -> Result {
        match self {
            Command::New(command) => command.run(context),
            Command::Build(command) => command.run(context),
            Command::Inspect(command) => command.run(context),
            Command::Test(command) => command.run(context),
            Command::Diff(command) => command.run(context),
        }
    }
}

/// Show a module's ABI, hash, size and imports, and whether it would be accepted
#[derive(Args)]
#[command(after_help = "Example:\n  remand policy inspect orders.wasm")]
pub(crate) struct Inspect {
    /// A .wasm file, or builtin:NAME
    module: String,
    #[command(flatten)]
    under: UnderTable,
}

#[derive(Args)]
struct UnderTable {
    /// Use this table's limits and settings from the config [default: the built-in limits]
    #[arg(long)]
    table: Option<String>,
}

impl UnderTable {
    fn config(&self, context: &Context) -> Result<(Config, &str)> {
        match &self.table {
            Some(table) => Ok((context.config()?, table)),
            None => Ok((Config::default(), "")),
        }
    }
}

impl Inspect {
    fn run(self, context: &mut Context) -> Result {
        let (config, table) = self.under.config(context)?;
        let info = ModuleInfo::read(&config, table, &located(&self.module))?;
        describe(&mut context.out, &self.module, &info)?;
        accepted(&self.module, info)
    }
}

fn describe(out: &mut Output, module: &str, info: &ModuleInfo) -> Result {
    if out.wants_json {
        return out.json(info);
    }
    let rows = [
        ("module", module.to_owned()),
        ("abi", info.abi.map_or("none".into(), |abi| abi.to_string())),
        ("sha256", info.sha256.clone()),
        ("size", Size::from(info.size).to_string()),
        ("imports", if info.imports.is_empty() { "none".into() } else { info.imports.join(", ") }),
        ("verdict", if info.problem.is_none() { "passes" } else { "refused" }.into()),
    ];
    out.table(&[], rows.map(|(name, value)| [name.to_owned(), value]))
}

fn accepted(module: &str, info: ModuleInfo) -> Result {
    info.problem.map_or(Ok(()), |problem| Err(Exit::Usage(format!("{module} {problem}"))))
}

/// What a decision does, in a few words. The reason and any values are left out, so that decisions
/// with the same effect read the same.
fn effect(decided: &std::result::Result<Decision, Fault>) -> String {
    let decision = match decided {
        Ok(decision) => decision,
        Err(fault) => return format!("fault ({})", fault.kind().as_str()),
    };
    let fields: Vec<&str> = decision.edits().iter().map(|edit| edit.field()).collect();
    let first_delay =
        decision.backoff().map(|backoff| backoff.delay(1)).filter(|delay| !delay.is_zero());
    let details = [
        first_delay.map(|delay| format!("after {}", humantime::format_duration(delay))),
        (!fields.is_empty()).then(|| format!("editing {}", shortened(&fields.join(", "), 60))),
        decision.keep_bytes().map(|bytes| format!("keeping {bytes} bytes")),
        decision.severity().map(|severity| format!("severity {severity}")),
        (decision.redacted_payload().is_some() || decision.redacted_message().is_some())
            .then(|| "redacted".into()),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    if details.is_empty() {
        decision.kind().to_string()
    } else {
        format!("{} ({})", decision.kind(), details.join(", "))
    }
}
