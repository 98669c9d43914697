//! A client's own `statement_timeout`.

use std::time::Duration;

use datafusion::sql::sqlparser::ast::{ContextModifier, Expr, Set, Statement, Value};
use datafusion_postgres::pgwire::api::ClientInfo;
use datafusion_postgres::pgwire::api::results::QueryResponse;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use crate::sql::SqlError;

/// PostgreSQL's units, in milliseconds. Those that end in another come before it.
const UNITS: [(&str, f64); 6] =
    [("us", 0.001), ("ms", 1.0), ("s", 1e3), ("min", 6e4), ("h", 3.6e6), ("d", 8.64e7)];

/// The limit, where datafusion-postgres keeps it.
pub(super) fn own_time_limit(client: &impl ClientInfo) -> Option<Duration> {
    client.metadata().get("statement_timeout_ms")?.parse().ok().map(Duration::from_millis)
}

/// Rewrites a `SET statement_timeout` in whole milliseconds. datafusion-postgres takes most other
/// forms for no limit at all.
pub(super) fn normalize(statement: &mut Statement) -> Result<(), SqlError> {
    let Statement::Set(Set::SingleAssignment { scope, variable, values, .. }) = statement else {
        return Ok(());
    };
    if !variable.to_string().eq_ignore_ascii_case("statement_timeout") {
        return Ok(());
    }
    if !matches!(scope.take(), None | Some(ContextModifier::Session)) {
        return Err(SqlError::TimeLimitScope);
    }
    let given = values.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ");
    let milliseconds = milliseconds(&given).ok_or(SqlError::TimeLimitValue(given))?;
    *values = vec![Expr::value(Value::SingleQuotedString(milliseconds.to_string()))];
    Ok(())
}

fn milliseconds(given: &str) -> Option<u32> {
    if given.eq_ignore_ascii_case("DEFAULT") {
        return Some(0);
    }
    let text = given.trim_matches(['\'', '"']).trim();
    let with_unit = UNITS.iter().find_map(|(unit, size)| Some((text.strip_suffix(unit)?, *size)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    let rounded = (number.trim_end().parse::<f64>().ok()? * unit).round_ties_even();
    (0.0..=f64::from(i32::MAX)).contains(&rounded).then_some(rounded as u32)
}

/// `rows`, failing once `limit` has passed since the first was asked for.
pub(super) fn limited(rows: QueryResponse, limit: Duration) -> QueryResponse {
    let fields = rows.row_schema();
    let limited = stream::unfold((rows, None), move |(mut rows, deadline)| async move {
        let deadline = deadline.unwrap_or_else(|| Instant::now() + limit);
        let row = timeout_at(deadline, rows.data_rows().next()).await;
        let row = row.unwrap_or_else(|_| Some(Err(SqlError::TimedOut(limit).into())))?;
        Some((row, (rows, Some(deadline))))
    });
    QueryResponse::new(fields, limited)
}
