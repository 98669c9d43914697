//! Names in a config that are allowed, but are probably misspelt, and so have no effect.

use serde_json::Value;

use crate::section::Section;

/// The known name that `name` most likely stands for.
pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (name, slack) = (name.to_lowercase(), if name.len() > 5 { 2 } else { 1 });
    let distances = known.map(|it| (strsim::osa_distance(&name, &it.to_lowercase()), it));
    distances.min().filter(|(distance, _)| *distance <= slack).map(|(_, it)| it)
}

/// Only a table's own section is looked at, since a pattern also covers tables with other columns.
pub(crate) fn of(section: &Section, is_loaded: impl Fn(&str) -> bool) -> Vec<remand::Error> {
    let Section { config, table, format, .. } = section;
    let Some(own) = config.tables.get(table) else {
        let names = config.tables.keys().map(String::as_str);
        let strays = names.filter(|name| !name.contains('*') && !is_loaded(name));
        let slip = |stray| {
            let problem = format!("does not apply to `{table}`; if it should, correct its name");
            config.error(&format!("tables.{stray}"), problem)
        };
        return Vec::from_iter(nearest(table, strays).map(slip));
    };
    let has_rules = own.policy.as_deref() == Some("builtin:rules") && !format.columns.is_empty();
    let rules = own.settings.get("rules").and_then(Value::as_array).filter(|_| has_rules);
    let named = rules.into_iter().flatten().flat_map(columns_of_rule);
    let unknown =
        named.filter(|name| !name.contains('*')).filter_map(|it| section.column(it).err());
    let key = format!("tables.{table}.settings.rules");
    unknown.map(|problem| config.error(&key, problem.to_string())).collect()
}

fn columns_of_rule(rule: &Value) -> impl Iterator<Item = &str> {
    let list = |key| rule[key].as_array().into_iter().flatten();
    let steps = list("rewrite").map(|step| &step["column"]);
    let set = rule["set"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    [&rule["column"]]
        .into_iter()
        .chain(list("set_null"))
        .chain(steps)
        .filter_map(Value::as_str)
        .chain(set)
}
