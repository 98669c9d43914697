//! Merges the sections that apply to a table into its rules, and remembers where each came from.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use remand_abi::matches_pattern;
use serde::Serialize;
use serde_json::{Map, Value};

use super::settings::{PolicySettings, Variable};
use super::{Config, Isolation, OnPolicyFault, Size, TableConfig};
use crate::error::Result;
use crate::guard::{BudgetRules, RetryRules};
use crate::sandbox::Limits;

const BUILT_IN: &str = "built-in default";
const MAX_ONLY_COPY: usize = 256 << 20;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// One key that applies to a table, and the section that set it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The dotted key, such as `retry.max_attempts`.
    pub key: String,
    /// Its value, for people.
    pub value: String,
    /// The section, such as `tables."staging_*"`, or `built-in default`.
    pub from: String,
}

impl Setting {
    /// Whether no section sets it.
    pub fn is_default(&self) -> bool {
        self.from == BUILT_IN
    }
}

/// Everything that governs one table.
#[derive(Debug)]
pub(crate) struct TableRules {
    pub(crate) policy: PolicyRef,
    pub(crate) shadow: Option<PolicyRef>,
    pub(crate) on_policy_fault: OnPolicyFault,
    pub(crate) isolation: Isolation,
    pub(crate) store_values: bool,
    pub(crate) budget: BudgetRules,
    pub(crate) retry: RetryRules,
    pub(crate) parking: ParkingRules,
    pub(crate) limits: Limits,
    pub(crate) max_module: Size,
    pub(crate) max_payload: usize,
    /// What a row keeps of a record that cannot be read again.
    pub(crate) max_only_copy: usize,
}

#[derive(Debug)]
pub(crate) struct ParkingRules {
    /// The key that turns it on, if one does.
    pub(crate) key: Option<String>,
    pub(crate) max_waiting: u64,
    pub(crate) due_per_second: f64,
}

/// A policy as the config names it, with the keys to blame if it does not load.
#[derive(Debug)]
pub(crate) struct PolicyRef {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(crate) settings: PolicySettings,
    pub(crate) settings_key: String,
}

/// The most specific section that applies to a table: its key in `tables`, or `None` for the
/// defaults. All tables of one section have the same rules.
pub(crate) type Section = Option<String>;

impl Config {
    /// Every setting that applies to `table`, with where it came from. The first is `policy`.
    pub fn explain(&self, table: &str) -> Result<Vec<Setting>> {
        let mut merge = Merge::new(self, &self.section_of(table));
        merge.rules()?;
        Ok(merge.explained)
    }

    pub(crate) fn rules(&self, section: &Section) -> Result<TableRules> {
        Merge::new(self, section).rules()
    }

    /// The rules of a table that has these keys over the defaults, whatever its name.
    pub(crate) fn rules_with(&self, keys: &TableConfig) -> Result<TableRules> {
        let mut merge = Merge::new(self, &None);
        merge.layers.insert(0, ("profile".to_owned(), keys));
        merge.rules()
    }

    pub(crate) fn sections(&self) -> impl Iterator<Item = Section> {
        [None].into_iter().chain(self.tables.keys().cloned().map(Some))
    }

    pub(crate) fn section_of(&self, table: &str) -> Section {
        let exact = self.tables.get_key_value(table);
        exact.or_else(|| self.pattern_for(table)).map(|(key, _)| key.clone())
    }

    fn pattern_for(&self, table: &str) -> Option<(&String, &TableConfig)> {
        let matching = |key: &str| key.contains('*') && matches_pattern(key, table);
        // Reversed, so that of two equally long patterns the first in the alphabet wins.
        self.tables.iter().rev().filter(|(key, _)| matching(key)).max_by_key(|(key, _)| key.len())
    }
}

struct Merge<'a> {
    config: &'a Config,
    /// Most specific first.
    layers: Vec<(String, &'a TableConfig)>,
    explained: Vec<Setting>,
}

