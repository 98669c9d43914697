//! The edits that make a new value from a bad one.

use regex_lite::Regex;
use serde::Deserialize;

/// One step for the bad columns whose name is `column`, or for all with `*`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rewrite {
    #[serde(default = "every_column")]
    column: String,
    #[serde(default)]
    trim: bool,
    case: Option<Case>,
    replace: Option<Pattern>,
    with: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Case {
    Lower,
    Upper,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        Regex::new(&text).map(Pattern).map_err(|why| format!("is not a regular expression: {why}"))
    }
}

fn every_column() -> String {
    "*".into()
}

impl Rewrite {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let changes = [self.trim, self.case.is_some(), self.replace.is_some()];
        if self.replace.is_some() != self.with.is_some() {
            Err("`replace` and `with` go together; with = \"\" removes each match")
        } else if changes.iter().filter(|is_asked| **is_asked).count() != 1 {
            Err("a step has exactly one of `trim`, `case` and `replace`")
        } else if self.names_an_unknown_group() {
            Err(
                "`with` names a group that the pattern lacks; write ${1} for its first, and $$ for $",
            )
        } else {
            Ok(())
        }
    }

    /// Such a group is replaced with nothing, so `$1000` would make a value null.
    fn names_an_unknown_group(&self) -> bool {
        let (Some(Pattern(regex)), Some(with)) = (&self.replace, &self.with) else { return false };
        let references = with.split("$$").flat_map(|part| part.split('$').skip(1));
        let mut names = references.filter_map(|rest| match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}').map(|(name, _)| name),
            None => rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next(),
        });
        names.any(|name| match name.parse::<usize>() {
            Ok(number) => number >= regex.captures_len(),
            Err(_) => !name.is_empty() && regex.capture_names().all(|it| it != Some(name)),
        })
    }

    pub(crate) fn apply(&self, column: &str, value: String) -> String {
        match (self.case, &self.replace, &self.with) {
            _ if self.column != "*" && self.column != column => value,
            (Some(Case::Lower), ..) => value.to_lowercase(),
            (Some(Case::Upper), ..) => value.to_uppercase(),
            (_, Some(Pattern(regex)), Some(with)) => regex.replace_all(&value, with).into_owned(),
            _ => value.trim().to_owned(),
        }
    }
}
