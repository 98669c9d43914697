//! From the fixes of a cause to a rule of `builtin:rules` that makes them by itself.

use std::collections::BTreeMap;

use remand::{Fingerprint, Row};
use remand_executors::{FieldReader, Fix, Op, Selection};
use serde::Serialize;

use super::candidate::Candidate;
use super::diff::{Example, decide};
use crate::error::{Error, Result};
use crate::reading::Order;
use crate::service::Service;

const RULES: &str = "builtin:rules";
/// A rule is tried on so many of the newest rows.
const HISTORY: usize = 100_000;
const EXAMPLES: usize = 5;

/// A rule to copy, and what it would have done.
#[derive(Debug, Serialize)]
pub struct Rule {
    /// What to put in the config.
    pub toml: String,
    /// Where to put it.
    pub advice: String,
    /// The table's newest rows with the cause's code, whatever their own cause.
    pub compared: u64,
    /// Those that the rule would have edited.
    pub changed: u64,
    /// The first few with different edits.
    pub examples: Vec<Example>,
}

impl Service {
    /// The rule matches the failures of this cause, and no others.
    pub fn rule(&self, cause: Fingerprint, fixes: &[Fix]) -> Result<Rule> {
        fixes.iter().try_for_each(Fix::check)?;
        let of_cause = Selection { cause: Some(cause), ..Selection::default() };
        let newest = self.list(&of_cause, Order::Newest)?.next().transpose()?;
        let mut newest = newest.ok_or(Error::NoSuchCause(cause))?;
        let mut reader = self.field_reader(&newest.table);
        let earlier_fix = self.undo_earlier_fix(&mut newest, reader.as_mut());
        self.check_columns(&newest.table, fixes)?;
        let keys = [
            matching(&newest, earlier_fix.is_some()),
            vec![r#"decide = "retry""#.into()],
            editing(&newest, fixes)?,
        ];
        let text = inline(keys.concat());

        // What is tried is what is shown.
        let settings = toml::from_str(&format!("rules = [{text}]"))
            .map_err(|why| Error::Mismatch(format!("these fixes make no rule: {why}")))?;
        let candidate =
            Candidate { module: RULES.into(), settings: Some(settings), settings_env: Vec::new() };
        let policy = candidate.open(&self.config, &newest.table)?;
        let (toml, mut advice) = self.placed(&newest.table, &text)?;
        if let Some((original, fixed)) = earlier_fix {
            advice += &format!(
                " An earlier fix had turned `{original}` into `{fixed}`. The rule sees the original \
                 value, so it needs the steps of that fix too."
            );
        }
        let mut rule = Rule { toml, advice, compared: 0, changed: 0, examples: Vec::new() };
        let alike = Selection {
            table: Some(newest.table),
            code: Some(newest.code),
            ..Selection::default()
        };
        for row in self.list(&alike, Order::Newest)?.take(HISTORY) {
            let mut row = row?;
            self.undo_earlier_fix(&mut row, reader.as_mut());
            let trial = decide(&policy, &row)?;
            let example = Example::new(row, &trial);
            rule.compared += 1;
            rule.changed += u64::from(!example.edits.is_empty());
            let is_another = !example.edits.is_empty()
                && rule.examples.iter().all(|it| it.edits != example.edits);
            if is_another && rule.examples.len() < EXAMPLES {
                rule.examples.push(example);
            }
        }
        Ok(rule)
    }

    /// If a row failed with a value that a fix had made, this puts back the one that a new record
    /// would have. Returns that, and the fixed one.
    fn undo_earlier_fix(
        &self,
        row: &mut Row,
        reader: Option<&mut FieldReader>,
    ) -> Option<(String, String)> {
        if row.edited_payload.is_none() || !row.code.starts_with("cast.") {
            return None;
        }
        let fields = reader?.fields(row, |name| self.layout(name).ok()?)?;
        let column = row.columns.first_mut()?;
        let original = fields.into_iter().find(|it| it.name == column.name)?.original?;
        let failed =
            column.value.as_mut().filter(|it| !column.truncated && it.trim() != original.trim())?;
        Some((original.clone(), std::mem::replace(failed, original)))
    }

    /// An embedder's table has no `[load]` section to say which columns there are.
    fn check_columns(&self, table: &str, fixes: &[Fix]) -> Result<()> {
        let Some(columns) = self.field_reader(table).map(|it| it.columns()) else { return Ok(()) };
        fixes.iter().find(|fix| !columns.contains(&fix.column)).map_or(
            Ok(()),
            |Fix { column, .. }| {
                let all = columns.join(", ");
                Err(Error::Mismatch(format!("`{table}` has no column `{column}`; it has {all}")))
            },
        )
    }

    fn placed(&self, table: &str, rule: &str) -> Result<(String, String)> {
        let settings = self.config.explain(table)?;
        let policy = settings.iter().find(|it| it.key == "policy");
        let policy = policy.map_or("", |it| it.value.trim_matches('"'));
        let section = format!("[tables.{}]", key(table));
        Ok(if policy == RULES {
            let advice = "Put it first in the table's `settings.rules`, and run `remand reload`.";
            (format!("{rule},"), advice.into())
        } else {
            let advice = format!(
                "Put these keys under {section}, in place of its `policy` ({policy}) and its \
                 `settings`, and run `remand reload`. A failure that no rule matches is then decided \
                 as by builtin:standard."
            );
            (format!("policy = \"{RULES}\"\nsettings.rules = [\n  {rule},\n]"), advice)
        })
    }
}

/// The keys that say what the fingerprint does. Before a fix, a value may have failed in another way.
fn matching(row: &Row, was_fixed: bool) -> Vec<String> {
    let code = if was_fixed { "cast.*".to_owned() } else { row.code.clone() };
    let (constraint, column) = (row.attributes.get("constraint"), row.columns.first());
    let column = column.filter(|_| constraint.is_none()).map(|it| &it.name);
    let shape = column.and_then(|_| row.shape());
    let keys = [
        ("code", Some(&code)),
        ("attributes.constraint", constraint),
        ("column", column),
        ("shape", shape.as_ref()),
    ];
    keys.into_iter()
        .filter_map(|(key, value)| Some(format!("{key} = {}", quoted(value?))))
        .collect()
}

fn editing(row: &Row, fixes: &[Fix]) -> Result<Vec<String>> {
    let refuse = |why: String| Err(Error::Mismatch(why));
    if fixes.is_empty() {
        return refuse("a rule needs a fix to make, such as a value to set".into());
    } else if row.columns.is_empty() && row.code.starts_with("parse.") {
        return refuse("these records do not parse, so no edit of a column can mend them".into());
    }
    let seen = if row.attributes.contains_key("constraint") { row.columns.len() } else { 1 };
    let (mut constants, mut steps) = (BTreeMap::new(), Vec::new());
    for Fix { column, op } in fixes {
        let step = match op {
            Op::Set { value } => Err(Some(value)),
            Op::SetNull => Err(None),
            Op::Replace { pattern, with } => {
                Ok(format!("replace = {}, with = {}", quoted(pattern), quoted(with)))
            }
            Op::Trim => Ok("trim = true".into()),
            Op::Lowercase => Ok(r#"case = "lower""#.into()),
            Op::Uppercase => Ok(r#"case = "upper""#.into()),
        };
        match step {
            Err(constant) => _ = constants.insert(column, constant),
            Ok(_) if constants.contains_key(column) => {
                return refuse(format!(
                    "a rule cannot set `{column}` and then change it; set the result"
                ));
            }
            Ok(_) if !row.columns.iter().take(seen).any(|it| it.name == *column) => {
                return refuse(format!(
                    "a rule sees only the bad value, so it can only set `{column}`, or make it null"
                ));
            }
            Ok(step) => steps.push(inline(vec![format!("column = {}", quoted(column)), step])),
        }
    }
    let sets = constants
        .iter()
        .filter_map(|(column, value)| Some(format!("set.{} = {}", key(column), quoted((*value)?))));
    let nulls =
        constants.iter().filter(|(_, value)| value.is_none()).map(|(column, _)| quoted(column));
    let list = |name, items: Vec<_>| {
        (!items.is_empty()).then(|| format!("{name} = [{}]", items.join(", ")))
    };
    Ok(sets.chain(list("set_null", nulls.collect())).chain(list("rewrite", steps)).collect())
}

fn inline(keys: Vec<String>) -> String {
    format!("{{ {} }}", keys.join(", "))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// JSON's strings are among TOML's, and stay on one line.
fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}
