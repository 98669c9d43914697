//! Compiles a policy, and refuses one that does not fit the ABI.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use remand_abi::{VERSION, names};
use sha2::{Digest, Sha256};
use wasmtime::{Config, Engine, ExternType, InstancePre, Linker};

use super::STACK;
use super::imports::{self, Host};

/// One compiler for the process: its settings are the same for every policy.
static LINKER: LazyLock<Result<Linker<Host>, String>> = LazyLock::new(|| {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .max_wasm_stack(STACK)
        // The memory limit is per memory.
        .wasm_multi_memory(false)
        .wasm_memory64(false)
        // The same input gives the same decision on every machine.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // A fault is reported without a backtrace, and these only slow compilation.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false);
    let linker = Engine::new(&config).and_then(|engine| imports::linker(&engine));
    linker.map_err(|error| format!("WebAssembly cannot run here: {error:#}"))
});

/// The modules that are in use, by hash, so that each is compiled once.
static COMPILED: Mutex<BTreeMap<[u8; 32], Weak<Module>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Module {
    pub(crate) sha256: [u8; 32],
    pub(super) linked: InstancePre<Host>,
}

impl Module {
    pub(crate) fn compile(bytes: &[u8]) -> Result<Arc<Module>, String> {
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

fn parse(bytes: &[u8]) -> Result<wasmtime::Module, String> {
    if !bytes.starts_with(b"\0asm") {
        return Err("is not a WebAssembly module; build one with `remand policy build`".into());
    }
    wasmtime::Module::from_binary(LINKER.as_ref()?.engine(), bytes).map_err(|error| {
        format!("is not valid WebAssembly, or is only partly copied: {}", error.root_cause())
    })
}

fn abi_version(module: &wasmtime::Module) -> Option<u32> {
    module
        .exports()
        .find_map(|export| export.name().strip_prefix(names::VERSION_PREFIX)?.parse().ok())
}

fn link(module: &wasmtime::Module) -> Result<InstancePre<Host>, String> {
    match abi_version(module) {
        Some(VERSION) => {}
        Some(other) => {
            return Err(format!(
                "speaks ABI {other}, and this release speaks ABI {VERSION}; upgrade Remand, or \
                 build the policy with this release's SDK"
            ));
        }
        None => {
            let marker = names::VERSION_PREFIX;
            return Err(format!(
                "is no Remand policy: it does not export `{marker}{VERSION}`; is `export_policy!` missing?"
            ));
        }
    }
    check_imports(module)?;
    check_exports(module)?;
    let linked = LINKER.as_ref()?.instantiate_pre(module);
    linked.map_err(|error| format!("has an import of the wrong type: {error:#}"))
}

fn check_imports(module: &wasmtime::Module) -> Result<(), String> {
    let allowed =
        |module, name| module == names::HOST && [names::LOG, names::PANIC].contains(&name);
    match module.imports().find(|import| !allowed(import.module(), import.name())) {
        None => Ok(()),
        Some(import) => Err(format!(
            "imports `{}.{}`, and a policy has no clock, randomness, files or network; build it \
             for wasm32-unknown-unknown, without crates that need them",
            import.module(),
            import.name()
        )),
    }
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
