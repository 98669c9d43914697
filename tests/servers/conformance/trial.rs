//! One set of records on its way from a source to a sink, over as many runs as it takes.

use std::fs::File;
use std::process::Command;

use remand_tests::{Project, Running, Signal, wait_until};

use super::audit::{Audit, Cut, Evidence};
use super::record::{self, COLUMNS, Decision, Record};
use super::sink::{Point, Sink};
use super::source::{Counts, Promise, Source};
use super::{planted, policy};

pub(super) struct Pair {
    pub(super) source: Box<dyn Source>,
    pub(super) sink: Box<dyn Sink>,
}

pub(super) struct Trial<'a> {
    pub(super) source: &'a mut dyn Source,
    pub(super) sink: &'a mut dyn Sink,
    pub(super) project: Project,
    records: Vec<Record>,
    /// How many records the audited runs have settled.
    settled: usize,
    cut: Option<Cut>,
}

fn config(sink: &str) -> String {
    format!(
        "[tables.t]
policy = 'policy.wasm'
retry = {{ max_attempts = 100000, max_elapsed = '1h' }}

[load.t]
format = 'jsonl'
batch_size = 3
sink = {sink}
columns = [{COLUMNS}]
"
    )
}

impl<'a> Trial<'a> {
    /// `name` is printed, so that the output of a failed test says where it was.
    pub(super) fn new(Pair { source, sink }: &'a mut Pair, name: &str, script: &str) -> Trial<'a> {
        println!("{name}: {script}");
        let mut trial = Trial {
            project: Project::empty(),
            records: record::parse(script, sink.refuses()),
            settled: 0,
            cut: None,
            source: &mut **source,
            sink: &mut **sink,
        };
        trial.set_up();
        trial
    }

    /// With an empty sink and store, and with the policy as it is now.
    pub(super) fn begin_again(&mut self) {
        (self.project, self.settled, self.cut) = (Project::empty(), 0, None);
        self.set_up();
    }

    pub(super) fn start(&mut self) -> Running {
        Running::start(&mut self.command())
    }

    /// Starts a run, and waits until it stands at `point`. One that has no such point is audited.
    pub(super) fn start_and_hold(&mut self, point: Point) -> Option<Running> {
        let mut command = self.command();
        self.sink.hold_at(point, &mut command);
        let mut job = Running::start(&mut command);
        self.let_run(&mut job, |trial| trial.sink.is_holding(&trial.project));
        if self.sink.is_holding(&self.project) {
            return Some(job);
        }
        self.expect_exit(job, 0);
        self.audit(self.records.len());
        None
    }

    /// Notes that the run which the sink holds will never go on.
    pub(super) fn cut_off(&mut self) {
        self.cut = Some(Cut { committed: self.sink.committed(&self.project) });
    }

    /// Notes that records may have gone astray between the broker and the first run.
    pub(super) fn cut_from_the_source(&mut self) {
        self.cut = Some(Cut { committed: 0 });
    }

    /// Lets the run settle every record, and audits it.
    pub(super) fn finish(&mut self, mut job: Running) {
        if let (Some(_), Some(broker)) = (self.cut, self.source.broker()) {
            broker.give_up_waiting();
        }
        self.let_run(&mut job, |_| false);
        self.expect_exit(job, 0);
        self.audit(self.records.len());
    }

    pub(super) fn run_to_the_end(&mut self) {
        let job = self.start();
        self.finish(job);
    }

    /// The index of the next record that escalates or stalls.
    pub(super) fn obstacle(&self) -> Option<usize> {
        let is_in_the_way = |it| matches!(it, Some(Decision::Escalate | Decision::Stall));
        self.records.iter().map(Record::decision).position(is_in_the_way)
    }

    /// Has the policy repair that record from now on.
    pub(super) fn remove_obstacle(&mut self) {
        let index = self.obstacle().unwrap();
        self.records[index].repair_instead();
        self.write_policy();
    }

    /// Waits until the run has logged that it will try something again.
    pub(super) fn wait_for_retry(&self, job: &mut Running) {
        wait_until("the job retries", || {
            assert!(!job.has_ended(), "it ended: {}", self.log());
            self.log().contains("retrying")
        });
    }

    #[track_caller]
    pub(super) fn expect_exit(&self, mut job: Running, code: i32) {
        assert_eq!(job.wait().code(), Some(code), "{}", self.log());
    }

    /// What the last run printed.
    pub(super) fn counts(&self) -> Counts {
        let report = serde_json::from_str(&self.project.read("job.out"));
        self.source.counts(&report.unwrap_or_else(|_| panic!("no report: {}", self.log())))
    }

    /// Expects the first `settled` records to be settled, now that a run has ended.
    pub(super) fn audit(&mut self, settled: usize) {
        let evidence = Evidence {
            taken: self.sink.taken(&self.project),
            rows: self.project.errors(""),
            counts: self.counts(),
        };
        let audit = Audit {
            promise: self.source.promise(),
            source_is_the_error_table: self.source.is_the_error_table(),
            keeps: self.sink.keeps(),
            records: &self.records,
            settled_before: self.settled,
            settled,
            cut: self.cut,
        };
        if let Err(finding) = audit.check(&evidence) {
            panic!("{finding}\nThe run's log:\n{}", self.log());
        }
        planted::assert_each_is_found(&audit, &evidence);
        self.settled = settled;
    }

    fn set_up(&mut self) {
        let may_repeat = self.source.promise() == Promise::AtLeastOnce;
        let sink = self.sink.empty(&mut self.project, may_repeat);
        self.project.write("remand.toml", config(&sink));
        self.write_policy();
        self.source.fill(&mut self.project, &self.records);
    }

    fn write_policy(&self) {
        self.project.write("policy.wasm", policy::deciding_as(&self.records));
    }

    fn command(&mut self) -> Command {
        let [out, err] = ["job.out", "job.err"].map(|it| File::create(self.project.path(it)));
        let mut command = self.project.command(self.source.arguments());
        command.arg("--json").stdin(self.source.input()).stdout(out.unwrap()).stderr(err.unwrap());
        command
    }

    fn log(&self) -> String {
        self.project.read("job.err")
    }

    /// Waits until the run ends or `is_held`. A worker is stopped once its broker is drained.
    fn let_run(&mut self, job: &mut Running, is_held: fn(&Trial<'_>) -> bool) {
        let mut was_stopped = false;
        wait_until("the job ends", || {
            if job.has_ended() || is_held(self) {
                return true;
            }
            // The broker may be drained before this run has got as far as to listen for signals.
            if !was_stopped
                && self.source.broker().is_some_and(|broker| broker.is_drained())
                && job.catches(Signal::TERM)
            {
                job.signal(Signal::TERM);
                was_stopped = true;
            }
            false
        });
    }
}
