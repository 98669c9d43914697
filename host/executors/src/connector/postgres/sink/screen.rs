//! Refusing the rows that PostgreSQL would take and should not, before they are sent.

use remand::Class;
use remand_formats::Rows;

use super::columns::Column;
use super::plan::Plan;
use super::target::Target;
use crate::delivery::SinkFailure;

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

    /// The failure of each such row. Most tables have nothing to look for, and cost nothing.
    pub(super) fn refusals(
        &self,
        columns: &[Column],
        rows: Rows<'_>,
    ) -> impl Iterator<Item = SinkFailure> {
        let limited = columns.iter().rposition(|column| column.limit.is_some());
        let columns = limited
            .max(self.nullable_keys.last().copied())
            .map_or(&[][..], |last| &columns[..=last]);
        rows.iter().take_while(|_| !columns.is_empty()).enumerate().filter_map(
            move |(row, values)| {
                columns.iter().zip(values).enumerate().find_map(|(position, (column, value))| {
                    let name = &column.name;
                    let (code, message) = if let Some(value) = value {
                        let sent = || column.elements.map_or(value.into(), |it| it.literal(value));
                        let limit = column.limit.as_ref().filter(|it| it.would_change(&sent()))?;
                        ("sink.range", format!("{name} keeps {limit}, and would change this"))
                    } else {
                        let problem = || format!("{name} is null, so the key would match no row");
                        self.nullable_keys
                            .contains(&position)
                            .then(|| ("sink.not_null", problem()))?
                    };
                    let failure = SinkFailure::new(Class::Data, code, message);
                    Some(SinkFailure { columns: vec![name.clone()], row: Some(row), ..failure })
                })
            },
        )
    }
}
