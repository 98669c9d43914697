//! The names of operators in error rows, and of the columns that only a plan has.

const HOISTED: &str = "__remand_";

/// What a failed expression belonged to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Projection,
    Filter,
    Join,
    Aggregate,
    Sort,
    Window,
}

impl Operator {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Operator::Projection => "projection",
            Operator::Filter => "filter",
            Operator::Join => "join",
            Operator::Aggregate => "aggregate",
            Operator::Sort => "sort",
            Operator::Window => "window",
        }
    }

    /// The operator that a projection computes this column for.
    pub(crate) fn of_column(column: &str) -> Operator {
        let hoisted_for = column.strip_prefix(HOISTED).unwrap_or_default();
        [Operator::Join, Operator::Aggregate, Operator::Sort, Operator::Window]
            .into_iter()
            .find(|operator| hoisted_for.starts_with(operator.name()))
            .unwrap_or(Operator::Projection)
    }
}

/// The column in which `operator` finds a key or an argument.
pub(crate) fn hoisted_name(operator: Operator, number: usize) -> String {
    format!("{HOISTED}{}_{number}", operator.name())
}

/// Whether DataFusion or this crate made the column up, so that no error row should show it.
pub(crate) fn is_internal_name(column: &str) -> bool {
    column.starts_with("__common_expr_") || column.starts_with(HOISTED)
}
