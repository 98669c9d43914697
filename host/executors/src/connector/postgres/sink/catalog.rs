//! Asking about one table.
//!
//! The driver's plain `query` prepares a statement under a name that every process uses, and then
//! runs it in a second exchange, which a pooler may send elsewhere. Only its `typed` calls are safe.

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row};

use crate::connector::postgres::connection::TableName;

/// An array of the table `$1` and all that may hold its rows: its partitions and children, or the
/// tables behind a view. The last condition spares each partition a search for children.
pub(super) const FAMILY: &str = "
    ARRAY(WITH RECURSIVE family (id) AS (
              SELECT to_regclass($1)::oid
              UNION
              SELECT child FROM family, LATERAL (
                  SELECT inhrelid FROM pg_inherits WHERE inhparent = id
                  UNION ALL
                  SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
                  WHERE ev_class = id AND classid = 'pg_rewrite'::regclass
                      AND refclassid = 'pg_class'::regclass) AS children (child)
              WHERE (SELECT relhassubclass OR relkind = 'v' FROM pg_class WHERE oid = id))
          SELECT id FROM family)";

/// Bits of `pg_trigger.tgtype`.
pub(super) mod trigger {
    pub(in super::super) const BEFORE_ROW: u8 = 1 | 2;
    pub(in super::super) const INSERT: u8 = 4;
    pub(in super::super) const BEFORE_INSERTED_ROW: u8 = BEFORE_ROW | INSERT;
    pub(in super::super) const INSTEAD_OF_INSERT: u8 = 64 | INSERT;
}

/// A condition: that one of `tables`, an array, has a trigger with these bits.
pub(super) fn has_trigger(tables: &str, bits: u8) -> String {
    format!(
        "EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ({tables}) AND tgtype & {bits} = {bits})"
    )
}

/// Runs `sql`, in which `$1` is the name of `table`.
pub(super) async fn rows(client: &Client, sql: &str, table: &TableName) -> Result<Vec<Row>, Error> {
    client.query_typed(sql, &[(&table.to_string(), Type::TEXT)]).await
}

/// As [`rows`], for a query that gives exactly one.
pub(super) async fn row(client: &Client, sql: &str, table: &TableName) -> Result<Row, Error> {
    client.query_typed_one(sql, &[(&table.to_string(), Type::TEXT)]).await
}
