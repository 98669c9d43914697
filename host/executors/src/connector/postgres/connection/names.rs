//! Names from the config, as SQL identifiers that can be nothing else.

use std::fmt;

pub(crate) const MAX_IDENTIFIER: usize = 63;

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Displays as SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TableName {
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

impl TableName {
    /// `name` or `schema.name`, each exactly as PostgreSQL spells it. A part that holds a dot goes in
    /// double quotes.
    pub(crate) fn parse(text: &str) -> Result<TableName, &'static str> {
        let mut in_quotes = false;
        let parts = text.split(|it| {
            in_quotes ^= it == '"';
            it == '.' && !in_quotes
        });
        let unquoted =
            |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"')) {
                Some(inner) => inner.replace("\"\"", "\""),
                None => part.to_owned(),
            };
        let mut parts: Vec<String> = parts.map(unquoted).collect();
        let is_sound =
            |part: &String| (1..=MAX_IDENTIFIER).contains(&part.len()) && !part.contains('\0');
        match parts.pop() {
            Some(name) if parts.len() <= 1 && parts.iter().chain([&name]).all(is_sound) => {
                Ok(TableName { schema: parts.pop(), name })
            }
            _ => Err("expected `name` or `schema.name`, each of 1 to 63 bytes"),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quoted(schema))?;
        }
        f.write_str(&quoted(&self.name))
    }
}
