//! `remand policy build`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use remand::ModuleInfo;
use serde::Deserialize;

use super::{UnderTable, accepted, describe};
use crate::cli::Context;
use crate::exit::{Exit, Result};

const TARGET: &str = "wasm32-unknown-unknown";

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

/// The line of cargo's output that names what it built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

impl Build {
    pub(super) fn run(self, context: &mut Context) -> Result {
        let no_crate = |_| {
            Exit::Usage(format!(
                "{} has no Cargo.toml; `remand policy new` writes a crate",
                self.dir.display()
            ))
        };
        let manifest = fs::canonicalize(self.dir.join("Cargo.toml")).map_err(no_crate)?;
        require_target(&self.dir)?;
        let built = compile(&self.dir, &manifest)?;

        let (config, table) = self.under.config(context)?;
        let info = ModuleInfo::read(&config, table, &built.to_string_lossy())?;
        let out = self.out.unwrap_or_else(|| built.file_name().unwrap_or_default().into());
        if info.problem.is_none() {
            install(&built, &out).map_err(|cause| Exit::failed(out.display(), cause))?;
        }
        describe(&mut context.out, &out.to_string_lossy(), &info)?;
        accepted("the module", info)
    }
}

/// Asked in the crate's directory, which may pin its own toolchain.
fn require_target(dir: &Path) -> Result {
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let asked = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(dir)
        .output();
    let answer = asked.map_err(|cause| {
        Exit::Failed(format!("cannot run rustc ({cause}); install Rust from https://rustup.rs"))
    })?;
    let libraries = fs::read_dir(String::from_utf8_lossy(&answer.stdout).trim());
    if libraries.is_ok_and(|mut entries| entries.next().is_some()) {
        return Ok(());
    }
    Err(Exit::Failed(format!(
        "Rust's WebAssembly target is missing; install it with `rustup target add {TARGET}`"
    )))
}

fn compile(dir: &Path, manifest: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.args([
        "build",
        "--lib",
        "--release",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ]);
    let done = cargo
        .current_dir(dir)
        .stderr(Stdio::inherit())
        .output()
        .map_err(|cause| Exit::failed("cannot run cargo", cause))?;
    if !done.status.success() {
        return Err(Exit::Failed("the policy does not compile; cargo's messages are above".into()));
    }
    let artifacts = done
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let ours = artifacts.filter(|artifact| {
        fs::canonicalize(&artifact.manifest_path).is_ok_and(|path| path == manifest)
    });
    let module = ours
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|it| it == "wasm"));
    module.ok_or_else(|| {
        Exit::Usage(
            "cargo built no module; the crate needs `crate-type = [\"cdylib\"]` under [lib]".into(),
        )
    })
}

/// In one step, so that a reload never meets half a module.
fn install(built: &Path, out: &Path) -> std::io::Result<()> {
    fs::create_dir_all(out.parent().unwrap_or(Path::new("")))?;
    let draft = out.with_added_extension("new");
    fs::write(&draft, fs::read(built)?)?;
    fs::rename(draft, out)
}
