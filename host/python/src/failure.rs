//! A failure on its way in, and its outcome on the way out.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;
use remand::{Class, Failure, Origin, Outcome};

use crate::error::{escalated, raise};
use crate::log;

#[pyclass(module = "remand._native")]
pub(crate) struct Attempts(pub(crate) remand::Attempts);

#[pymethods]
impl Attempts {
    #[new]
    fn new(accepts_edits: bool) -> Attempts {
        Attempts(match accepts_edits {
            true => remand::Attempts::accepting_edits(),
            false => remand::Attempts::new(),
        })
    }
}

/// What went wrong: the class, code, message, columns and attributes.
#[derive(FromPyObject)]
pub(crate) struct What(Word, Text, Text, Vec<(Text, Text)>, Vec<(Text, Text)>);

/// With which record, and where: the payload, source, line, job, operator and stage.
#[derive(FromPyObject)]
pub(crate) struct Whose(Option<PyBackedBytes>, Text, Option<u64>, Text, Text, Text);

pub(crate) fn failure<'a>(what: &'a What, whose: &'a Whose) -> Failure<'a> {
    let What(Word(class), code, message, columns, attributes) = what;
    let Whose(payload, source, line, job, operator, stage) = whose;
    let mut failure = Failure::new(*class, &code.0, &message.0);
    failure = failure.job(&job.0).operator(&operator.0).stage(&stage.0);
    if let Some(payload) = payload {
        // Nothing of ours could read it again from where Python had it.
        failure = failure.payload(payload).only_copy();
    }
    if line.is_some() || !source.0.is_empty() {
        failure = failure.origin(Origin::line(&source.0, line.unwrap_or_default()));
    }
    let failure = columns.iter().fold(failure, |it, (name, value)| it.column(&name.0, &value.0));
    attributes.iter().fold(failure, |it, (key, value)| it.attribute(&key.0, &value.0))
}

/// An outcome that lets the job go on.
#[derive(IntoPyObject)]
pub(crate) enum Answer {
    /// The id of its row, unless it was dropped.
    #[pyo3(transparent)]
    Settled(Option<String>),
    /// The delay in seconds, and the edits.
    Retry(f64, Vec<(String, Option<String>)>),
}

pub(crate) fn answer(py: Python<'_>, outcome: Result<Outcome, remand::Error>) -> PyResult<Answer> {
    log::pass_on(py)?;
    match outcome.map_err(raise)? {
        Outcome::Dropped => Ok(Answer::Settled(None)),
        Outcome::Recorded(row) => Ok(Answer::Settled(Some(row.to_string()))),
        Outcome::Retry(retry) => {
            let edits = retry.edits().iter();
            let edits = edits.map(|it| (it.field().to_owned(), it.value().map(str::to_owned)));
            Ok(Answer::Retry(retry.after().as_secs_f64(), edits.collect()))
        }
        Outcome::Escalated(escalation) => Err(escalated(&escalation)),
    }
}

#[pyfunction]
pub(crate) fn sqlstate_class(sqlstate: Text) -> &'static str {
    remand_executors::sqlstate_class(&sqlstate.0).as_str()
}

/// Any `str`, even with lone surrogates.
pub(crate) struct Text(String);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Text> {
        Ok(Text(object.cast::<PyString>()?.to_string_lossy().into_owned()))
    }
}

struct Word(Class);

impl FromPyObject<'_, '_> for Word {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Word> {
        let class = object.extract::<&str>()?.parse::<Class>();
        class.map(Word).map_err(|problem| PyValueError::new_err(problem.to_string()))
    }
}
