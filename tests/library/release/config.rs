//! `Config`, its parts, and `Error`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use remand::{
    BudgetConfig, Config, Error, Escalation, Isolation, LimitsConfig, OnPolicyFault, RetryConfig,
    Setting, Size, StoreConfig, TableConfig, WhenFull,
};
use serde_json::{Map, Value};

const MINUTE: Duration = Duration::from_secs(60);

/// Every key of the library's.
const EVERY_KEY: &str = "
[store]
path = 'kept'
writer = 'w'
max_size = '1MiB'
max_age = '1m'
when_full = 'evict'
forward = {}

[defaults]
policy = 'builtin:drop'

[tables.t]
policy = 'builtin:standard'
settings = { keep_bytes = 9 }
shadow = 'builtin:standard'
shadow_settings = {}
on_policy_fault = 'record'
isolation = 'per-record'
store_values = false
budget = { max_errors = 1, max_ratio = 0.5, warm_up = 2, window = '1m' }
retry = { max_attempts = 3, max_delay = '1m', max_elapsed = '1m', burst = 4, per_second = 5.0 }
limits = { fuel = 1000000, memory = '8MiB', module_size = '1MiB', payload = 1024 }

[load]
own = 7
";

fn in_code() -> Config {
    let mut store = StoreConfig::default();
    store.path = PathBuf::from("kept");
    store.writer = String::from("w");
    store.max_size = Size::from(1 << 20);
    store.max_age = Some(MINUTE);
    store.when_full = WhenFull::Evict;
    store.forward = Some(Map::<String, Value>::new());

    let mut budget = BudgetConfig::default();
    (budget.max_errors, budget.max_ratio) = (Some(1_u64), Some(0.5_f64));
    (budget.warm_up, budget.window) = (Some(2_u64), Some(MINUTE));
    let mut retry = RetryConfig::default();
    (retry.max_attempts, retry.burst, retry.per_second) = (Some(3_u32), Some(4_u32), Some(5_f64));
    (retry.max_delay, retry.max_elapsed) = (Some(MINUTE), Some(MINUTE));
    let mut limits = LimitsConfig::default();
    (limits.fuel, limits.memory) = (Some(1_000_000_u64), Some(Size::from(8 << 20)));
    (limits.module_size, limits.payload) = (Some(Size::from(1 << 20)), Some(Size::from(1024)));

    let mut table = TableConfig::default();
    table.policy = Some(String::from("builtin:standard"));
    table.settings = Map::from_iter([(String::from("keep_bytes"), Value::from(9))]);
    table.shadow = Some(String::from("builtin:standard"));
    table.shadow_settings = Some(Map::new());
    table.on_policy_fault = Some(OnPolicyFault::Record);
    table.isolation = Some(Isolation::PerRecord);
    table.store_values = Some(false);
    (table.budget, table.retry, table.limits) = (budget, retry, limits);

    let mut config = Config::default();
    config.store = store;
    config.defaults.policy = Some("builtin:drop".into());
    config.tables = BTreeMap::from([(String::from("t"), table)]);
    config
}

#[test]
fn a_config_from_a_file_is_the_same_as_one_made_in_code() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("remand.toml"), EVERY_KEY).unwrap();
    let config = Config::load(dir.path().join("remand.toml")).unwrap();
    config.check().unwrap();
    assert_eq!(config.store, in_code().store);
    assert_eq!(format!("{:?}", config.tables), format!("{:?}", in_code().tables));
    assert_eq!(config.resolve("kept"), dir.path().join("kept"));
    assert_eq!(config.executor_settings::<Value>().unwrap()["load"]["own"], 7);

    let settings: Vec<Setting> = config.explain("other").unwrap();
    let policy = settings.iter().find(|it| it.key == "policy").unwrap();
    assert!(
        policy.value.contains("builtin:drop") && policy.from.contains("defaults"),
        "{policy:?}"
    );
    assert!(!policy.is_default() && settings.iter().any(Setting::is_default));
}

#[test]
fn sizes_and_defaults_are_as_they_were() {
    assert_eq!(serde_json::from_str::<Size>("\"2KiB\"").unwrap().bytes(), 2048_u64);
    assert_eq!(WhenFull::default(), WhenFull::Stop);
    assert_eq!(OnPolicyFault::default(), OnPolicyFault::Escalate);
    assert_eq!(Isolation::default(), Isolation::PerTable);
}

fn main_part(error: Error) -> String {
    let shown = |path: PathBuf| path.display().to_string();
    match error {
        Error::Config { place, problem, .. } => place + &problem,
        Error::StoreFull { writer, max_size, .. } => writer + &Size::bytes(max_size).to_string(),
        Error::DiskFull { path, .. } => shown(path),
        Error::StoreBusy { writer, problem, .. } => writer + &problem,
        Error::StoreUnreadable { path, problem, .. } => shown(path) + &problem,
        Error::Io { path, cause, .. } => {
            shown(path) + &Arc::<io::Error>::as_ref(&cause).to_string()
        }
        Error::NotForwarded { cause, .. } => cause,
        Error::Escalated(cause) => Escalation::reason(&cause).to_owned(),
        Error::Shutdown => "shutdown".into(),
        other => other.to_string(),
    }
}

#[test]
fn an_error_can_be_taken_apart() {
    assert_eq!(main_part(Config::default().error("key", " is wrong")), "key is wrong");
    assert_eq!(main_part(Error::Shutdown), "shutdown");
}
