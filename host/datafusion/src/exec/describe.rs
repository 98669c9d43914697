//! Wording the failures of rows for their policy and for the error table.

use std::fmt::Write;
use std::ops::{Index, Range};

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{EncoderOptions, NullableEncoder, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::DataFusionError;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use remand::Failure;

use super::blame::Blame;
use super::diagnosis::Diagnosis;
use super::guarded::Guarded;
use super::screen::Finding;
use crate::causes;
use crate::names::is_internal_name;

/// The failures of some rows of a batch, all in the same part of an expression. They are worded
/// together, because setting Arrow's encoders up costs more than using them.
pub(super) struct Description {
    diagnosis: Diagnosis,
    failed: String,
    messages: Pieces<String>,
    payloads: Pieces<Vec<u8>>,
    columns: Vec<(String, Pieces<String>)>,
}

impl Description {
    pub(super) fn of_row(blame: &Blame, diagnosis: Diagnosis, row: &RecordBatch) -> Description {
        let mut messages = Pieces::<String>::default();
        messages.push(|all| all.push_str(&message(&blame.error)));
        Description::new(blame, diagnosis, messages, row, &[0])
    }

    /// `None` unless each of `rows` fails by itself as the screen has found.
    pub(super) fn of_finding(
        finding: &Finding,
        batch: &RecordBatch,
        rows: &[usize],
    ) -> Option<Description> {
        let blame = Blame::of(finding.error(*rows.first()?)?, &finding.part);
        let diagnosis = Diagnosis::of(&blame, batch.schema_ref())?;
        let operands = finding.operand.as_ref().map(|operand| texts(operand, rows));
        let operand = |nth| operands.as_ref().map(|all| all.get(nth));

        let (mut messages, mut last) = (Pieces::<String>::default(), message(&blame.error));
        for (nth, row) in rows.iter().enumerate() {
            // The message follows from the operand, and bad values tend to repeat.
            if operand(nth) != operand(nth.saturating_sub(1)) {
                last = message(&finding.error(*row)?);
            }
            messages.push(|all| all.push_str(&last));
        }
        Some(Description::new(&blame, diagnosis, messages, batch, rows))
    }

    fn new(
        blame: &Blame,
        diagnosis: Diagnosis,
        messages: Pieces<String>,
        batch: &RecordBatch,
        rows: &[usize],
    ) -> Description {
        let read = collect_columns(&blame.expr);
        let columns = batch.columns().iter().enumerate().filter_map(|(index, array)| {
            let column = read.iter().find(|column| column.index() == index)?;
            Some((column.name().to_owned(), texts(array, rows)))
        });
        Description {
            diagnosis,
            failed: fmt_sql(blame.expr.as_ref()).to_string(),
            messages,
            payloads: objects(batch, rows),
            columns: columns.collect(),
        }
    }

    /// The failure of the `nth` of its rows.
    pub(super) fn failure<'a>(
        &'a self,
        nth: usize,
        guarded: &'a Guarded,
        job: &'a str,
    ) -> Failure<'a> {
        let Diagnosis { class, code } = self.diagnosis;
        let failure = Failure::new(class, code, self.messages.get(nth))
            .stage("expression")
            .job(job)
            .operator(guarded.operator.name())
            .payload(self.payloads.get(nth))
            .attribute("expression", guarded.sql.as_str())
            .attribute("failed", self.failed.as_str());
        let columns = self.columns.iter();
        columns.fold(failure, |failure, (name, values)| failure.column(name, values.get(nth)))
    }
}

/// A piece of text or bytes for each row, in one allocation.
#[derive(Default)]
struct Pieces<Buffer> {
    all: Buffer,
    ends: Vec<usize>,
}

impl<Buffer: AsRef<[u8]> + Index<Range<usize>>> Pieces<Buffer> {
    fn push(&mut self, write: impl FnOnce(&mut Buffer)) {
        write(&mut self.all);
        self.ends.push(self.all.as_ref().len());
    }

    fn get(&self, nth: usize) -> &Buffer::Output {
        let start = nth.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.all[start..self.ends[nth]]
    }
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

/// Each of `rows` as a JSON object.
fn objects(batch: &RecordBatch, rows: &[usize]) -> Pieces<Vec<u8>> {
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let fields = batch.schema_ref().fields();
    let mut members = Vec::new();
    for (index, (field, array)) in fields.iter().zip(batch.columns()).enumerate() {
        if !is_internal_name(field.name()) {
            members.push(Member::new(field, &fields[..index], array, &options));
        }
    }
    let mut objects = Pieces::<Vec<u8>>::default();
    for row in rows {
        objects.push(|json| {
            json.push(b'{');
            for (place, member) in members.iter_mut().enumerate() {
                json.extend((place > 0).then_some(b','));
                member.write(*row, json);
            }
            json.push(b'}');
        });
    }
    objects
}

/// One column, as a member of each row's object.
struct Member<'a> {
    key: String,
    array: &'a dyn Array,
    nulls: Option<NullBuffer>,
    encoder: Option<NullableEncoder<'a>>,
}

impl<'a> Member<'a> {
    fn new(
        field: &'a FieldRef,
        earlier: &[FieldRef],
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Member<'a> {
        // Both sides of a join may have the name, and an object keeps only one value for each.
        let name = match earlier.iter().filter(|it| it.name() == field.name()).count() {
            0 => field.name().clone(),
            repeats => format!("{}:{repeats}", field.name()),
        };
        let encoder = make_encoder(field, array, options).ok();
        Member { key: quoted(&name) + ":", array, nulls: array.logical_nulls(), encoder }
    }

    /// A value that has no JSON form is given as text, because the row must be kept whatever it
    /// holds.
    fn write(&mut self, row: usize, json: &mut Vec<u8>) {
        json.extend_from_slice(self.key.as_bytes());
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return json.extend_from_slice(b"null");
        }
        let start = json.len();
        if let Some(encoder) = &mut self.encoder {
            encoder.encode(row, json);
        }
        // The encoder writes NaN and the infinities as null.
        if let b"" | b"null" = &json[start..] {
            json.truncate(start);
            json.extend(quoted(texts(self.array, &[row]).get(0)).bytes());
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn texts(array: &dyn Array, rows: &[usize]) -> Pieces<String> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new());
    let excuse = |all: &mut String, error: &ArrowError| _ = write!(all, "({error})");
    let mut texts = Pieces::<String>::default();
    for row in rows {
        texts.push(|all| match &formatter {
            Ok(it) => it.value(*row).write(all).unwrap_or_else(|error| excuse(all, &error)),
            Err(error) => excuse(all, error),
        });
    }
    texts
}
