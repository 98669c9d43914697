//! A selection as SQL. Whatever a person gave is a parameter.

use std::time::UNIX_EPOCH;

use remand::Field;
use serde::de::DeserializeOwned;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};
use uuid::Uuid;

use crate::delivery::SinkError;
use crate::error::Error;
use crate::selection::{Moment, Selection};

/// In the collation `C`, only A to Z have another case.
const SEARCH: &str = "EXISTS (SELECT FROM unnest(ARRAY[payload, to_jsonb(kept) ->> 'edited_payload', \
    message, attributes -> 'kafka' ->> 'key']) AS part WHERE strpos(lower(part COLLATE \"C\"), ?) > 0)";

/// For a statement that calls the table `kept`.
pub(super) struct Conditions {
    pub(super) sql: String,
    values: Vec<String>,
}

impl Conditions {
    pub(super) fn of(selection: &Selection) -> Conditions {
        let Selection { table, status, code, cause, column, source, search, .. } =
            selection.clone();
        let like = |code: String| {
            code.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_").replace('*', "%")
        };
        let all = [
            ("table_name = ?", table),
            ("status = ?", status.map(|it| it.to_string())),
            ("code LIKE ?", code.map(like)),
            ("fingerprint = ?", cause.map(|it| it.to_string())),
            ("columns @> jsonb_build_array(jsonb_build_object('name', ?))", column),
            ("source = ?", source),
            (SEARCH, search.map(|it| it.to_ascii_lowercase())),
            ("id >= ?::uuid", selection.since.map(first_id_at)),
            ("id < ?::uuid", selection.until.map(first_id_at)),
            ("id >= ?::uuid", selection.first.map(|it| it.to_string())),
            ("id <= ?::uuid", selection.last.map(|it| it.to_string())),
        ];
        let given = all.into_iter().filter_map(|(sql, value)| Some((sql, value?)));
        let none = Conditions { sql: "true".into(), values: Vec::new() };
        given.fold(none, |conditions, (sql, value)| conditions.and(sql, &value))
    }

    /// `?` in `sql` stands for `value`.
    pub(super) fn and(mut self, sql: &str, value: &str) -> Conditions {
        self.values.push(value.replace('\0', Field::NUL_SYMBOL));
        self.sql += &format!(" AND {}", sql.replace('?', &format!("${}", self.values.len())));
        self
    }

    /// Runs a `select` that holds these conditions, and reads each of its rows by column name.
    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        client: &Client,
        select: &str,
    ) -> Result<Vec<T>, SinkError> {
        let values = self.values.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT));
        let in_json = format!("SELECT row_to_json(found)::text FROM ({select}) AS found");
        let found = client.query_typed(&in_json, &values.collect::<Vec<_>>()).await?;
        let read = |row: &tokio_postgres::Row| {
            let foreign =
                |_| Error::environment("the fleet's table", "it holds what no worker wrote");
            Ok(serde_json::from_str(row.try_get(0)?).map_err(foreign)?)
        };
        found.iter().map(read).collect()
    }
}

/// An id starts with its time in milliseconds, and the table has an index on it.
fn first_id_at(Moment(time): Moment) -> String {
    let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().div_ceil(1_000_000);
    Uuid::from_u128(millis.min((1 << 48) - 1) << 80).to_string()
}
