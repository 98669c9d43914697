//! The fleet's rows, counted as a store counts its own.

use remand::{CauseRows, Summary};

use super::handle::Fleet;
use super::schema::Schema;
use crate::error::Result;
use crate::selection::Selection;

/// PostgreSQL has no `min` of a UUID.
const ID: &str = "id::text COLLATE \"C\"";
const ROWS: &str = "count(*) AS rows, count(*) FILTER (WHERE status = 'open') AS open";
const WAITING: &str = "count(*) FILTER (WHERE status = 'waiting') AS waiting";

impl Fleet {
    /// As [`ErrorTable::causes`](remand::ErrorTable::causes).
    pub fn causes(&mut self, selection: &Selection) -> Result<Vec<CauseRows>> {
        self.fill_in_fingerprints()?;
        let conditions = self.conditions(selection)?;
        self.call(async |client, Schema { table, .. }| {
            let settled = "extract(epoch FROM max(updated) \
                FILTER (WHERE status NOT IN ('open', 'waiting')))::numeric";
            let select = format!(
                "SELECT fingerprint, {ROWS}, {WAITING}, \
                 count(*) FILTER (WHERE status = 'dismissed') AS dismissed, \
                 min({ID}) AS first, max({ID}) AS last, \
                 min({ID}) FILTER (WHERE status IN ('open', 'waiting')) AS first_unsettled, \
                 CASE WHEN {settled} >= 0 THEN json_build_object('secs_since_epoch', floor({settled}), \
                 'nanos_since_epoch', floor({settled} % 1 * 1e9)) END AS last_settled \
                 FROM {table} AS kept WHERE fingerprint IS NOT NULL AND {} \
                 GROUP BY fingerprint ORDER BY rows DESC, fingerprint COLLATE \"C\"",
                conditions.sql
            );
            conditions.read(client, &select).await
        })
    }

    /// As [`ErrorTable::summary`](remand::ErrorTable::summary).
    pub fn summary(&mut self, selection: &Selection) -> Result<Summary> {
        let conditions = self.conditions(selection)?;
        self.call(async |client, Schema { table, .. }| {
            let chosen = format!("table_name IS NOT NULL AND code IS NOT NULL AND {}", conditions.sql);
            let tables = format!(
                "SELECT table_name AS table, {ROWS}, {WAITING}, \
                 min({ID}) FILTER (WHERE status = 'waiting') AS oldest_waiting \
                 FROM {table} AS kept WHERE {chosen} GROUP BY table_name ORDER BY table_name COLLATE \"C\""
            );
            let causes = format!(
                "SELECT table_name AS table, code, bad ->> 'name' AS column, {ROWS}, \
                 min({ID}) AS first, max({ID}) AS last FROM {table} AS kept \
                 LEFT JOIN jsonb_array_elements(nullif(columns, 'null')) AS bad ON true \
                 WHERE {chosen} GROUP BY 1, 2, 3 ORDER BY rows DESC, 1, 2, 3"
            );
            let mut summary = Summary::default();
            summary.tables = conditions.read(client, &tables).await?;
            summary.causes = conditions.read(client, &causes).await?;
            summary.rows = summary.tables.iter().map(|table| table.rows).sum();
            Ok(summary)
        })
    }
}
