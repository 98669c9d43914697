//! A JSON array as one of PostgreSQL's.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// What an array column holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Elements {
    /// An inner array is one more dimension.
    Plain,
    Json,
}

impl Elements {
    /// Anything but a JSON array stays as it is, for the server to read or refuse.
    pub(super) fn literal(self, value: &str) -> Cow<'_, str> {
        let items = value.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(value));
        let Some(Ok(items)) = items else { return value.into() };
        let items: Vec<_> = items.iter().map(|item| self.element(item.get(), 1)).collect();
        format!("{{{}}}", items.join(",")).into()
    }

    fn element(self, json: &str, depth: usize) -> String {
        /// The server's limit. Deeper arrays come as text, which it then refuses.
        const MAX_DIMENSIONS: usize = 7;
        let is_plain = self == Elements::Plain;
        let inner = (is_plain && depth < MAX_DIMENSIONS)
            .then(|| serde_json::from_str::<Vec<&RawValue>>(json).ok());
        if json == "null" {
            "NULL".into()
        } else if let Some(items) = inner.flatten() {
            format!(
                "{{{}}}",
                Vec::from_iter(items.iter().map(|it| self.element(it.get(), depth + 1))).join(",")
            )
        } else {
            let text = serde_json::from_str::<String>(json).ok().filter(|_| is_plain);
            format!(
                "\"{}\"",
                text.as_deref().unwrap_or(json).replace('\\', "\\\\").replace('"', "\\\"")
            )
        }
    }
}
