//! The target table as the catalog describes it, checked against the config before any row is sent.

use std::collections::HashMap;
use std::sync::Arc;

use remand::Class;
use tokio_postgres::Client;

use super::Attempt;
use crate::postgres::{TableName, quoted};
use crate::settings::{ColumnType, Settings};
use crate::sink::{SinkError, SinkFailure};

/// What the config asks for.
pub(super) struct Plan {
    pub(super) table: TableName,
    pub(super) checkpoints: Option<TableName>,
    pub(super) key: Vec<String>,
    pub(super) version: Option<String>,
    pub(super) settings: Arc<Settings>,
}

/// What the server has.
pub(super) struct Target {
    pub(super) table: TableName,
    pub(super) checkpoints: TableName,
    pub(super) has_checkpoints: bool,
    /// The columns of each constraint and unique index, which errors name only by it.
    pub(super) constraints: HashMap<String, Vec<String>>,
    coarse_times: Vec<CoarseTime>,
}

/// A column such as `timestamp(0)`. They are too common to refuse, so each value is looked at.
struct CoarseTime {
    name: String,
    position: usize,
    digits: usize,
}

const TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)";
const COLUMNS: &str = "
    SELECT attname::text,
           (WITH RECURSIVE base (id, modifier) AS (
                SELECT atttypid, atttypmod UNION ALL
                SELECT typbasetype, typtypmod FROM base JOIN pg_type t ON t.oid = id WHERE typtype = 'd')
            SELECT format_type(id, modifier) FROM base JOIN pg_type t ON t.oid = id WHERE typtype <> 'd'),
           attnotnull AND NOT atthasdef AND attidentity = ''
               AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = $1 AND NOT tgisinternal),
           has_column_privilege(attrelid, attnum, 'INSERT'),
           has_column_privilege(attrelid, attnum, 'UPDATE') AND has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";
const CONSTRAINTS: &str = "
    SELECT name::text, is_key, ARRAY(SELECT attname::text FROM pg_attribute
                                     WHERE attrelid = $1 AND attnum = ANY (numbers) ORDER BY attnum)
    FROM (SELECT conname, false, conkey FROM pg_constraint WHERE conrelid = $1
          UNION ALL
          SELECT relname, indimmediate AND indpred IS NULL AND indexprs IS NULL, (indkey::int2[])[0:indnkeyatts - 1]
          FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1 AND indisunique
         ) AS constraints (name, is_key, numbers)";
const CHECKPOINTS: &str = "
    SELECT to_regclass($1) IS NOT NULL, CASE WHEN to_regclass($1) IS NULL
        THEN has_schema_privilege(coalesce($2, current_schema()), 'CREATE')
        ELSE has_table_privilege(to_regclass($1), 'SELECT') AND has_table_privilege(to_regclass($1), 'INSERT')
             AND has_table_privilege(to_regclass($1), 'UPDATE') END";

impl Target {
    pub(super) async fn inspect(client: &Client, plan: &Plan) -> Attempt<Target> {
        let Some(found) = client.query_opt(TABLE, &[&plan.table.to_string()]).await? else {
            return Err(fatal(
                "sink.missing",
                format!("the table {} does not exist; create it", plan.table),
            ));
        };
        let oid: u32 = found.try_get(0)?;
        let table = TableName { schema: Some(found.try_get(1)?), name: found.try_get(2)? };
        let coarse_times = check_columns(client, oid, &table, plan).await?;

        let (mut constraints, mut has_key) = (HashMap::new(), plan.key.is_empty());
        for row in client.query(CONSTRAINTS, &[&oid]).await? {
            let columns: Vec<String> = row.try_get(2)?;
            has_key |= row.try_get(1)?
                && columns.len() == plan.key.len()
                && plan.key.iter().all(|it| columns.contains(it));
            constraints.insert(row.try_get(0)?, columns);
        }
        if !has_key {
            let key = plan.key.join(", ");
            return Err(fatal(
                "sink.schema",
                format!("{table} has no primary key or unique index on ({key}) to upsert on"),
            ));
        }

        let beside_table =
            || TableName { schema: table.schema.clone(), name: "remand_checkpoints".into() };
        let checkpoints = plan.checkpoints.clone().unwrap_or_else(beside_table);
        let row =
            client.query_one(CHECKPOINTS, &[&checkpoints.to_string(), &checkpoints.schema]).await?;
        if row.try_get::<_, Option<bool>>(1)? != Some(true) {
            return Err(fatal(
                "sink.denied",
                format!(
                    "this role cannot keep checkpoints in {checkpoints}; grant CREATE on its schema, or SELECT, \
                 INSERT and UPDATE on it, or set checkpoint_table"
                ),
            ));
        }
        Ok(Target {
            table,
            checkpoints,
            has_checkpoints: row.try_get(0)?,
            constraints,
            coarse_times,
        })
    }

