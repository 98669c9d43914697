//! Asking which of an upsert's keys the table has.

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use super::attempt::Attempt;
use super::blame::survivable;
use super::columns::Column;
use super::target::Target;
use crate::connector::postgres::connection::{self, quoted};

/// Call it in a transaction whose latest savepoint is `write`.
pub(super) async fn present(
    client: &Client,
    target: &Target,
    key: &[String],
    keys: &[Vec<String>],
) -> Attempt<Vec<bool>> {
    let column = |name: &String| target.columns.iter().find(|column| column.name == *name);
    let columns: Vec<&Column> = key.iter().filter_map(column).collect();
    let (select, mut is_present) = (select(target, &columns), vec![false; keys.len()]);

    // A key that its column would cut is not the key that it would be cut to.
    let fits = |(column, value): (&&Column, &String)| {
        !column.limit.as_ref().is_some_and(|limit| limit.would_change(value))
    };
    let is_possible = |key: &[String]| {
        !key.is_empty() && key.len() == columns.len() && columns.iter().zip(key).all(fits)
    };
    let possible: Vec<usize> = (0..keys.len()).filter(|at| is_possible(&keys[*at])).collect();

    // One key that its type refuses fails the whole question, which is then asked in halves.
    let mut questions = vec![&possible[..]];
    while let Some(asked) = questions.pop().filter(|asked| !asked.is_empty()) {
        let values = |column: usize| asked.iter().map(|at| keys[*at][column].as_str()).collect();
        let error = match ask(client, &select, (0..columns.len()).map(values).collect()).await {
            Ok(found) => {
                found.iter().filter_map(|at| asked.get(*at)).for_each(|at| is_present[*at] = true);
                continue;
            }
            Err(error) => error,
        };
        let failure = connection::failure(&error);
        survivable(&error, &failure).ok_or(failure)?;
        client.batch_execute("ROLLBACK TO write").await?;
        if asked.len() == possible.len() {
            // What fails without any key is no key's fault.
            ask(client, &select, vec![Vec::new(); columns.len()]).await?;
        }
        if asked.len() > 1 {
            questions.extend(asked.chunks(asked.len().div_ceil(2)));
        }
    }
    Ok(is_present)
}

/// Takes an array for each of the key's columns, and gives the positions of the keys that are there.
fn select(target: &Target, columns: &[&Column]) -> String {
    let each = |separator, piece: fn(usize, &Column) -> String| {
        (1..).zip(columns).map(|(at, column)| piece(at, column)).collect::<Vec<_>>().join(separator)
    };
    format!(
        "SELECT at - 1 FROM unnest({}) WITH ORDINALITY AS asked ({}, at) \
         WHERE EXISTS (SELECT FROM {} AS held WHERE {})",
        each(", ", |at, _| format!("${at}")),
        each(", ", |at, _| format!("value_{at}")),
        target.table,
        each(" AND ", |at, column| {
            format!("held.{} = asked.value_{at}::{}", quoted(&column.name), column.bare_type)
        }),
    )
}

async fn ask(client: &Client, select: &str, arrays: Vec<Vec<&str>>) -> Result<Vec<usize>, Error> {
    let typed: Vec<_> =
        arrays.iter().map(|array| (array as &(dyn ToSql + Sync), Type::TEXT_ARRAY)).collect();
    let rows = client.query_typed(select, &typed).await?;
    rows.iter().map(|row| Ok(row.try_get::<_, i64>(0)?.unsigned_abs() as usize)).collect()
}
