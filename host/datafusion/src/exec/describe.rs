//! Wording a row's failure for its policy and for the error table.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::FieldRef;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::DataFusionError;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use remand::Failure;

use super::Guarded;
use super::blame::Blame;
use super::diagnosis::Diagnosis;
use crate::causes;
use crate::plan::is_shared_name;

pub(super) fn describe<'a>(
    blame: &Blame,
    diagnosis: Diagnosis,
    row: &RecordBatch,
    guarded: &'a Guarded,
    job: &'a str,
) -> Failure<'a> {
    let mut failure = Failure::new(diagnosis.class, diagnosis.code, message(&blame.error))
        .stage("expression")
        .job(job)
        .operator(guarded.operator)
        .owned_payload(json(row))
        .attribute("expression", guarded.sql.as_str())
        .attribute("failed", fmt_sql(blame.expr.as_ref()).to_string());

    let read = collect_columns(&blame.expr);
    for (index, array) in row.columns().iter().enumerate() {
        if let Some(column) = read.iter().find(|column| column.index() == index) {
            failure = failure.column(column.name().to_owned(), text(array));
        }
    }
    failure
}

/// The whole chain of causes, each once: most errors quote their source already.
fn message(error: &DataFusionError) -> String {
    causes(error).skip(1).map(ToString::to_string).fold(
        error.message().into_owned(),
        |said, cause| {
            if said.contains(&cause) { said } else { format!("{said}: {cause}") }
        },
    )
}

/// The only row of `row` as an object. A value that has no JSON form is given as text, because the
/// row must be kept whatever it holds.
fn json(row: &RecordBatch) -> Vec<u8> {
    let fields = row.schema_ref().fields();
    let mut json = vec![b'{'];
    for (index, (field, array)) in fields.iter().zip(row.columns()).enumerate() {
        if is_shared_name(field.name()) {
            continue;
        }
        if json.len() > 1 {
            json.push(b',');
        }
        // Both sides of a join may have the name, and an object keeps only one value for each.
        match fields[..index].iter().filter(|earlier| earlier.name() == field.name()).count() {
            0 => push_string(&mut json, field.name()),
            repeats => push_string(&mut json, &format!("{}:{repeats}", field.name())),
        }
        json.push(b':');
        push_value(&mut json, field, array);
    }
    json.push(b'}');
    json
}

fn push_value(json: &mut Vec<u8>, field: &FieldRef, array: &dyn Array) {
    if array.logical_null_count() > 0 {
        return json.extend(b"null");
    }
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut value = Vec::new();
    if let Ok(mut encoder) = make_encoder(field, array, &options) {
        encoder.encode(0, &mut value);
    }
    // The encoder writes NaN and the infinities as null.
    match &value[..] {
        b"" | b"null" => push_string(json, &text(array)),
        value => json.extend(value),
    }
}

fn push_string(json: &mut Vec<u8>, text: &str) {
    json.extend(serde_json::Value::from(text).to_string().bytes());
}

fn text(array: &dyn Array) -> String {
    array_value_to_string(array, 0).unwrap_or_else(|error| format!("({error})"))
}
