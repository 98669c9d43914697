//! Refusing the rows that PostgreSQL would take and should not, before they are sent.

use std::borrow::Cow;

use memchr::memmem;
use remand::Class;

use super::columns::Column;
use super::fit::Limit;
use super::plan::Plan;
use super::target::Target;
use crate::sink::SinkFailure;

const NULL: &[u8] = b"\\N";

pub(super) struct Screen {
    /// The positions of the columns in which a null would make a new key each time.
    nullable_keys: Vec<usize>,
}

impl Screen {
    pub(super) fn new(plan: &Plan, target: &Target) -> Screen {
        let is_nullable_key = |column: &Column| {
            column.is_nullable && !target.nulls_are_equal && plan.key.contains(&column.name)
        };
        let positions = target.columns.iter().enumerate().filter(|(_, it)| is_nullable_key(it));
        Screen { nullable_keys: positions.map(|(position, _)| position).collect() }
    }

    /// The failure of the first such row. Most tables have nothing to look for, and cost nothing.
    pub(super) fn first_refusal(&self, columns: &[Column], rows: &[u8]) -> Option<SinkFailure> {
        let limits = || columns.iter().map(|column| column.limit.as_ref());
        let has_trailing_space = limits().flatten().any(Limit::cuts_only_spaces)
            && [b" \t", b" \n"].iter().any(|end| memmem::find(rows, *end).is_some());
        let limits: Vec<_> = limits()
            .map(|limit| limit.filter(|it| has_trailing_space || !it.cuts_only_spaces()))
            .collect();
        let last =
            limits.iter().rposition(Option::is_some).max(self.nullable_keys.last().copied())?;

        lines(rows).enumerate().find_map(|(row, line)| {
            let mut fields = line.split(|byte| *byte == b'\t').take(last + 1).enumerate();
            fields.find_map(|(position, field)| {
                let name = &columns[position].name;
                let (code, message) = if field == NULL {
                    let problem = || format!("{name} is null, so the key would match no row");
                    self.nullable_keys.contains(&position).then(|| ("sink.not_null", problem()))?
                } else {
                    let limit = limits[position].filter(|it| it.would_change(&unescaped(field)))?;
                    ("sink.range", format!("{name} keeps {limit}, and would change this"))
                };
                let failure = SinkFailure::new(Class::Data, code, message);
                Some(SinkFailure { columns: vec![name.clone()], row: Some(row), ..failure })
            })
        })
    }
}

/// Encoded rows, each without its line feed.
pub(super) fn lines(rows: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', rows)
        .map(move |end| &rows[std::mem::replace(&mut start, end + 1)..end])
}

/// A value, from COPY's text format.
fn unescaped(field: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(field);
    if !text.contains('\\') {
        return text;
    }
    let part = |it: &str| it.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
    text.split("\\\\").map(part).collect::<Vec<_>>().join("\\").into()
}
