//! The target table as the catalog describes it, checked against the config before any row is sent.

use std::collections::HashMap;

use tokio_postgres::{Client, Row};

use super::attempt::{Attempt, fatal};
use super::catalog::{self, FAMILY, has_trigger, trigger};
use super::columns::{self, Column};
use super::plan::Plan;
use crate::connector::postgres::connection::TableName;
use crate::delivery::SinkFailure;

pub(super) struct Target {
    /// With its schema, so that no `search_path` can change its meaning.
    pub(super) table: TableName,
    /// The declared columns, in a row's order.
    pub(super) columns: Vec<Column>,
    /// The columns of each constraint and unique index, which errors name only by it.
    pub(super) constraints: HashMap<String, Vec<String>>,
    /// COPY refuses row-level security, and a view without a trigger.
    pub(super) takes_copy: bool,
    /// It is logged, and holds all its rows itself.
    pub(super) is_plain: bool,
    pub(super) is_all_unlogged: bool,
    /// Whether the key's index takes two nulls for the same key.
    pub(super) nulls_are_equal: bool,
}

const CONSTRAINTS: &str = "
    SELECT conname::text AS name,
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY attnum) AS columns
    FROM pg_constraint";
/// Only PostgreSQL 15 and later have the column `indnullsnotdistinct`.
const UNIQUE_INDEXES: &str = "
    SELECT relname::text AS name,
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                 ORDER BY attnum) AS columns,
           indrelid = to_regclass($1) AS is_own, NOT indimmediate AS is_deferrable,
           CASE WHEN NOT indisvalid THEN 'is invalid; rebuild it with REINDEX, or attach its missing partitions'
                WHEN indpred IS NOT NULL THEN 'is partial; create one without WHERE'
                WHEN indexprs IS NOT NULL THEN 'has an expression; create one of columns alone' END AS flaw,
           coalesce(to_jsonb(i) ->> 'indnullsnotdistinct' = 'true', false) AS nulls_are_equal
    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid WHERE indisunique";

impl Target {
    pub(super) async fn inspect(client: &Client, plan: &Plan) -> Attempt<Target> {
        let Some(found) = catalog::rows(client, &relation_query(), &plan.table).await?.pop() else {
            let problem = format!(
                "the table {} does not exist; create it, as `remand init --table NAME --create-table` shows",
                plan.table
            );
            return Err(fatal("sink.missing", problem));
        };
        let table = TableName { schema: found.try_get("schema")?, name: found.try_get("name")? };
        let kind: &str = found.try_get("kind")?;
        check_kind(kind, &table, plan)?;
        let columns = columns::inspect(client, &table, plan).await?;
        let has_row_security = found.try_get("has_row_security")?;
        if has_row_security {
            check_policies(&found, &table, plan)?;
        }

        let constraints = format!("{CONSTRAINTS} WHERE conrelid = ANY ({FAMILY})");
        let constraints = catalog::rows(client, &constraints, &table).await?;
        let indexes = format!("{UNIQUE_INDEXES} AND indrelid = ANY ({FAMILY})");
        let indexes = catalog::rows(client, &indexes, &table).await?;
        let named = |row: &Row| Ok((row.try_get("name")?, row.try_get("columns")?));
        let is_view = kind == "v";
        Ok(Target {
            nulls_are_equal: plan.is_upsert() && check_key(&indexes, is_view, &table, plan)?,
            constraints: constraints.iter().chain(&indexes).map(named).collect::<Attempt<_>>()?,
            takes_copy: !has_row_security && (!is_view || found.try_get("has_instead_trigger")?),
            is_plain: found.try_get("is_plain")?,
            is_all_unlogged: found.try_get("is_all_unlogged")?,
            table,
            columns,
        })
    }

