//! From a policy's name in the config to something that decides.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use remand_abi::Decision;
use rustix::io::Errno;
use serde::Serialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::config::{PolicyRef, PolicySettings, TableRules};
use crate::effect::effect;
use crate::error::{Error, Result};
use crate::sandbox::{self, Instance, Module, Pool, Program, Residents, StartError, Unusable};
use crate::text::hex;
use crate::{Config, Context, Failure, Fault, FaultKind, Isolation, Size};

const BUILT_IN: [(&str, &[u8]); 4] = [
    ("standard", include_bytes!("../builtin/standard.wasm")),
    ("drop", include_bytes!("../builtin/drop.wasm")),
    ("escalate", include_bytes!("../builtin/escalate.wasm")),
    ("rules", include_bytes!("../builtin/rules.wasm")),
];

/// Stands for a config key in errors about a module that the config does not name.
const CANDIDATE: &str = "candidate";

/// A policy in its sandbox, with no store behind it: for testing one, or trying it on history.
///
/// ```
/// use remand::{Class, Config, Context, DecisionKind, Failure, Policy};
///
/// let policy = Policy::candidate(&Config::default(), "orders", "builtin:drop", None)?;
/// let failure = Failure::new(Class::Data, "cast.invalid", "not a number").payload("7,n/a");
/// let trial = policy.trial(&failure, &Context::new("orders"));
/// assert_eq!(trial.decision?.kind(), DecisionKind::Drop);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Policy {
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) pool: Pool,
}

/// A module that has accepted its settings. Tables share this, and never its instances.
pub(crate) struct Loaded {
    pub(crate) name: String,
    pub(crate) program: Arc<Program>,
    pub(crate) redacts: bool,
    pub(crate) max_payload: usize,
    reuse: bool,
}

/// One decision, and what it took.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// What the policy said, before the host's own rules.
    pub decision: std::result::Result<Decision, Fault>,
    /// The fuel that it used.
    pub fuel: u64,
    /// The lines that it logged.
    pub logs: Vec<String>,
}

impl Trial {
    /// What the decision does, in a few words. The reason and any values are left out, so that
    /// decisions with the same effect read the same.
    #[doc(hidden)]
    pub fn effect(&self) -> String {
        effect(&self.decision)
    }
}

impl Policy {
    /// Loads the policy that `config` gives `table`, with its settings and limits.
    pub fn open(config: &Config, table: &str) -> Result<Policy> {
        let rules = config.rules(&config.section_of(table))?;
        Ok(Policy::new(Loader::new(config).load(&rules.policy, &rules)?, Arc::default()))
    }

    /// Loads another `module`, a file or a `builtin:`, under the limits of `table`, and with its
    /// settings unless others are given.
    pub fn candidate(
        config: &Config,
        table: &str,
        module: &str,
        settings: Option<Map<String, Value>>,
    ) -> Result<Policy> {
        let rules = config.rules(&config.section_of(table))?;
        let candidate = PolicyRef {
            name: module.to_owned(),
            key: CANDIDATE.to_owned(),
            settings: settings.map_or_else(|| rules.policy.settings.clone(), PolicySettings::from),
            settings_key: format!("{CANDIDATE} settings"),
        };
        Ok(Policy::new(Loader::new(config).load(&candidate, &rules)?, Arc::default()))
    }

    pub(crate) fn new(loaded: Arc<Loaded>, residents: Arc<Residents>) -> Policy {
        Policy { pool: Pool::new(Arc::clone(&loaded.program), loaded.reuse, residents), loaded }
    }

    /// The SHA-256 of the module in hex, as error rows name it.
    pub fn sha256(&self) -> String {
        hex(&self.loaded.program.module.sha256)
    }

    /// Asks the policy about a failure.
    pub fn trial(&self, failure: &Failure<'_>, context: &Context<'_>) -> Trial {
        let (mut fuel, mut logs) = (0, Vec::new());
        let input = failure.input(context, self.loaded.max_payload);
        let decision = self.pool.ask(&input, |instance| {
            (fuel, logs) = (instance.fuel_used(), instance.lines().to_vec());
        });
        Trial { decision, fuel, logs }
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("name", &self.loaded.name).finish_non_exhaustive()
    }
}

