//! The table's columns and its version.
//!
//! The version is a line in the comment on `record_key`. There it needs no grant to read and no
//! second table, and it goes with the table through a dump or a rename.

use remand::{Field, FieldKind};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::connector::postgres::connection::{self, TableName};
use crate::delivery::SinkError;
use crate::error::Error;

/// Version 0 has the same columns and no mark. Raise this only for a change that the workers of
/// earlier versions must not write under, as they will refuse the table.
const VERSION: u64 = 1;
const MARK: &str = "remand fleet table, version ";

/// The fields of a message, which the table has no columns for. They go among the attributes.
pub(super) const OF_MESSAGES: [&str; 5] =
    ["partition", "key", "key_base64", "headers", "encoded_base64"];
/// A correction stays in its store, and so does a waiting row's place, which changes without the row.
/// The table has no column for a fingerprint.
const LOCAL: [&str; 5] =
    ["fingerprint", "edited_payload", "edited_payload_base64", "next_attempt", "behind"];

/// The fields of a row that the table has a column for.
pub(super) fn fields() -> impl Iterator<Item = Field> {
    let has_column =
        |field: &Field| !LOCAL.iter().chain(&OF_MESSAGES).any(|it| *it == field.name());
    Field::all().iter().copied().filter(has_column)
}

/// The name and type of each column: a row's fields and the table's own, in the release's order.
pub(super) fn columns() -> Vec<(&'static str, &'static str)> {
    let mut columns = vec![("record_key", "text PRIMARY KEY")];
    for field in fields() {
        let column = (field.sql_name(), sql_type(field));
        match field.name() {
            "time" => columns.extend([column, ("writer", "text")]),
            "payload_base64" => columns.extend([column, ("payload_json", "jsonb")]),
            "payload_len" => columns.insert(columns.len() - 1, column),
            _ => columns.push(column),
        }
    }
    columns
}

fn sql_type(field: Field) -> &'static str {
    match (field.name(), field.kind()) {
        ("id", _) => "uuid NOT NULL UNIQUE",
        ("time", _) => "timestamptz NOT NULL",
        (_, FieldKind::Time) => "timestamptz",
        (_, FieldKind::U32) => "bigint",
        (_, FieldKind::U64) => "numeric",
        (_, FieldKind::Flag) => "boolean",
        (_, FieldKind::Json) => "jsonb",
        _ => "text",
    }
}

fn definitions() -> String {
    let columns = columns().into_iter().map(|(name, kind)| format!("\"{name}\" {kind}"));
    columns.collect::<Vec<_>>().join(", ")
}

/// Creates the table, or migrates it if this role may.
pub(super) async fn prepare(client: &Client, table: &TableName) -> Result<(), SinkError> {
    let create = format!("CREATE TABLE IF NOT EXISTS {table} ({})", definitions());
    connection::create_table(client, table, &create).await?;

    if check_version(&read_comment(client, table).await?, table)? < VERSION {
        migrate(client, table).await?;
    }
    Ok(())
}

/// Refuses a table that a later version has migrated.
pub(super) async fn check(client: &Client, table: &TableName) -> Result<(), SinkError> {
    check_version(&read_comment(client, table).await?, table).map(drop)
}

/// It can wait for a worker that owns the table, and for the end of a vacuum.
async fn migrate(client: &Client, table: &TableName) -> Result<(), SinkError> {
    let owned = "SELECT FROM pg_class WHERE oid = $1::regclass AND pg_has_role(relowner, 'USAGE')";
    if client.query_typed(owned, &[(&table.to_string(), Type::TEXT)]).await?.is_empty() {
        return Ok(());
    }
    // Under this lock no other version migrates, and other workers go on writing.
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; LOCK {table} IN SHARE UPDATE EXCLUSIVE MODE NOWAIT"
    );
    match client.batch_execute(&begin).await {
        Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
            return Ok(client.batch_execute("ROLLBACK").await?);
        }
        locked => locked?,
    }
    let comment = read_comment(client, table).await?;
    check_version(&comment, table)?;
    let mark = format!("{MARK}{VERSION}");
    let lines = comment.lines().filter(|line| !line.starts_with(MARK)).chain([mark.as_str()]);
    let text = lines.collect::<Vec<_>>().join("\n").replace('\\', "\\\\").replace('\'', "''");
    let commit = format!("COMMENT ON COLUMN {table}.record_key IS E'{text}'; COMMIT");
    Ok(client.batch_execute(&commit).await?)
}

async fn read_comment(client: &Client, table: &TableName) -> Result<String, SinkError> {
    let select = "SELECT coalesce(col_description(attrelid, attnum), '') FROM pg_attribute \
                  WHERE attrelid = $1::regclass AND attname = 'record_key'";
    let row = client.query_typed_opt(select, &[(&table.to_string(), Type::TEXT)]).await?;
    let row = row.ok_or_else(|| {
        let message = format!("{table} is no fleet's table; name another in store.forward.table");
        Error::Mismatch(message)
    })?;
    Ok(row.try_get(0)?)
}

fn check_version(comment: &str, table: &TableName) -> Result<u64, SinkError> {
    let marked = comment.lines().find_map(|line| line.strip_prefix(MARK)).unwrap_or("0").trim();
    marked.parse().ok().filter(|version| *version <= VERSION).ok_or_else(|| {
        let message = format!(
            "{table} is a fleet's table of version {marked}, and this remand knows up to version \
             {VERSION}; upgrade remand, or name another table in store.forward.table"
        );
        Error::Mismatch(message).into()
    })
}

#[cfg(test)]
mod tests {
    /// Tables that exist lack the column of a new field, so `migrate` must add it first.
    #[test]
    fn the_columns_are_those_of_the_release() {
        let released = "record_key text PRIMARY KEY, id uuid NOT NULL UNIQUE, \
            time timestamptz NOT NULL, writer text, table_name text, job text, operator text, \
            stage text, class text, code text, severity text, message text, columns jsonb, \
            attributes jsonb, source text, line numeric, sequence numeric, payload text, \
            payload_base64 text, payload_json jsonb, payload_len numeric, payload_sha256 text, \
            truncated boolean, redacted boolean, attempts bigint, policy text, \
            policy_sha256 text, decision text, reason text, fault text, status text, \
            replays bigint, note text, updated timestamptz";
        assert_eq!(super::definitions().replace('"', ""), released);
    }
}
