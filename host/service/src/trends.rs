//! Causes over time, as the page shows them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use remand::{CauseRows, Fingerprint, TableRows};
use remand_executors::Selection;
use serde::Serialize;

use crate::causes::{Cause, Causes, Commonest};
use crate::error::{Error, Result};
use crate::service::{Missing, Service};
use crate::text::in_utc;

const STEPS: u32 = 24;
/// Each step costs a walk through part of the index, so a larger store gets half as many.
const LARGE_STORE: u64 = 2_000_000;
const COMMONEST: usize = 20;
/// A cause that is rare among many rows is slow to read, and somebody is waiting.
const SAMPLE_FOR: Duration = Duration::from_millis(70);

/// The tables, and the selected causes over time.
#[derive(Debug, Serialize)]
pub struct Trends {
    /// Every table that has rows, whatever is selected.
    pub tables: Vec<TableRows>,
    /// `None` without causes.
    pub span: Option<Span>,
    /// Those with the most open and waiting rows first.
    pub causes: Vec<CauseOverTime>,
    /// How many are past the limit.
    pub more_causes: usize,
    /// The writers whose rows are not counted.
    pub missing: Vec<Missing>,
}

/// One cause, and what its rows have in common.
#[derive(Debug, Serialize)]
pub struct CauseDetail {
    /// The cause.
    pub cause: CauseOverTime,
    /// Of its timeline.
    pub span: Option<Span>,
    /// Its values and sources.
    #[serde(flatten)]
    pub commonest: Commonest,
    /// Its table's columns, if that has a `[load]` section.
    pub columns: Option<Vec<String>>,
    /// The writers whose rows are not counted.
    pub missing: Vec<Missing>,
}

/// A cause with its timeline.
#[derive(Debug, Serialize)]
pub struct CauseOverTime {
    /// The cause.
    #[serde(flatten)]
    pub cause: Cause,
    /// Its rows in each step of a [`Span`].
    pub timeline: Vec<u64>,
}

/// Equal steps of time, which end just after the newest row.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Span {
    /// Where the first begins.
    #[serde(serialize_with = "in_utc")]
    pub start: SystemTime,
    /// The length of each, in whole seconds.
    pub step_ms: u64,
    #[serde(skip)]
    steps: u32,
}

impl Span {
    fn over(causes: &[Cause], steps: u32) -> Option<Span> {
        let second = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
        };
        let first = second(causes.iter().map(|it| it.first).min()?);
        let end = second(causes.iter().map(|it| it.last).max()?) + 1;
        let step = (end - first).div_ceil(steps.into());
        let start = Duration::from_secs(end.saturating_sub(step * u64::from(steps)));
        Some(Span { start: SystemTime::UNIX_EPOCH + start, step_ms: 1000 * step, steps })
    }

    fn steps(self) -> impl Iterator<Item = (SystemTime, SystemTime)> {
        let step = Duration::from_millis(self.step_ms);
        (0..self.steps)
            .map(move |index| (self.start + step * index, self.start + step * (index + 1)))
    }
}

impl Service {
    /// Follows the `limit` causes that have the most rows left to see to.
    pub fn trends(&self, selection: &Selection, limit: usize) -> Result<Trends> {
        let mut counted = self.count_by_cause(selection)?;
        counted.sort_by_key(|cause| Reverse(cause.open + cause.waiting));
        let Causes { causes, more_causes, .. } = self.describe(selection, counted, limit)?;
        let (span, causes) = self.over_time(selection, causes)?;
        let tables = self.count(&Selection::default())?.tables;
        Ok(Trends { tables, span, causes, more_causes, missing: self.missing() })
    }

    /// One cause.
    pub fn cause(&self, fingerprint: Fingerprint) -> Result<CauseDetail> {
        let selection = Selection { cause: Some(fingerprint), ..Selection::default() };
        let (span, mut causes) = self.over_time(&selection, self.causes(&selection, 1)?.causes)?;
        let cause = causes.pop().ok_or(Error::NoSuchCause(fingerprint))?;
        Ok(CauseDetail {
            commonest: self.commonest(&selection, COMMONEST, SAMPLE_FOR)?,
            columns: self.field_reader(&cause.cause.table).map(|it| it.columns()),
            missing: self.missing(),
            cause,
            span,
        })
    }

    fn over_time(
        &self,
        selection: &Selection,
        causes: Vec<Cause>,
    ) -> Result<(Option<Span>, Vec<CauseOverTime>)> {
        let writers = if self.is_fleet() { Vec::new() } else { self.errors()?.status()? };
        let is_large = writers.iter().map(|writer| writer.rows).sum::<u64>() > LARGE_STORE;
        let span = Span::over(&causes, if is_large { STEPS / 2 } else { STEPS });
        let count = |(start, end)| {
            let counted = self.count_by_cause(&selection.during(start, end))?;
            Ok(counted.iter().map(|it: &CauseRows| (it.fingerprint, it.rows)).collect())
        };
        let steps: Vec<HashMap<_, _>> =
            span.into_iter().flat_map(Span::steps).map(count).collect::<Result<_>>()?;
        let with_timeline = |cause: Cause| CauseOverTime {
            timeline: steps.iter().map(|it| *it.get(&cause.fingerprint).unwrap_or(&0)).collect(),
            cause,
        };
        Ok((span, causes.into_iter().map(with_timeline).collect()))
    }
}
