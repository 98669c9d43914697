//! Compiles a policy, and refuses one that does not fit the ABI.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remand_abi::{VERSION, names};
use sha2::{Digest, Sha256};
use wasmtime::{ExternType, InstancePre};

use super::Fault;
use super::compiler::Compiler;
use super::fault::is_hosts;
use super::imports::Host;

/// The modules that are in use, by hash, so that each is compiled once.
static COMPILED: Mutex<BTreeMap<[u8; 32], Weak<Module>>> = Mutex::new(BTreeMap::new());

const NEEDS_JAVASCRIPT: &str = "calls JavaScript through wasm-bindgen, which a policy cannot do. \
    Turn off the feature that brings it in. For chrono, that is `wasmbind`: write \
    `default-features = false, features = [\"std\"]`. For jiff and uuid it is `js`, and for \
    getrandom `wasm_js`. To find any other, run `cargo tree --target wasm32-unknown-unknown \
    --edges features --invert wasm-bindgen`";

pub(crate) struct Module {
    pub(crate) sha256: [u8; 32],
    pub(super) linked: InstancePre<Host>,
}

/// Why a module cannot decide.
pub(crate) enum Unusable {
    /// What is wrong with it, to follow its name.
    Unfit(String),
    /// It faulted while it started, or the host failed it.
    Fault(Fault),
}

impl From<String> for Unusable {
    fn from(problem: String) -> Unusable {
        Unusable::Unfit(problem)
    }
}

impl From<Fault> for Unusable {
    fn from(fault: Fault) -> Unusable {
        Unusable::Fault(fault)
    }
}

impl Module {
    pub(crate) fn compile(bytes: &[u8]) -> Result<Arc<Module>, Unusable> {
        let sha256 = Sha256::digest(bytes).into();
        if let Some(module) = COMPILED.lock().get(&sha256).and_then(Weak::upgrade) {
            return Ok(module);
        }
        let module = Arc::new(Module { sha256, linked: link(&parse(bytes)?)? });
        tracing::debug!(bytes = bytes.len(), "compiled a policy");
        let mut compiled = COMPILED.lock();
        compiled.retain(|_, module| module.strong_count() > 0);
        compiled.insert(sha256, Arc::downgrade(&module));
        Ok(module)
    }
}

/// The ABI version and the imports of a module, whether or not it could run.
pub(crate) fn inspect(bytes: &[u8]) -> (Option<u32>, Vec<String>) {
    let Ok(module) = parse(bytes) else { return (None, Vec::new()) };
    let imports = module.imports().map(|import| format!("{}.{}", import.module(), import.name()));
    (abi_version(&module), imports.collect())
}

fn parse(bytes: &[u8]) -> Result<wasmtime::Module, Unusable> {
    if !bytes.starts_with(b"\0asm") {
        let problem = "is not a WebAssembly module; build one with `remand policy build`";
        return Err(problem.to_owned().into());
    }
    Compiler::get()?.compile(bytes).map_err(|error| {
        let cause = error.root_cause();
        match is_hosts(&error) {
            true => Fault::of_host(cause).into(),
            false => format!("is not valid WebAssembly, or is only partly copied: {cause}").into(),
        }
    })
}

fn abi_version(module: &wasmtime::Module) -> Option<u32> {
    module
        .exports()
        .find_map(|export| export.name().strip_prefix(names::VERSION_PREFIX)?.parse().ok())
}

fn link(module: &wasmtime::Module) -> Result<InstancePre<Host>, Unusable> {
    check_version(module)?;
    check_imports(module)?;
    check_exports(module)?;
    let linked = Compiler::get()?.linker.instantiate_pre(module);
    linked.map_err(|error| format!("has an import of the wrong type: {error:#}").into())
}

fn check_version(module: &wasmtime::Module) -> Result<(), String> {
    match abi_version(module) {
        Some(VERSION) => Ok(()),
        Some(other) => Err(format!(
            "speaks ABI {other}, and this release speaks ABI {VERSION}; upgrade Remand, or build \
             the policy with this release's SDK"
        )),
        None => Err(format!(
            "is not a Remand policy: it does not export `{}{VERSION}`; is `export_policy!` missing?",
            names::VERSION_PREFIX
        )),
    }
}

fn check_imports(module: &wasmtime::Module) -> Result<(), String> {
    let allowed =
        |module, name| module == names::HOST && [names::LOG, names::PANIC].contains(&name);
    let Some(import) = module.imports().find(|import| !allowed(import.module(), import.name()))
    else {
        return Ok(());
    };
    if import.module().starts_with("__wbindgen") {
        return Err(NEEDS_JAVASCRIPT.into());
    }
    Err(format!(
        "imports `{}.{}`, and a policy has no clock, randomness, files or network; build it for \
         wasm32-unknown-unknown, without crates that need them",
        import.module(),
        import.name()
    ))
}

fn check_exports(module: &wasmtime::Module) -> Result<(), String> {
    if !matches!(module.get_export(names::MEMORY), Some(ExternType::Memory(_))) {
        return Err(format!("does not export its memory as `{}`", names::MEMORY));
    }
    for (name, result) in
        [(names::BUFFER, "i32"), (names::CONFIGURE, "i64"), (names::DECIDE, "i64")]
    {
        let fits = matches!(module.get_export(name), Some(ExternType::Func(func))
            if func.params().map(|ty| ty.to_string()).eq(["i32"])
                && func.results().map(|ty| ty.to_string()).eq([result]));
        if !fits {
            return Err(format!("does not export the function `{name}(i32) -> {result}`"));
        }
    }
    Ok(())
}