    /// The failure of the first of these rows in which PostgreSQL would round a time.
    pub(super) fn find_rounded_time(&self, rows: &[u8]) -> Option<SinkFailure> {
        let is_rounded = |row: &[u8], column: &CoarseTime| {
            let value = row.split(|byte| *byte == b'\t').nth(column.position).unwrap_or_default();
            let fraction = value.iter().skip_while(|byte| **byte != b'.').skip(1);
            fraction.take_while(|byte| byte.is_ascii_digit()).count() > column.digits
        };
        let rows = (!self.coarse_times.is_empty()).then(|| rows.split(|byte| *byte == b'\n'))?;
        let (row, CoarseTime { name, digits, .. }) =
            rows.enumerate().find_map(|(index, row)| {
                Some((index, self.coarse_times.iter().find(|column| is_rounded(row, column))?))
            })?;
        let message = format!("{name} keeps {digits} digits of a second, and would round this");
        let failure = SinkFailure::new(Class::Data, "sink.range", message);
        Some(SinkFailure { columns: vec![name.clone()], row: Some(row), ..failure })
    }
}

async fn check_columns(
    client: &Client,
    oid: u32,
    table: &TableName,
    plan: &Plan,
) -> Attempt<Vec<CoarseTime>> {
    let declared = plan.settings.columns.iter().enumerate();
    let mut unseen: HashMap<&str, _> =
        declared.map(|(at, it)| (&*it.name, (at, it.kind))).collect();
    let (mut unfed, mut coarse_times) = (None, Vec::new());
    for row in client.query(COLUMNS, &[&oid]).await? {
        let (name, sql_type): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
        let column = format!("{table}.{}", quoted(name));
        let Some((position, kind)) = unseen.remove(name) else {
            unfed = unfed.or(row.try_get::<_, bool>(2)?.then_some(column));
            continue;
        };
        if !row.try_get::<_, bool>(3)? {
            return Err(fatal(
                "sink.denied",
                format!("this role may not write {column}; grant INSERT"),
            ));
        } else if !plan.key.is_empty() && !row.try_get::<_, bool>(4)? {
            return Err(fatal(
                "sink.denied",
                format!("this role may not upsert {column}; grant SELECT and UPDATE"),
            ));
        } else if would_round(kind, sql_type) {
            let problem = format!(
                "{column} is {sql_type}, which would silently change some {kind} values; make the two agree"
            );
            return Err(fatal("sink.schema", problem));
        }
        let digits = sql_type.strip_prefix("timestamp(").and_then(|it| it.get(..1)?.parse().ok());
        let digits =
            digits.filter(|_| matches!(kind, ColumnType::Timestamp | ColumnType::TimestampTz));
        coarse_times.extend(digits.map(|digits| CoarseTime {
            name: name.into(),
            position,
            digits,
        }));
    }
    match (unseen.keys().min(), unfed) {
        (Some(name), _) => Err(fatal(
            "sink.missing",
            format!("{table} has no column {}; case matters", quoted(name)),
        )),
        (None, Some(column)) => {
            Err(fatal("sink.schema", format!("{column} is NOT NULL without a default; declare it")))
        }
        (None, None) => Ok(coarse_times),
    }
}

/// Whether PostgreSQL would round, cut or shift values of `kind` instead of refusing them.
fn would_round(kind: ColumnType, sql_type: &str) -> bool {
    let sql_scale = sql_type
        .strip_prefix("numeric(")
        .and_then(|it| it.strip_suffix(')')?.split_once(',')?.1.parse::<i64>().ok());
    let digits_kept = match sql_type {
        "real" => 6,
        "double precision" => 15,
        _ => u32::MAX,
    };
    match kind {
        ColumnType::Int => digits_kept < 10,
        ColumnType::BigInt => digits_kept < 19,
        ColumnType::Decimal { precision, scale } => {
            digits_kept < precision || sql_scale.is_some_and(|it| it < scale.into())
        }
        ColumnType::Double => sql_scale.is_some() || sql_type == "real",
        ColumnType::Date => sql_type.ends_with("with time zone"),
        ColumnType::Timestamp => sql_type == "date" || sql_type.ends_with("with time zone"),
        ColumnType::TimestampTz => sql_type == "date" || sql_type.ends_with("without time zone"),
        _ => false,
    }
}

fn fatal(code: &'static str, message: String) -> SinkError {
    SinkFailure::new(Class::Fatal, code, message).into()
}
