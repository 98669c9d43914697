//! The table's constraints as conditions that pick out the rows which may break them.
//!
//! Only those are given whose verdict on a row cannot depend on the rows that are written before it.

use tokio_postgres::{Client, Error};

use super::catalog::{self, FAMILY, trigger};
use super::target::Target;

pub(super) struct Suspicion {
    /// As an error names it: the constraint or index, or the column that may not be null.
    pub(super) name: String,
    pub(super) columns: Vec<String>,
    /// On a row of a table that has those columns, and is called `remand_new`.
    pub(super) condition: String,
}

const CHECKS: &str = "
    SELECT conname, conkey, format('(%s) IS FALSE', pg_get_expr(conbin, conrelid))
    FROM pg_constraint c WHERE conrelid = to_regclass($1) AND contype = 'c' AND NOT EXISTS (
        SELECT FROM pg_depend JOIN pg_proc p ON (refclassid, refobjid) = ('pg_proc'::regclass, p.oid)
        WHERE (classid, objid) = ('pg_constraint'::regclass, c.oid) AND provolatile <> 'i')";
const NOT_NULL: &str = "
    SELECT attname, ARRAY[attnum], format('%I IS NULL', attname)
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnotnull AND attnum > 0";
/// A row that repeats an earlier one of its own write is not picked out.
const UNIQUE: &str = "
    SELECT relname, keys, format('EXISTS (SELECT FROM %s AS remand_old WHERE %s)', indrelid::regclass,
        (SELECT string_agg(format('remand_old.%1$I = remand_new.%1$I', attname), ' AND ')
         FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (keys)))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid,
        LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS keys) AS k
    WHERE indrelid = to_regclass($1) AND indisunique AND indpred IS NULL AND indexprs IS NULL
        AND has_table_privilege(indrelid, 'SELECT')";
const FOREIGN_KEYS: &str = "
    SELECT conname, conkey,
        (SELECT format('%s AND NOT EXISTS (SELECT FROM %s AS remand_old WHERE %s)',
                    string_agg(format('remand_new.%I IS NOT NULL', own.attname), ' AND '), confrelid::regclass,
                    string_agg(format('remand_old.%I = remand_new.%I', other.attname, own.attname), ' AND '))
         FROM unnest(conkey, confkey) AS pairs (from_column, to_column)
             JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, from_column)
             JOIN pg_attribute other ON (other.attrelid, other.attnum) = (confrelid, to_column))
    FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'f' AND conparentid = 0
        AND has_table_privilege(confrelid, 'SELECT')";

/// Those that read declared columns alone. A trigger or a rule can do anything, so a table with
/// one has none.
pub(super) async fn of(client: &Client, target: &Target) -> Result<Vec<Suspicion>, Error> {
    let has_own_trigger = format!(
        "EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ({FAMILY}) AND NOT tgisinternal AND tgtype & {} <> 0)",
        trigger::INSERT
    );
    let query = format!(
        "SELECT name::text, condition,
                ARRAY(SELECT attname::text FROM pg_attribute
                      WHERE attrelid = to_regclass($1) AND attnum = ANY (keys)) AS columns
         FROM ({CHECKS} UNION ALL {NOT_NULL} UNION ALL {UNIQUE}
               UNION ALL {FOREIGN_KEYS} AND confrelid <> ALL ({FAMILY})) AS found (name, keys, condition)
         WHERE NOT {has_own_trigger} AND (SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT relispartition
                                          FROM pg_class WHERE oid = to_regclass($1))"
    );
    let is_declared = |name: &String| target.columns.iter().any(|column| column.name == *name);
    let mut found = Vec::new();
    for row in catalog::rows(client, &query, &target.table).await? {
        let columns: Vec<String> = row.try_get("columns")?;
        if columns.iter().all(is_declared) {
            let (name, condition) = (row.try_get("name")?, row.try_get("condition")?);
            found.push(Suspicion { name, columns, condition });
        }
    }
    Ok(found)
}