    /// Gives a failure the columns of its constraint, if it names one.
    pub(super) fn name_columns(&self, failure: &mut SinkFailure) {
        let constraint = failure.attribute("constraint");
        if let Some(columns) = constraint.and_then(|name| self.constraints.get(name)) {
            failure.columns.clone_from(columns);
        }
    }
}

fn relation_query() -> String {
    let has_instead_trigger = has_trigger("ARRAY[c.oid]", trigger::INSTEAD_OF_INSERT);
    format!(
        "SELECT nspname::text AS schema, relname::text AS name, relkind::text AS kind,
                relkind = 'r' AND relpersistence = 'p' AND NOT relhassubclass AS is_plain,
                (SELECT coalesce(bool_and(relpersistence = 'u'), false) FROM pg_class
                 WHERE oid = ANY ({FAMILY}) AND relkind IN ('r', 'f')) AS is_all_unlogged,
                {has_instead_trigger} AS has_instead_trigger,
                row_security_active(c.oid) AS has_row_security,
                ARRAY(SELECT polcmd::text FROM pg_policy, unnest(polroles) AS roles (id)
                      WHERE polrelid = c.oid AND polpermissive
                          AND CASE id WHEN 0 THEN true ELSE pg_has_role(id, 'USAGE') END) AS policies
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)"
    )
}

fn check_kind(kind: &str, table: &TableName, plan: &Plan) -> Attempt<()> {
    let problem = match kind {
        "r" | "p" | "v" => return Ok(()),
        "f" if !plan.is_upsert() => {
            tracing::warn!(
                table = ?table.name,
                "a foreign table commits apart from its checkpoint, so a crash may double a batch"
            );
            return Ok(());
        }
        "f" => "is a foreign table, which has no index to upsert on; connect to its own server",
        "m" => "is a materialized view; load one of the tables that it reads",
        _ => "is not a table or a view",
    };
    Err(fatal("sink.schema", format!("{table} {problem}")))
}

/// Without a policy, row-level security refuses every row.
fn check_policies(found: &Row, table: &TableName, plan: &Plan) -> Attempt<()> {
    let policies: Vec<&str> = found.try_get("policies")?;
    let lacks = |command| !policies.contains(&"*") && !policies.contains(&command);
    let command = if lacks("a") {
        "INSERT"
    } else if lacks("r") && plan.is_upsert() {
        "SELECT"
    } else {
        return Ok(());
    };
    let problem = format!(
        "{table} has row-level security, and no policy lets this role {command}; create one"
    );
    Err(fatal("sink.denied", problem))
}

/// Finds the index to upsert on, and returns whether it treats nulls as equal.
fn check_key(indexes: &[Row], is_view: bool, table: &TableName, plan: &Plan) -> Attempt<bool> {
    let key = plan.key.join(", ");
    let refuse = |why: String| {
        let problem = format!("{table} has no primary key or unique index on ({key}) to upsert on");
        fatal("sink.schema", problem + &why)
    };
    let (mut nulls_are_equal, mut why_not) = (None, String::new());
    for index in indexes {
        let (name, columns): (&str, Vec<String>) =
            (index.try_get("name")?, index.try_get("columns")?);
        let is_on_key =
            columns.len() == plan.key.len() && plan.key.iter().all(|it| columns.contains(it));
        if !is_on_key || !(is_view || index.try_get("is_own")?) {
            continue;
        } else if let Some(flaw) = index.try_get::<_, Option<&str>>("flaw")? {
            why_not = format!(": {name} {flaw}");
        } else if index.try_get("is_deferrable")? {
            // One of these spoils the upsert even beside a sound index.
            return Err(refuse(format!(": {name} is deferrable; make it NOT DEFERRABLE")));
        } else {
            nulls_are_equal = nulls_are_equal.max(Some(index.try_get("nulls_are_equal")?));
        }
    }
    // A view may rename the key's columns. The rehearsal tells whether it has an index.
    nulls_are_equal.or(is_view.then_some(false)).ok_or_else(|| refuse(why_not))
}
