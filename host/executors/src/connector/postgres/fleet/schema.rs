//! The table's columns and its version.
//!
//! The version is a line in the comment on `record_key`. There it needs no grant to read and no
//! second table, and it goes with the table through a dump or a rename.

use remand::{Field, FieldKind};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::connector::postgres::connection::{self, TableName, quoted};
use crate::delivery::SinkError;
use crate::error::Error;

/// Version 0 has no mark. Raise this only for a change that the workers of
/// earlier versions must not write under, as they will refuse the table.
const VERSION: u64 = 1;
const MARK: &str = "remand fleet table, version ";

/// The fields of a message, which the table has no columns for. They go among the attributes.
pub(super) const OF_MESSAGES: [&str; 5] =
    ["partition", "key", "key_base64", "headers", "encoded_base64"];
/// A waiting row's place stays in its store, as it changes without the row.
const LOCAL: [&str; 2] = ["next_attempt", "behind"];
/// The columns that release 0.1.0 does not know. Its workers go on writing without them.
const ADDED: [&str; 4] = ["edited_payload", "edited_payload_base64", "fingerprint", "repair"];

/// The fleet's table, and those beside it, as one role finds them.
pub(super) struct Schema {
    pub(super) table: TableName,
    /// Those of [`columns`] that it has.
    pub(super) columns: Vec<&'static str>,
    pub(super) may_update: bool,
    pub(super) actions: TableName,
    pub(super) action_rows: TableName,
    pub(super) notes: TableName,
    pub(super) may_read_beside: bool,
    pub(super) may_write_beside: bool,
}

impl Schema {
    pub(super) fn for_writing_beside(&self) -> Result<&Schema, Error> {
        let Schema { table, actions, action_rows, notes, .. } = self;
        self.may_write_beside.then_some(self).ok_or_else(|| {
            Error::Environment(format!(
                "this role may not write {actions}, {action_rows} and {notes}; the owner of {table} \
                 creates them with any `remand errors --fleet` command, and can grant SELECT, INSERT \
                 and UPDATE on them"
            ))
        })
    }
}

/// The fields of a row that the table has a column for.
pub(super) fn fields() -> impl Iterator<Item = Field> {
    let has_column =
        |field: &Field| !LOCAL.iter().chain(&OF_MESSAGES).any(|it| *it == field.name());
    Field::all().iter().copied().filter(has_column)
}

