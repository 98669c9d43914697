//! The shape of `remand.toml`.

mod file;
mod rules;
mod settings;
mod units;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

pub use rules::Setting;
pub(crate) use rules::{PolicyRef, Section, TableRules};
pub(crate) use settings::PolicySettings;
pub use units::Size;

/// The store, and the policy of every table.
///
/// Load it from a file, nest it in your own serde config, or build it in code:
///
/// ```
/// let mut config = remand::Config::default();
/// config.store.path = "/var/lib/etl/errors".into();
/// let staging = config.tables.entry("staging_*".into()).or_default();
/// staging.policy = Some("builtin:drop".into());
/// staging.budget.max_ratio = Some(0.05);
///
/// assert_eq!(config.explain("staging_eu")?[0].value, "builtin:drop");
/// # Ok::<(), remand::Error>(())
/// ```
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "TopLevel")]
pub struct Config {
    /// The error table.
    pub store: StoreConfig,
    /// For every key that a table does not set.
    pub defaults: TableConfig,
    /// Tables by exact name, or by a pattern with `*`. Key by key, an exact name beats the longest
    /// matching pattern, which beats the defaults.
    pub tables: BTreeMap<String, TableConfig>,
    file: Option<file::ConfigFile>,
}

/// The keys that a config may have at its top.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename = "Config", expecting = "Remand's settings")]
struct TopLevel {
    store: StoreConfig,
    defaults: TableConfig,
    tables: BTreeMap<String, TableConfig>,
    /// An executor reads and checks this itself, with [`Config::executor_settings`].
    load: IgnoredAny,
}

impl From<TopLevel> for Config {
    fn from(TopLevel { store, defaults, tables, load: IgnoredAny }: TopLevel) -> Config {
        Config { store, defaults, tables, file: None }
    }
}

/// Where the error table is, and how large it may grow.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// The store's directory; `errors` by default. A relative path starts at the config file.
    pub path: PathBuf,
    /// The name under which this process writes; `default` by default. Processes that share a store
    /// need a name each.
    pub writer: String,
    /// The most that each writer's rows may take before compression; 1 GiB by default.
    pub max_size: Size,
    /// Rows older than this are removed. By default they stay.
    #[serde(deserialize_with = "units::duration")]
    #[cfg_attr(feature = "unstable-schema", schemars(with = "Option<String>"))]
    pub max_age: Option<Duration>,
    /// What happens at `max_size`.
    pub when_full: WhenFull,
    /// Turns forwarding on: `max_age` and eviction then keep rows until a
    /// [`ForwardTarget`](crate::ForwardTarget) has them. The keys belong to that target.
    pub forward: Option<Map<String, Value>>,
}

impl Default for StoreConfig {
    fn default() -> StoreConfig {
        StoreConfig {
            path: "errors".into(),
            writer: "default".into(),
            max_size: Size::from(1 << 30),
            max_age: None,
            when_full: WhenFull::Stop,
            forward: None,
        }
    }
}

/// What a writer does when its rows reach `max_size`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WhenFull {
    /// Refuse new rows with [`Error::StoreFull`](crate::Error::StoreFull).
    #[default]
    Stop,
    /// Remove the oldest rows, and count them.
    Evict,
}

