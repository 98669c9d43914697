//! A sample's columns, fitted to those of a PostgreSQL table.

use remand_formats::{Inferred, Proposed};

use crate::connector::postgres::TableColumn;
use crate::error::{Error, Result};

/// Keeps the columns that the table has, with its names and types. Returns its primary key, if
/// they have all of it.
pub(super) fn to_table(inferred: &mut Inferred, of_table: Vec<TableColumn>) -> Result<Vec<String>> {
    let has_sample = inferred.records > 0 || !inferred.keys.is_empty();
    let places = match inferred.goes_by_place && !inferred.has_names {
        true => by_order(inferred.columns.len(), &of_table),
        false => by_name(&inferred.columns, &of_table),
    };
    if inferred.goes_by_place && places.iter().flatten().count() != inferred.columns.len() {
        return Err(Error::Mismatch(format!(
            "the sample's {} fields go by their places, and do not match the table's {} columns; use \
             --create-table to see the fields, and name them yourself",
            inferred.columns.len(),
            of_table.len()
        )));
    }

    let (mut key, mut has_whole_key, mut added) = (Vec::new(), true, Vec::new());
    for (TableColumn { name, kind, is_not_null, has_default, is_key }, place) in
        of_table.into_iter().zip(&places)
    {
        let mut own = Proposed::new(&name, kind, is_not_null);
        if let Some(place) = place {
            inferred.columns[*place].fit(own);
        } else if own.take_whole(&inferred.columns) || !has_sample {
            added.push(own);
        } else if has_default || !is_not_null {
            inferred
                .notes
                .push(format!("the sample has no `{name}`, so that column is left to its default"));
            has_whole_key &= !is_key;
            continue;
        } else {
            inferred.notes.push(format!(
                "the sample has no `{name}`, which the table needs; say where it is (from)"
            ));
            added.push(own);
        }
        key.extend(is_key.then_some(name));
    }

    for (place, column) in std::mem::take(&mut inferred.columns).into_iter().enumerate() {
        if places.contains(&Some(place)) {
            inferred.columns.push(column);
        } else if !added.iter().any(|whole| column.is_within(whole)) {
            let keys = column.keys();
            inferred.notes.push(format!("the table has no column for {keys}, so it is not loaded"));
        }
    }
    inferred.columns.append(&mut added);
    Ok(if has_whole_key { key } else { Vec::new() })
}

/// The place in the sample of each of the table's columns. A file that is short of fields is taken to
/// lack those with a default.
fn by_order(fields: usize, of_table: &[TableColumn]) -> Vec<Option<usize>> {
    let mut places = 0..;
    let is_fed = |column: &TableColumn| fields >= of_table.len() || !column.has_default;
    of_table.iter().map(|column| is_fed(column).then(|| places.next())?).collect()
}

fn by_name(sampled: &[Proposed], of_table: &[TableColumn]) -> Vec<Option<usize>> {
    let exact = |column: &TableColumn| sampled.iter().position(|it| it.name() == column.name);
    let mut places: Vec<_> = of_table.iter().map(exact).collect();
    for (at, column) in of_table.iter().enumerate() {
        let is_free_match =
            |place: &usize| sampled[*place].is_for(&column.name) && !places.contains(&Some(*place));
        places[at] = places[at].or_else(|| (0..sampled.len()).find(is_free_match));
    }
    places
}