/// The name and type of each column: a row's fields and the table's own, in the order of their release.
pub(super) fn columns() -> Vec<(&'static str, &'static str)> {
    let mut columns = vec![("record_key", "text PRIMARY KEY")];
    let (added, released): (Vec<_>, Vec<_>) = fields().partition(|it| ADDED.contains(&it.name()));
    for field in released.into_iter().chain(added) {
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

/// Creates the table and those beside it, or migrates them, as far as this role may.
pub(super) async fn prepare(client: &Client, table: &TableName) -> Result<Schema, SinkError> {
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {table} ({}); \
         CREATE INDEX IF NOT EXISTS {} ON {table} (fingerprint, id)",
        definitions(),
        quoted(&beside(table, "_by_cause").name)
    );
    connection::create_table(client, table, &create).await?;
    let version = check_version(&read_comment(client, table).await?, table)?;
    let (schema, is_owner) = survey(client, table).await?;
    let lacks_columns = schema.columns.len() < columns().len();
    if !is_owner || (version == VERSION && !lacks_columns && schema.may_write_beside) {
        return Ok(schema);
    }
    if version < VERSION {
        mark_version(client, table).await?;
    }
    if lacks_columns {
        unless_refused(client, add_columns(client, table).await).await?;
    }
    let create = beside_definitions(&schema);
    unless_refused(client, connection::create_table(client, &schema.notes, &create).await).await?;
    Ok(survey(client, table).await?.0)
}

/// A name within PostgreSQL's 63 bytes.
fn beside(table: &TableName, suffix: &str) -> TableName {
    let start = &table.name[..table.name.floor_char_boundary(50)];
    TableName { schema: table.schema.clone(), name: format!("{start}{suffix}") }
}

fn beside_definitions(Schema { table, actions, action_rows, notes, .. }: &Schema) -> String {
    let [by_row, not_done] = ["_by_row", "_not_done"].map(|it| quoted(&beside(table, it).name));
    format!(
        "CREATE TABLE IF NOT EXISTS {actions} (id uuid PRIMARY KEY, \
         time timestamptz NOT NULL DEFAULT now(), deed json NOT NULL, \
         outcomes json[] NOT NULL DEFAULT '{{}}'); \
         CREATE TABLE IF NOT EXISTS {action_rows} (action uuid REFERENCES {actions} ON DELETE CASCADE, \
         id uuid, writer text, table_name text, can_move boolean NOT NULL, \
         state text NOT NULL DEFAULT 'asked', PRIMARY KEY (action, id)); \
         CREATE INDEX IF NOT EXISTS {by_row} ON {action_rows} (id); \
         CREATE INDEX IF NOT EXISTS {not_done} ON {action_rows} (action, state) WHERE state <> 'done'; \
         CREATE TABLE IF NOT EXISTS {notes} (kind text, name text, note json NOT NULL, \
         updated timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (kind, name))"
    )
}

/// What there is, and whether this role owns the table.
async fn survey(client: &Client, table: &TableName) -> Result<(Schema, bool), SinkError> {
    let [actions, action_rows, notes] =
        ["_actions", "_action_rows", "_notes"].map(|it| beside(table, it));
    let select = "SELECT pg_has_role(relowner, 'USAGE'), has_table_privilege(oid, 'UPDATE'), \
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = pg_class.oid), \
        ARRAY(SELECT bool_and(has_table_privilege(to_regclass(name), privilege) IS TRUE) \
        FROM unnest($2) AS name, unnest('{SELECT,INSERT,UPDATE}'::text[]) WITH ORDINALITY AS \
        wanted (privilege, place) GROUP BY place ORDER BY place) FROM pg_class WHERE oid = $1::regclass";
    let names = [&actions, &action_rows, &notes].map(ToString::to_string).to_vec();
    let found = client
        .query_typed_one(select, &[(&table.to_string(), Type::TEXT), (&names, Type::TEXT_ARRAY)])
        .await?;
    let (present, may): (Vec<String>, Vec<bool>) = (found.try_get(2)?, found.try_get(3)?);
    let is_there = |name: &&str| !ADDED.contains(name) || present.iter().any(|it| it == name);
    let schema = Schema {
        table: table.clone(),
        columns: columns().into_iter().map(|(name, _)| name).filter(is_there).collect(),
        may_update: found.try_get(1)?,
        may_read_beside: may.first() == Some(&true),
        may_write_beside: may.iter().all(|may| *may),
        actions,
        action_rows,
        notes,
    };
    Ok((schema, found.try_get(0)?))
}

/// No row is rewritten, but every writer waits while this waits for its lock.
async fn add_columns(client: &Client, table: &TableName) -> Result<(), tokio_postgres::Error> {
    let added = columns().into_iter().filter(|(name, _)| ADDED.contains(name));
    let added: Vec<_> =
        added.map(|(name, kind)| format!("ADD IF NOT EXISTS {name} {kind}")).collect();
    let added = added.join(", ");
    let alter =
        format!("BEGIN; SET LOCAL lock_timeout = '1s'; ALTER TABLE {table} {added}; COMMIT");
    client.batch_execute(&alter).await
}

/// Rows can be forwarded without what the server has refused to add.
async fn unless_refused(
    client: &Client,
    added: Result<(), tokio_postgres::Error>,
) -> Result<(), tokio_postgres::Error> {
    match added {
        Err(refusal) if refusal.code().is_some() => client.batch_execute("ROLLBACK").await,
        added => added,
    }
}

/// Refuses a table that a later version has migrated.
pub(super) async fn check(client: &Client, table: &TableName) -> Result<(), SinkError> {
    check_version(&read_comment(client, table).await?, table).map(drop)
}

/// It can wait for a worker that owns the table, and for the end of a vacuum.
async fn mark_version(client: &Client, table: &TableName) -> Result<(), SinkError> {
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
        let message =
            format!("{table} is not a fleet's table; name another in store.forward.table");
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
    /// Tables that exist lack the column of a new field, so it must be among those that are added.
    #[test]
    fn the_columns_are_those_of_the_release_and_those_that_are_added() {
        let released = "record_key text PRIMARY KEY, id uuid NOT NULL UNIQUE, \
            time timestamptz NOT NULL, writer text, table_name text, job text, operator text, \
            stage text, class text, code text, severity text, message text, columns jsonb, \
            attributes jsonb, source text, line numeric, sequence numeric, payload text, \
            payload_base64 text, payload_json jsonb, payload_len numeric, payload_sha256 text, \
            truncated boolean, redacted boolean, attempts bigint, policy text, \
            policy_sha256 text, decision text, reason text, fault text, status text, \
            replays bigint, note text, updated timestamptz";
        let added =
            "edited_payload text, edited_payload_base64 text, fingerprint text, repair jsonb";
        assert_eq!(super::definitions().replace('"', ""), format!("{released}, {added}"));
    }
}