/// One section of table settings. A key that is not set comes from a less specific section.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TableConfig {
    /// A WebAssembly file, or `builtin:` and one of `standard` (the default), `drop`, `escalate` and
    /// `rules`.
    pub policy: Option<String>,
    /// The policy's own settings. A section that names a policy inherits none.
    pub settings: Map<String, Value>,
    /// More of them, each as the name of the environment variable that holds its text. That is read
    /// when the policy loads, and is never shown.
    pub settings_env: BTreeMap<String, String>,
    /// A second policy that sees every failure and changes nothing; its disagreements are counted.
    pub shadow: Option<String>,
    /// The shadow's settings; by default, those of the policy.
    pub shadow_settings: Option<Map<String, Value>>,
    /// More of the shadow's settings, as in `settings_env`.
    pub shadow_settings_env: Option<BTreeMap<String, String>>,
    /// Whether the job goes on after a policy faults.
    pub on_policy_fault: Option<OnPolicyFault>,
    /// Whether decisions share an instance of the policy.
    pub isolation: Option<Isolation>,
    /// With `false`, rows hold no payload, values or message, whatever the policy says.
    pub store_values: Option<bool>,
    /// How many records may fail.
    pub budget: BudgetConfig,
    /// The caps on retries.
    pub retry: RetryConfig,
    /// The limits of the sandbox.
    pub limits: LimitsConfig,
}

/// What follows a policy's fault. The record is kept either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnPolicyFault {
    /// Stop the job.
    #[default]
    Escalate,
    /// Go on.
    Record,
}

/// How long an instance of a policy lives. None is ever shared between tables or used after a fault.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Isolation {
    /// Instances are reused within their table.
    #[default]
    PerTable,
    /// Each decision gets a fresh instance, and costs tens of microseconds more.
    PerRecord,
}

/// How many records a table may drop or record. The one that passes a limit is recorded and
/// escalates. By default there is no limit.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BudgetConfig {
    /// As a count.
    pub max_errors: Option<u64>,
    /// As a share of the records seen, from 0 to 1.
    pub max_ratio: Option<f64>,
    /// How many records are seen before `max_ratio` applies; 100 by default.
    pub warm_up: Option<u64>,
    /// Counts only this much of the past, for jobs that never end.
    #[serde(deserialize_with = "units::duration")]
    #[cfg_attr(feature = "unstable-schema", schemars(with = "Option<String>"))]
    pub window: Option<Duration>,
}

/// The host's caps on retries. When one is reached, a `data` failure is recorded and a `transient`
/// one escalates.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RetryConfig {
    /// Attempts at one record, the first included; 12 by default.
    pub max_attempts: Option<u32>,
    /// The longest single delay; 30 s by default. A longer one is shortened.
    #[serde(deserialize_with = "units::duration")]
    #[cfg_attr(feature = "unstable-schema", schemars(with = "Option<String>"))]
    pub max_delay: Option<Duration>,
    /// The time from a record's first failure to its last attempt; 5 minutes by default.
    #[serde(deserialize_with = "units::duration")]
    #[cfg_attr(feature = "unstable-schema", schemars(with = "Option<String>"))]
    pub max_elapsed: Option<Duration>,
    /// How many retries the whole table may make at once; 10,000 by default.
    pub burst: Option<u32>,
    /// How many of those come back each second; 1,000 by default.
    pub per_second: Option<f64>,
    /// Whether a record waits for its retry in the error table, while the job goes on. In the
    /// library, only [`Parking`](crate::Parking) heeds it.
    pub park: Option<bool>,
    /// How many of the table's rows may wait in one writer; 2 million by default.
    pub max_waiting: Option<u64>,
    /// How many of them are tried in a second at most; 10,000 by default.
    pub due_per_second: Option<f64>,
}

/// The limits of the sandbox.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "unstable-schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LimitsConfig {
    /// Roughly, instructions for each decision; 10 million by default. To run out is a fault.
    pub fuel: Option<u64>,
    /// The same for starting an instance, which reads its settings and prepares; 1,000 million by
    /// default, and never less than `fuel`.
    pub setup_fuel: Option<u64>,
    /// An instance's memory; 16 MiB by default. To ask for more is a fault.
    pub memory: Option<Size>,
    /// The module's file; 4 MiB by default. A larger one is refused at load.
    pub module_size: Option<Size>,
    /// How much of a payload a policy sees and a row keeps; 64 KiB by default. While it is not set,
    /// the row of an [only copy](crate::Failure::only_copy) keeps more.
    pub payload: Option<Size>,
}
