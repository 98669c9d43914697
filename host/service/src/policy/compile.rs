//! Compiling a policy's crate to WebAssembly, with the machine's own Rust.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use serde::Deserialize;

const TARGET: &str = "wasm32-unknown-unknown";

/// Why a crate gave no module.
#[derive(Debug, thiserror::Error)]
pub enum NotCompiled {
    /// This directory holds no crate.
    #[error("{} has no Cargo.toml", .0.display())]
    NoCrate(PathBuf),
    /// The compiler does not start.
    #[error("cannot run rustc ({0}); install Rust from https://rustup.rs")]
    NoRustc(io::Error),
    /// The compiler cannot make WebAssembly.
    #[error("Rust's WebAssembly target is missing; install it with `rustup target add {TARGET}`")]
    NoTarget,
    /// Cargo does not start.
    #[error("cannot run cargo ({0}); install Rust from https://rustup.rs")]
    NoCargo(io::Error),
    /// Cargo failed, and its messages say why.
    #[error("the policy does not compile")]
    Rejected,
    /// Cargo failed, and the crate depends on one that never builds without a source of randomness.
    #[error(
        "the policy does not compile, and it depends on getrandom, but a policy has no randomness. \
         For rand, write `default-features = false`, and seed `SmallRng` from the failure. Do not \
         turn on `wasm_js`, which needs JavaScript"
    )]
    NeedsRandomness,
    /// The crate compiles to something else.
    #[error(r#"cargo built no module; the crate needs `crate-type = ["cdylib"]` under [lib]"#)]
    NoModule,
}

/// The line of cargo's output that names what it built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Compiles the crate in `dir`, and returns where cargo has left its module. Cargo's progress and
/// errors go to `messages`.
///
/// A crate's build scripts and macros run outside any sandbox, so `dir` must be trusted.
pub fn compile_policy(dir: &Path, messages: Stdio) -> Result<PathBuf, NotCompiled> {
    let manifest = fs::canonicalize(dir.join("Cargo.toml"));
    let manifest = manifest.map_err(|_| NotCompiled::NoCrate(dir.to_owned()))?;
    require_target(dir)?;
    let done = Command::new("cargo")
        .args(["build", "--lib", "--release", "--target", TARGET])
        .args(["--message-format", "json-render-diagnostics"])
        .current_dir(dir)
        .stderr(messages)
        .output()
        .map_err(NotCompiled::NoCargo)?;
    if !done.status.success() {
        let is_random = depends_on(dir, "getrandom");
        return Err(if is_random { NotCompiled::NeedsRandomness } else { NotCompiled::Rejected });
    }
    done.stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|it| fs::canonicalize(&it.manifest_path).is_ok_and(|path| path == manifest))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|it| it == "wasm"))
        .ok_or(NotCompiled::NoModule)
}

fn depends_on(dir: &Path, package: &str) -> bool {
    let tree = Command::new("cargo")
        .args(["tree", "--offline", "--target", TARGET, "--edges", "normal,no-proc-macro"])
        .args(["--prefix", "none"])
        .current_dir(dir)
        .output();
    let is_it = |line: &str| line.split(' ').next() == Some(package);
    tree.is_ok_and(|tree| String::from_utf8_lossy(&tree.stdout).lines().any(is_it))
}

/// Asked in the crate's directory, which may pin its own toolchain.
fn require_target(dir: &Path) -> Result<(), NotCompiled> {
    let answer = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(dir)
        .output()
        .map_err(NotCompiled::NoRustc)?;
    let libraries = fs::read_dir(String::from_utf8_lossy(&answer.stdout).trim());
    let is_installed = libraries.is_ok_and(|mut entries| entries.next().is_some());
    if is_installed { Ok(()) } else { Err(NotCompiled::NoTarget) }
}
