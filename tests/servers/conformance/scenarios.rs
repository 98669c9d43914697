//! What befalls a job. The scripts are those of `record::parse`, with three records to a batch.

use remand_tests::{Running, Signal};

use super::sink::{Point, Side};
use super::source::Promise;
use super::trial::{Pair, Trial};

const SIDES: [Side; 2] = [Side::Before, Side::After];
/// The third commit is one of records, whatever a job commits at its start.
const MIDWAY: u32 = 3;

pub(super) fn run_all(mut pair: Pair) {
    a_bad_record_at_each_place(&mut pair);
    escalations(&mut pair);
    stops_during_a_backoff(&mut pair);
    a_stop_during_a_commit(&mut pair);
    an_outage_of_the_sink(&mut pair);
    an_outage_of_the_source(&mut pair);
    a_kill_at_each_commit(&mut pair);
}

/// Every batch that good and bad records can make, under each decision that lets the job go on. The
/// last batch is short.
fn a_bad_record_at_each_place(pair: &mut Pair) {
    let mut script = String::new();
    for decision in ["", "-", "+"] {
        let mut kinds = vec![format!("u{decision}"), ".".to_owned()];
        kinds.extend(pair.sink.refuses().then(|| format!("r{decision}")));
        for first in &kinds {
            for middle in &kinds {
                script.extend(kinds.iter().map(|last| format!("{first}{middle}{last} ")));
            }
        }
    }
    Trial::new(pair, "a bad record at each place", &(script + "r")).run_to_the_end();
}

/// At each place in a batch, also where each run begins a batch at the record that ended the last.
/// The bad records behind one have failed by then, and must leave no row.
fn escalations(pair: &mut Pair) {
    let mut trial = Trial::new(pair, "escalations", ".u. ur!u .u!u .r!r u!.. ur+r! .u!");
    clear_each_obstacle(&mut trial, |trial, job| trial.expect_exit(job, 3));
}

/// While a record of either kind waits for its retry.
fn stops_during_a_backoff(pair: &mut Pair) {
    let code = code_of_a_stop(pair);
    let mut trial = Trial::new(pair, "stops during a backoff", ".u. ur~u .ru~ u.. u..");
    clear_each_obstacle(&mut trial, |trial, mut job| {
        trial.wait_for_retry(&mut job);
        job.signal(Signal::TERM);
        trial.expect_exit(job, code);
    });
}

/// The job may stop where it likes, and its counts must say where. It cannot outrun the signal,
/// because the last record stalls.
fn a_stop_during_a_commit(pair: &mut Pair) {
    let code = code_of_a_stop(pair);
    let mut trial = Trial::new(pair, "a stop during a commit", "u.r+ r.u- .ru+ u.r ..u u~");
    let job = trial.start_and_hold(Point { side: Side::Before, nth: MIDWAY }).unwrap();
    job.signal(Signal::TERM);
    trial.sink.let_go(&trial.project);
    trial.expect_exit(job, code);
    trial.audit(trial.counts().read as usize);
    if trial.source.promise() != Promise::CommittedStays {
        trial.remove_obstacle();
        trial.run_to_the_end();
    }
}

/// The sink fails during a commit, so the job cannot know whether that went through.
fn an_outage_of_the_sink(pair: &mut Pair) {
    for point in SIDES.map(|side| Point { side, nth: MIDWAY }) {
        let name = format!("an outage of the sink at {point:?}");
        let mut trial = Trial::new(pair, &name, "u.r+ r.u- .ru+ u.r+ ..u");
        let mut job = trial.start_and_hold(point).unwrap();
        if trial.sink.is_waited_for() {
            trial.sink.go_down(&trial.project);
            trial.wait_for_retry(&mut job);
            trial.sink.come_back();
            trial.finish(job);
        } else {
            trial.cut_off();
            trial.sink.go_down(&trial.project);
            trial.expect_exit(job, 1);
            trial.sink.come_back();
            trial.run_to_the_end();
        }
    }
}

/// The broker restarts while the job holds some records, and has yet to fetch others.
fn an_outage_of_the_source(pair: &mut Pair) {
    if pair.source.broker().is_none() {
        return;
    }
    let mut trial = Trial::new(pair, "an outage of the source", ".u. ru~. ... u.r ... .u. ...");
    let mut job = trial.start();
    trial.wait_for_retry(&mut job);
    trial.source.broker().unwrap().restart();
    trial.cut_from_the_source();
    trial.remove_obstacle();
    job.signal(Signal::HUP);
    trial.finish(job);
}

/// Each kill has a trial of its own, until a run has no such commit. One batch has nothing to write.
fn a_kill_at_each_commit(pair: &mut Pair) {
    let script = ".ru+ uru- u.r+ .";
    for side in SIDES {
        for nth in 1.. {
            let point = Point { side, nth };
            let mut trial = Trial::new(pair, &format!("a kill at {point:?}"), script);
            let Some(mut job) = trial.start_and_hold(point) else {
                assert!(nth as usize > script.split(' ').count(), "a batch committed unseen");
                break;
            };
            trial.cut_off();
            job.signal(Signal::KILL);
            job.wait();
            trial.run_to_the_end();
        }
    }
}

/// Runs the job up to each obstacle in turn, where `end` sees it end.
fn clear_each_obstacle(trial: &mut Trial<'_>, end: impl Fn(&Trial<'_>, Running)) {
    while let Some(index) = trial.obstacle() {
        let job = trial.start();
        end(trial, job);
        trial.audit(index);
        trial.remove_obstacle();
        if trial.source.promise() == Promise::CommittedStays {
            trial.begin_again();
        }
    }
    trial.run_to_the_end();
}

/// A stop is how a worker is meant to end.
fn code_of_a_stop(pair: &mut Pair) -> i32 {
    if pair.source.broker().is_some() { 0 } else { 128 + Signal::TERM.as_raw() }
}
