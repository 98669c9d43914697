//! The statements that move rows from the stage, a temporary table, into the target.

use remand_formats::shape;

use super::plan::{Plan, for_each, listed};
use super::target::Target;
use crate::connector::postgres::connection::quoted;

pub(super) const STAGE: &str = "remand_rows";
/// The stage's first column, which numbers the rows of a write from 0.
pub(super) const ORDER: &str = "remand_order";
/// Its last column, in a table whose rows have a [`shape`].
pub(super) const SHAPE: &str = "remand_shape";
/// The SQLSTATE with which [`Upsert::one_by_one`] reports a discarded row. Its number is the detail.
pub(super) const DISCARDED: &str = "RM001";

pub(super) fn append(plan: &Plan, target: &Target) -> String {
    let columns = listed(plan.columns());
    format!("INSERT INTO {} ({columns}) OVERRIDING SYSTEM VALUE {}", target.table, staged(&columns))
}

pub(super) struct Upsert {
    pub(super) all_at_once: String,
    /// For rows that share a key, which one statement may not touch twice, and to tell a row that
    /// is stale from one that a trigger discards. It alone takes rows that are not whole.
    pub(super) one_by_one: String,
}

impl Upsert {
    pub(super) fn new(plan: &Plan, target: &Target) -> Upsert {
        let (table, columns, key) = (&target.table, listed(plan.columns()), listed(&plan.key));
        let action = on_conflict(plan);
        let insert = |rows: &str| {
            format!(
                "INSERT INTO {table} AS remand_old ({columns}) OVERRIDING SYSTEM VALUE {rows} \
                 ON CONFLICT ({key}) DO {action}"
            )
        };
        let verify = match plan.triggers_route {
            true => String::new(),
            false => format!(
                "IF NOT FOUND THEN IF NOT EXISTS (SELECT FROM {table} AS remand_old WHERE {}) THEN \
                 RAISE SQLSTATE '{DISCARDED}' USING DETAIL = remand_row.{ORDER}; END IF; END IF;",
                needs_no_write(plan)
            ),
        };
        let whole =
            format!("{}; {verify}", insert(&format!("VALUES ({})", fields_of("remand_row", plan))));
        let each = format!(
            "#variable_conflict use_column\n\
             DECLARE remand_row record; remand_list text; BEGIN FOR remand_row IN {} LOOP {} END LOOP; END",
            staged("ctid AS remand_place, *"),
            if plan.format.changes.is_some() { by_shape(plan, target, &whole) } else { whole },
        );
        Upsert {
            all_at_once: insert(&staged(&columns)),
            one_by_one: format!("DO {}", literal(&each)),
        }
    }
}

/// Only an E string is read alike under every `standard_conforming_strings`.
pub(super) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Statements for one row of any shape. A part of a row is no upsert, since NOT NULL is checked before
/// a conflict is. Where it is inserted, the absent columns get their defaults.
fn by_shape(plan: &Plan, target: &Target, whole: &str) -> String {
    let (table, delete, absent) = (&target.table, shape::DELETE, shape::ABSENT);
    let is_absent = |at: usize| format!("substr(remand_row.{SHAPE}, {at}, 1) = '{absent}'");
    let columns = || (1..).zip(plan.columns());
    let same_key = for_each(&plan.key, " AND ", |name| match target.nulls_are_equal {
        true => format!("remand_old.{name} IS NOT DISTINCT FROM remand_row.{name}"),
        false => format!("remand_old.{name} = remand_row.{name}"),
    });
    let unless_stale = for_each(&plan.version, "", |version| {
        format!(" AND (remand_old.{version} > remand_row.{version}) IS NOT TRUE")
    });
    let changed = columns().filter(|(_, name)| !plan.key.contains(name)).map(|(at, name)| {
        let name = quoted(name);
        format!(
            "{name} = CASE WHEN {} THEN remand_old.{name} ELSE remand_row.{name} END",
            is_absent(at)
        )
    });
    let update = match changed.collect::<Vec<_>>().join(", ") {
        changes if changes.is_empty() => String::new(),
        changes => {
            format!("UPDATE {table} AS remand_old SET {changes} WHERE {same_key}{unless_stale};")
        }
    };
    let present = columns().map(|(at, name)| {
        format!("CASE WHEN NOT {} THEN {} END", is_absent(at), literal(&quoted(name)))
    });
    format!(
        "IF remand_row.{SHAPE} IS NULL THEN {whole} \
         ELSIF remand_row.{SHAPE} = '{delete}' THEN DELETE FROM {table} AS remand_old WHERE {same_key}; \
         ELSIF EXISTS (SELECT FROM {table} AS remand_old WHERE {same_key}) THEN {update} \
         ELSE remand_list := array_to_string(ARRAY[{}], ', '); \
         EXECUTE {} || remand_list || ') OVERRIDING SYSTEM VALUE SELECT ' || remand_list \
         || ' FROM pg_temp.{STAGE} WHERE ctid = $1' USING remand_row.remand_place; END IF;",
        present.collect::<Vec<_>>().join(", "),
        literal(&format!("INSERT INTO {table} (")),
    )
}

fn staged(columns: &str) -> String {
    format!("SELECT {columns} FROM pg_temp.{STAGE} ORDER BY {ORDER}")
}

fn fields_of(row: &str, plan: &Plan) -> String {
    for_each(plan.columns(), ", ", |name| format!("{row}.{name}"))
}

fn on_conflict(plan: &Plan) -> String {
    let changed = plan.columns().filter(|name| !plan.key.contains(name));
    let changes = for_each(changed, ", ", |name| format!("{name} = excluded.{name}"));
    if changes.is_empty() {
        return "NOTHING".to_owned();
    }
    let unless_stale = for_each(&plan.version, "", |version| {
        format!(" WHERE remand_old.{version} IS NULL OR remand_old.{version} <= excluded.{version}")
    });
    format!("UPDATE SET {changes}{unless_stale}")
}

/// A condition: that the table's row is newer than the staged one, or the same already, as it is
/// when a trigger only skips updates that change nothing.
fn needs_no_write(plan: &Plan) -> String {
    let same_key = for_each(&plan.key, " AND ", |name| {
        let (old, new) = (format!("remand_old.{name}"), format!("remand_row.{name}"));
        format!("({old} = {new} OR {old} IS NULL AND {new} IS NULL)")
    });
    let is_stale = for_each(&plan.version, "", |version| {
        let (old, new) = (format!("remand_old.{version}"), format!("remand_row.{version}"));
        format!("{old} IS NOT NULL AND ({old} <= {new}) IS NOT TRUE OR ")
    });
    // Not every type has an equality, but each has a text. A key's own spelling is never updated.
    let values_of = |row: &str| {
        let values = plan.columns().filter(|name| !plan.key.contains(name));
        format!("ROW({})::text", for_each(values, ", ", |name| format!("{row}.{name}")))
    };
    format!("{same_key} AND ({is_stale}{} = {})", values_of("remand_old"), values_of("remand_row"))
}