impl<'a> Merge<'a> {
    fn new(config: &'a Config, section: &Section) -> Merge<'a> {
        let own = section.as_ref().and_then(|key| config.tables.get_key_value(key));
        let exact = own.filter(|(key, _)| !key.contains('*'));
        let pattern = exact.and_then(|(key, _)| config.pattern_for(key));
        let tables = own.into_iter().chain(pattern).map(|(key, table)| (section_name(key), table));
        let layers = tables.chain([("defaults".to_owned(), &config.defaults)]).collect();
        Merge { config, layers, explained: Vec::new() }
    }

    fn rules(&mut self) -> Result<TableRules> {
        let policy = self.policy()?;
        let shadow = self.shadow(&policy)?;
        let mib = |count: u64| Size::from(count << 20);
        let fault = self.pick("on_policy_fault", |it| it.on_policy_fault, Some(Default::default()));
        let isolation = self.pick("isolation", |it| it.isolation, Some(Default::default()));
        let store_values = self.pick("store_values", |it| it.store_values, Some(true));
        let budget = self.budget()?;
        let retry = self.retry()?;
        let parking = self.parking()?;
        let fuel = self.within("limits.fuel", |it| it.limits.fuel, 10_000_000, 1..=1 << 40)?;
        let setup_fuel = self.within(
            "limits.setup_fuel",
            |it| it.limits.setup_fuel,
            1_000_000_000,
            1..=1 << 40,
        )?;
        let memory = self.within(
            "limits.memory",
            |it| it.limits.memory,
            mib(16),
            Size::from(64 << 10)..=mib(2048),
        )?;
        let max_module = self.within(
            "limits.module_size",
            |it| it.limits.module_size,
            mib(4),
            1.into()..=mib(256),
        )?;
        let payload = self.within(
            "limits.payload",
            |it| it.limits.payload,
            Size::from(64 << 10),
            0.into()..=mib(16),
        )?;
        let max_payload = payload.bytes() as usize;
        let limits_payload = self.layers.iter().any(|(_, layer)| layer.limits.payload.is_some());
        Ok(TableRules {
            policy,
            shadow,
            on_policy_fault: fault.unwrap_or_default(),
            isolation: isolation.unwrap_or_default(),
            store_values: store_values == Some(true),
            budget,
            retry,
            parking,
            limits: Limits {
                fuel,
                setup_fuel: setup_fuel.max(fuel),
                memory: memory.bytes() as usize,
                answer: max_payload + (1 << 20),
            },
            max_module,
            max_payload,
            max_only_copy: if limits_payload { max_payload } else { MAX_ONLY_COPY },
        })
    }

    fn budget(&mut self) -> Result<BudgetRules> {
        let millisecond = Duration::from_millis(1);
        Ok(BudgetRules {
            max_errors: self.pick("budget.max_errors", |it| it.budget.max_errors, None),
            max_ratio: self.checked(
                "budget.max_ratio",
                |it| it.budget.max_ratio,
                None,
                0.0..=1.0,
            )?,
            warm_up: self.within("budget.warm_up", |it| it.budget.warm_up, 100, 0..=u64::MAX)?,
            window: self.checked(
                "budget.window",
                |it| it.budget.window,
                None,
                millisecond..=YEAR,
            )?,
        })
    }

    fn retry(&mut self) -> Result<RetryRules> {
        let (seconds, times) = (Duration::from_secs, Duration::from_millis(1)..=YEAR);
        Ok(RetryRules {
            max_attempts: self.within(
                "retry.max_attempts",
                |it| it.retry.max_attempts,
                12,
                1..=u32::MAX,
            )?,
            max_delay: self.within(
                "retry.max_delay",
                |it| it.retry.max_delay,
                seconds(30),
                times.clone(),
            )?,
            max_elapsed: self.within(
                "retry.max_elapsed",
                |it| it.retry.max_elapsed,
                seconds(300),
                times,
            )?,
            burst: self.within("retry.burst", |it| it.retry.burst, 10_000, 1..=u32::MAX)?,
            per_second: self.within(
                "retry.per_second",
                |it| it.retry.per_second,
                1000.0,
                0.0..=1e9,
            )?,
        })
    }

    fn parking(&mut self) -> Result<ParkingRules> {
        let parks = self.pick("retry.park", |it| it.retry.park, Some(false)) == Some(true);
        Ok(ParkingRules {
            key: parks.then(|| format!("{}.retry.park", self.last_source())),
            max_waiting: self.within(
                "retry.max_waiting",
                |it| it.retry.max_waiting,
                2_000_000,
                1..=u64::MAX,
            )?,
            due_per_second: self.within(
                "retry.due_per_second",
                |it| it.retry.due_per_second,
                10_000.0,
                1.0..=1e9,
            )?,
        })
    }

    fn policy(&mut self) -> Result<PolicyRef> {
        let named = self.layers.iter().position(|(_, layer)| layer.policy.is_some());
        let name = self.pick("policy", |it| it.policy.clone(), Some("builtin:standard".into()));
        // Settings belong to a policy, so those from below the section that names it do not count.
        let layers = &self.layers[..=named.unwrap_or(self.layers.len() - 1)];
        let mut settings = PolicySettings::default();
        let mut first_with_settings = None;
        for (section, layer) in layers {
            let mut explain = |key, value| {
                first_with_settings.get_or_insert(section);
                self.explained.push(Setting { key, value, from: section.clone() });
            };
            for (name, value) in &layer.settings {
                if !settings.has(name) {
                    settings.plain.insert(name.clone(), value.clone());
                    explain(format!("settings.{name}"), value.to_string());
                }
            }
            for (name, variable) in &layer.settings_env {
                let key = format!("{section}.settings_env.{name}");
                if layer.settings.contains_key(name) {
                    return Err(self.config.error(&key, "is in `settings` too; remove it there"));
                } else if !settings.has(name) {
                    let checked = Variable::new(self.config, key, variable)?;
                    settings.from_env.insert(name.clone(), checked);
                    explain(format!("settings_env.{name}"), variable.clone());
                }
            }
        }
        let section = &layers[layers.len() - 1].0;
        Ok(PolicyRef {
            name: name.unwrap_or_default(),
            key: format!("{section}.policy"),
            settings,
            settings_key: format!("{}.settings", first_with_settings.unwrap_or(section)),
        })
    }

    fn shadow(&mut self, policy: &PolicyRef) -> Result<Option<PolicyRef>> {
        let Some(name) = self.pick("shadow", |it| it.shadow.clone(), None) else { return Ok(None) };
        let section = self.last_source();
        let own = self.pick("shadow_settings", |it| it.shadow_settings.clone(), None);
        let mut settings = own.map_or_else(|| policy.settings.clone(), PolicySettings::from);
        let from_env = self.pick("shadow_settings_env", |it| it.shadow_settings_env.clone(), None);
        for (name, variable) in from_env.unwrap_or_default() {
            let key = format!("{}.shadow_settings_env.{name}", self.last_source());
            settings.from_env.insert(name, Variable::new(self.config, key, &variable)?);
        }
        Ok(Some(PolicyRef {
            name,
            key: format!("{section}.shadow"),
            settings,
            settings_key: format!("{section}.shadow_settings"),
        }))
    }

    /// The section that the last [`pick`](Self::pick) took its value from.
    fn last_source(&self) -> String {
        self.explained.last().map(|setting| setting.from.clone()).unwrap_or_default()
    }

    fn pick<T: Shown>(&mut self, key: &str, get: Get<T>, default: Option<T>) -> Option<T> {
        let set =
            self.layers.iter().find_map(|(section, layer)| Some((get(layer)?, section.as_str())));
        let (value, from) = set.or(default.map(|default| (default, BUILT_IN)))?;
        self.explained.push(Setting { key: key.into(), value: value.shown(), from: from.into() });
        Some(value)
    }

    fn checked<T: Shown + PartialOrd>(
        &mut self,
        key: &str,
        get: Get<T>,
        default: Option<T>,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        match (self.pick(key, get, default), self.explained.last()) {
            (Some(value), Some(Setting { from, .. })) if !range.contains(&value) => {
                let (value, least, most) =
                    (value.shown(), range.start().shown(), range.end().shown());
                let problem = format!("{value} is out of range; expected {least} to {most}");
                Err(self.config.error(&format!("{from}.{key}"), problem))
            }
            (value, _) => Ok(value),
        }
    }

    fn within<T: Shown + PartialOrd + Copy>(
        &mut self,
        key: &str,
        get: Get<T>,
        default: T,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        Ok(self.checked(key, get, Some(default), range)?.unwrap_or(default))
    }
}

type Get<T> = fn(&TableConfig) -> Option<T>;

fn section_name(key: &str) -> String {
    let bare = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if bare { format!("tables.{key}") } else { format!("tables.{key:?}") }
}

/// A value as it would be written in the config.
trait Shown {
    fn shown(&self) -> String;
}

macro_rules! shown {
    ($($($type:ty),+ => $show:expr;)+) => {$($(
        impl Shown for $type {
            fn shown(&self) -> String {
                let show: fn(&$type) -> String = $show;
                show(self)
            }
        }
    )+)+};
}

shown! {
    bool, u32, u64, f64, String, Size => ToString::to_string;
    Duration => |duration| match *duration {
        YEAR => "365d".to_owned(),
        duration => humantime::format_duration(duration).to_string(),
    };
    Map<String, Value> => |settings| Value::from(settings.clone()).to_string();
    BTreeMap<String, String> => |variables| serde_json::json!(variables).to_string();
    OnPolicyFault => |action| format!("{action:?}").to_lowercase();
    Isolation => |isolation| format!("{isolation:?}").to_lowercase().replace("per", "per-");
}
