//! From declared columns to a table's definition, and back.

use remand_formats::{Column, ColumnType};
use tokio_postgres::Row;

use super::catalog;
use super::plan::listed;
use crate::connector::postgres::connection::{self, Server, TableName, quoted};
use crate::delivery::SinkError;
use crate::error::{Error, Result};

const COLUMNS: &str = "
    SELECT attname::text AS name, attnotnull AS is_not_null,
           format_type(CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END,
                       CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END) AS sql_type,
           atthasdef OR attidentity <> '' AS has_default,
           EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary
                       AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) AS is_key
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum";

/// A column of a table that exists.
pub(crate) struct TableColumn {
    pub(crate) name: String,
    pub(crate) kind: ColumnType,
    pub(crate) is_not_null: bool,
    pub(crate) has_default: bool,
    pub(crate) is_key: bool,
}

pub(super) fn create_table(table: &TableName, columns: &[Column], key: &[String]) -> String {
    let line = |Column { name, kind, required, .. }: &Column| {
        let sql_type = match kind {
            ColumnType::Text { max_chars: Some(max) } => format!("varchar({max})"),
            ColumnType::Double => "double precision".into(),
            ColumnType::Json => "jsonb".into(),
            same => same.to_string(),
        };
        format!("  {} {sql_type}{}", quoted(name), if *required { " NOT NULL" } else { "" })
    };
    let key = (!key.is_empty()).then(|| format!("  PRIMARY KEY ({})", listed(key)));
    let lines: Vec<_> = columns.iter().map(line).chain(key).collect();
    format!("CREATE TABLE {table} (\n{}\n);", lines.join(",\n"))
}

/// The columns that a load can write. `variable` holds the server's `url`.
pub(crate) fn describe(variable: &str, url: &str, table: &str) -> Result<Vec<TableColumn>> {
    let server = Server::parse(url).map_err(|why| Error::Mismatch(format!("{variable} {why}")))?;
    let table =
        TableName::parse(table).map_err(|why| Error::Mismatch(format!("--postgres: {why}")))?;
    let read = server.watch(None, async {
        let rows = catalog::rows(&server.connect().await?, COLUMNS, &table).await?;
        Ok::<_, SinkError>(rows.iter().map(column).collect::<Result<Vec<_>, _>>()?)
    });
    match connection::runtime()?.block_on(read) {
        Ok(columns) if columns.is_empty() => Err(Error::Mismatch(format!(
            "the table {table} does not exist; with a sample, --create-table prints the statement that creates it"
        ))),
        Ok(columns) => Ok(columns),
        Err(error) => Err(Error::environment("PostgreSQL", error.into_failure()?.message)),
    }
}

fn column(row: &Row) -> Result<TableColumn, tokio_postgres::Error> {
    Ok(TableColumn {
        name: row.try_get("name")?,
        kind: declared_type(row.try_get("sql_type")?),
        is_not_null: row.try_get("is_not_null")?,
        has_default: row.try_get("has_default")?,
        is_key: row.try_get("is_key")?,
    })
}

/// Any other type is sent as text, for the server to read.
fn declared_type(sql_type: &str) -> ColumnType {
    let written = match sql_type {
        "smallint" | "integer" => "int".into(),
        "double precision" => "double".into(),
        "boolean" => "bool".into(),
        "jsonb" => "json".into(),
        "numeric" => "decimal(1000,500)".into(),
        _ if sql_type.starts_with("timestamp") && sql_type.ends_with("with time zone") => {
            "timestamptz".into()
        }
        _ if sql_type.starts_with("timestamp") && sql_type.ends_with("zone") => "timestamp".into(),
        _ => sql_type.replace("numeric(", "decimal(").replace("character varying(", "text("),
    };
    ColumnType::try_from(written).unwrap_or(ColumnType::Text { max_chars: None })
}
