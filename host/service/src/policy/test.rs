//! Cases from a file, in the real sandbox.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use remand::{FieldChange, Isolation, Trial};
use serde::Serialize;

use super::candidate::{Candidate, conclusive};
use super::case::Case;
use crate::error::{Error, Result};
use crate::service::Service;

/// How one case went.
#[derive(Debug, Serialize)]
pub struct Tested {
    /// Its line in the file.
    pub line: usize,
    /// Its name, or else its code.
    pub name: String,
    /// Whether it has no `problem`.
    pub passed: bool,
    /// What the policy said, in a few words.
    pub decision: String,
    /// What it would change in the record.
    pub edits: Vec<FieldChange>,
    /// The fault, or the first expectation that was missed.
    pub problem: Option<String>,
    /// What a fresh instance said, where that differs from the reused one.
    pub fresh_decision: Option<String>,
    /// The fuel that the decision used.
    pub fuel: u64,
    /// The lines that the policy logged.
    pub logs: Vec<String>,
}

impl Service {
    /// Tries `candidate` under the limits of `table` on each case of the JSON Lines at `path`, as
    /// the iterator comes to it. Stop at its first error.
    pub fn test_policy<'a>(
        &self,
        table: &'a str,
        candidate: &Candidate,
        path: &'a Path,
    ) -> Result<impl Iterator<Item = Result<Tested>> + use<'a>> {
        let mut config = self.config.clone();
        let mut open = |isolation| {
            config.tables.entry(table.to_owned()).or_default().isolation = Some(isolation);
            candidate.open(&config, table)
        };
        let policies = [open(Isolation::PerTable)?, open(Isolation::PerRecord)?];
        let unreadable = move |cause| Error::file(path, cause);
        let lines = BufReader::new(File::open(path).map_err(unreadable)?).lines();

        let test = move |line, text: std::io::Result<String>| {
            let text = text.map_err(unreadable)?;
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                return Ok(None);
            }
            let wrong = |problem| Error::BadCase { path: path.to_owned(), line, problem };
            let case: Case = serde_json::from_str(text)
                .map_err(|error| wrong(error.to_string().replace(" line 1 ", " ")))?;
            let [reused, fresh] = policies.each_ref().map(|policy| {
                conclusive(case.try_on(policy, table).map_err(|it| wrong(it.to_owned()))?)
            });
            Ok(Some(Tested::new(line, case, reused?, &fresh?)))
        };
        Ok((1..).zip(lines).filter_map(move |(line, text)| test(line, text).transpose()))
    }
}

impl Tested {
    fn new(line: usize, case: Case, reused: Trial, fresh: &Trial) -> Tested {
        let problem = match &reused.decision {
            Ok(decision) => case.mismatch(decision),
            Err(fault) => Some(fault.to_string()),
        };
        let edits = reused.decision.iter().flat_map(|it| case.changes(it)).collect();
        Tested {
            line,
            name: case.name.unwrap_or(case.code),
            passed: problem.is_none(),
            decision: reused.effect(),
            edits,
            problem,
            fresh_decision: (fresh.decision != reused.decision).then(|| fresh.effect()),
            fuel: reused.fuel,
            logs: reused.logs,
        }
    }
}
