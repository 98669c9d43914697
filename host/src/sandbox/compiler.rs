//! The one compiler of the process, fitted to the address space that the process may use.

use std::num::NonZero;
use std::sync::{LazyLock, OnceLock};

use rayon_core::{ThreadBuilder, ThreadPoolBuilder};
use rustix::process::{Resource, getrlimit};
use wasmtime::{Config, Engine, Linker, Module};

use super::imports::{self, Host};
use super::{Fault, STACK};

const MAX_THREADS: usize = 8;

static USES_SIGNALS: OnceLock<bool> = OnceLock::new();

/// Has policies compiled with explicit checks, so that Remand installs no signal handler. It is for
/// a process in which others replace or remove handlers, as Python's `faulthandler` does: there, a
/// policy's panic would otherwise kill the process.
///
/// Policies then run a little slower, and without wasmtime's Spectre guards. It holds for the whole
/// process, and returns `false` if it comes too late, after the first policy was compiled.
pub fn leave_signals_alone() -> bool {
    !*USES_SIGNALS.get_or_init(|| false)
}

pub(super) struct Compiler {
    pub(super) linker: Linker<Host>,
    addresses_are_scarce: bool,
}

impl Compiler {
    pub(super) fn get() -> Result<&'static Compiler, Fault> {
        static COMPILER: LazyLock<Result<Compiler, Fault>> = LazyLock::new(|| {
            Compiler::new().map_err(|error| Fault::of_host(format_args!("{error:#}")))
        });
        COMPILER.as_ref().map_err(Fault::clone)
    }

    fn new() -> wasmtime::Result<Compiler> {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .signals_based_traps(*USES_SIGNALS.get_or_init(|| true))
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
        // An instance otherwise reserves 4 GiB of addresses, which spares its code every bounds
        // check. Fuel is the same either way.
        let addresses_are_scarce = getrlimit(Resource::As).current.is_some();
        if addresses_are_scarce {
            config
                .memory_reservation(2 << 20)
                .memory_reservation_for_growth(16 << 20)
                .memory_guard_size(64 << 10)
                // glibc reserves 64 MiB for each thread that allocates, and never gives it back.
                .parallel_compilation(false);
        }
        Ok(Compiler { linker: imports::linker(&Engine::new(&config)?)?, addresses_are_scarce })
    }

    pub(super) fn compile(&self, bytes: &[u8]) -> wasmtime::Result<Module> {
        let compile = || Module::from_binary(self.linker.engine(), bytes);
        if self.addresses_are_scarce {
            return compile();
        }
        // Left to itself wasmtime uses rayon's global pool, which panics if it gets no threads,
        // and hangs in a forked process. These threads have ended when the call returns.
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS));
        threads.build_scoped(ThreadBuilder::run, |threads| threads.install(compile))?
    }
}