/// Loads the policies of one config, reading each file and checking each set of settings once.
pub(crate) struct Loader<'a> {
    pub(crate) config: &'a Config,
    /// The modules that stand in for files, if no file is to be read.
    supplied: Option<&'a [(&'a str, &'a [u8])]>,
    modules: HashMap<(String, u64), Arc<Module>>,
    loaded: HashMap<String, Arc<Loaded>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(config: &'a Config) -> Loader<'a> {
        Loader { config, supplied: None, modules: HashMap::new(), loaded: HashMap::new() }
    }

    pub(crate) fn without_files(config: &'a Config, modules: &'a [(&str, &[u8])]) -> Loader<'a> {
        Loader { supplied: Some(modules), ..Loader::new(config) }
    }

    pub(crate) fn load(&mut self, policy: &PolicyRef, rules: &TableRules) -> Result<Arc<Loaded>> {
        let PolicyRef { name, key, settings, settings_key } = policy;
        let refused = |unusable| refusal(self.config, key, name, unusable);
        let (settings, secrets) = settings.resolve(self.config)?;
        let TableRules { limits, max_module, max_payload, isolation, .. } = *rules;
        let identity = format!(
            "{:?}",
            (name, &settings, &policy.settings.plain, limits, max_module, isolation)
        );
        if let Some(loaded) = self.loaded.get(&identity) {
            return Ok(Arc::clone(loaded));
        }

        let file = (name.clone(), max_module.bytes());
        let module = match self.modules.get(&file) {
            Some(module) => Arc::clone(module),
            None => self
                .read(name, max_module)
                .and_then(|bytes| Module::compile(&bytes))
                .map_err(refused)?,
        };
        self.modules.insert(file, Arc::clone(&module));

        let (settings, secrets) = (settings.into_bytes(), Arc::new(secrets));
        let program = Arc::new(Program::new(module, settings, secrets, limits));
        let redacts = match Instance::start(&program) {
            Ok(instance) => instance.redacts,
            Err(StartError::Fault(fault)) => return Err(refused(fault.into())),
            Err(StartError::Refused(why)) => {
                let problem = format!("{name} refuses these settings: {why}");
                return Err(self.config.error(settings_key, problem));
            }
        };
        let reuse = isolation == Isolation::PerTable;
        let loaded = Arc::new(Loaded { name: name.clone(), program, redacts, max_payload, reuse });
        self.loaded.insert(identity, Arc::clone(&loaded));
        Ok(loaded)
    }

    fn read(&self, name: &str, max: Size) -> std::result::Result<Cow<'a, [u8]>, Unusable> {
        let bytes = match (name.strip_prefix("builtin:"), self.supplied) {
            (Some(name), _) => return built_in(name).map(Cow::Borrowed),
            (None, Some(modules)) => find(modules, name).map(Cow::Borrowed).ok_or_else(|| {
                "is not among the modules that were given; give its bytes under this name"
                    .to_owned()
            })?,
            (None, None) => read_file(&self.config.resolve(name), max)?.into(),
        };
        if bytes.len() as u64 > max.bytes() {
            return Err(Unusable::Unfit(format!(
                "is larger than limits.module_size ({max}); build it in release mode, or raise the limit"
            )));
        }
        Ok(bytes)
    }
}

/// What is wrong with the module, or the host's error if nothing is known to be.
fn problem(name: &str, unusable: Unusable) -> Result<String> {
    match unusable {
        Unusable::Unfit(problem) => Ok(problem),
        Unusable::Fault(fault) if fault.kind() == FaultKind::Host => Err(fault.host_error(name)),
        Unusable::Fault(fault) => Ok(format!("faulted while starting: {fault}")),
    }
}

fn refusal(config: &Config, key: &str, name: &str, unusable: Unusable) -> Error {
    match problem(name, unusable) {
        // The config is not at fault.
        Ok(problem) if key == CANDIDATE => Error::Config { place: name.to_owned(), problem },
        Ok(problem) => config.error(key, format!("{name} {problem}")),
        Err(of_host) => of_host,
    }
}

fn find<'a>(modules: &[(&str, &'a [u8])], name: &str) -> Option<&'a [u8]> {
    modules.iter().find(|(given, _)| *given == name).map(|(_, bytes)| *bytes)
}

fn built_in(name: &str) -> std::result::Result<&'static [u8], Unusable> {
    let names = || BUILT_IN.map(|(name, _)| name).join(", ");
    find(&BUILT_IN, name)
        .ok_or_else(|| format!("does not exist; the built-in policies are {}", names()).into())
}

/// Stops one byte past `max`.
fn read_file(path: &Path, max: Size) -> std::result::Result<Vec<u8>, Unusable> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(max.bytes() + 1).read_to_end(&mut bytes)) {
        Ok(_) => Ok(bytes),
        Err(cause) => Err(match Errno::from_io_error(&cause) {
            Some(Errno::NOMEM | Errno::MFILE | Errno::NFILE) => Fault::of_host(cause).into(),
            _ => Unusable::Unfit(format!(
                "cannot be read at {}: {cause}; name a .wasm file, or builtin:standard",
                path.display()
            )),
        }),
    }
}

/// What can be said of a module without its settings.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// The ABI that it states, if any.
    pub abi: Option<u32>,
    /// Its SHA-256 in hex.
    pub sha256: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its imports, each as `module.name`.
    pub imports: Vec<String>,
    /// Why it would be refused, or `None` if it passes.
    pub problem: Option<String>,
}

impl ModuleInfo {
    /// Examines `module`, a file or a `builtin:`, under the limits of `table`. Fails only if the file
    /// cannot be read or is past `limits.module_size`, or if the host lacks the resources to tell.
    pub fn read(config: &Config, table: &str, module: &str) -> Result<ModuleInfo> {
        let TableRules { limits, max_module, .. } = config.rules(&config.section_of(table))?;
        let refused = |unusable| refusal(config, CANDIDATE, module, unusable);
        let bytes = Loader::new(config).read(module, max_module).map_err(refused)?;
        let (abi, imports) = sandbox::inspect(&bytes);
        let started = Module::compile(&bytes).and_then(|module| {
            let program = Program::new(module, Vec::new(), Arc::default(), limits);
            Ok(Instance::probe(&program)?)
        });
        let problem = started.err().map(|unusable| problem(module, unusable)).transpose()?;
        let (sha256, size) = (hex(&Sha256::digest(&bytes)), bytes.len() as u64);
        Ok(ModuleInfo { abi, sha256, size, imports, problem })
    }
}
