//! Proof that the audit can fail. Whenever it has passed a run, each fault below is planted in a copy
//! of that run's evidence, and the audit must find it.

use super::audit::{Audit, Evidence};
use super::record::key_of;
use super::sink::Keeps;

/// `None` if the run has no place for the fault, or if its guarantee allows it.
type Plant = fn(&Audit<'_>, &mut Evidence) -> Option<()>;

/// Each with its name, and the words with which a finding of it may begin.
const FAULTS: [(&str, Plant, &[&str]); 8] = [
    // Where a pipe ended, and whether a repeat was real, only the counts can tell.
    ("a lost record", lose_a_record, &["the sink lacks", "the counts", "the rows"]),
    ("a doubled record", double_a_record, &["the sink repeats", "the counts"]),
    ("a changed value", change_a_value, &["the sink should not have"]),
    ("a wrong order", swap_two_of_a_key, &["the order"]),
    ("a lost row", lose_a_row, &["the rows"]),
    ("a doubled row", double_a_row, &["the rows"]),
    ("a wrong count of written records", count_another_as_written, &["the counts"]),
    ("counts that do not add up", count_another_as_read, &["the counts"]),
];

pub(super) fn assert_each_is_found(audit: &Audit<'_>, evidence: &Evidence) {
    let is_whole = audit.cut.is_none() && audit.settled == audit.records.len();
    for (name, plant, findings) in FAULTS {
        let mut evidence = evidence.clone();
        if plant(audit, &mut evidence).is_none() {
            assert!(!is_whole, "the script has no place for {name}");
            continue;
        }
        let Err(finding) = audit.check(&evidence) else { panic!("the audit passes {name}") };
        let is_apt = findings.iter().any(|words| finding.starts_with(words));
        assert!(is_apt, "the audit takes {name} for something else: {finding}");
    }
}

/// A sink that passes over stale versions does not show how often it was sent a record.
fn hides_repeats(audit: &Audit<'_>) -> bool {
    audit.may_repeat() && audit.keeps == Keeps::HighestVersion
}

fn lose_a_record(_: &Audit<'_>, Evidence { taken, .. }: &mut Evidence) -> Option<()> {
    let last = taken.iter().map(|it| it.id).max()?;
    taken.retain(|it| it.id != last);
    Some(())
}

fn double_a_record(audit: &Audit<'_>, Evidence { taken, .. }: &mut Evidence) -> Option<()> {
    let last = *taken.last()?;
    (!hides_repeats(audit)).then(|| taken.push(last))
}

fn change_a_value(_: &Audit<'_>, evidence: &mut Evidence) -> Option<()> {
    evidence.taken.first_mut().map(|first| first.amount = Some(0))
}

fn swap_two_of_a_key(audit: &Audit<'_>, Evidence { taken, .. }: &mut Evidence) -> Option<()> {
    let first = taken.iter().position(|it| key_of(it.id) == 0)?;
    let last = taken.iter().rposition(|it| key_of(it.id) == 0 && it.id != taken[first].id)?;
    (!audit.may_repeat() || hides_repeats(audit)).then(|| taken.swap(first, last))
}

fn lose_a_row(audit: &Audit<'_>, evidence: &mut Evidence) -> Option<()> {
    let mut payloads = audit.split(evidence).0.iter().map(|record| record.json());
    let lost = payloads.find(|it| evidence.rows.iter().any(|row| row["payload"] == *it))?;
    evidence.rows.retain(|row| row["payload"] != lost);
    Some(())
}

fn double_a_row(audit: &Audit<'_>, Evidence { rows, .. }: &mut Evidence) -> Option<()> {
    let last = rows.last()?.clone();
    (!audit.may_repeat()).then(|| rows.push(last))
}

/// They still add up.
fn count_another_as_written(audit: &Audit<'_>, evidence: &mut Evidence) -> Option<()> {
    evidence.counts.read += 1;
    (!hides_repeats(audit)).then(|| evidence.counts.written += 1)
}

fn count_another_as_read(_: &Audit<'_>, evidence: &mut Evidence) -> Option<()> {
    evidence.counts.read += 1;
    Some(())
}
