//! What the tests of several subjects share.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use remand::{Attempts, Class, Config, Engine, Failure, Filter, Outcome, Row, Table};
use remand_tests::{Finished, Postgres, Project, Running, repository, wait_until};
use serde_json::Value;

pub(crate) const HEADER: &str = "id,name,amount\n";
pub(crate) const JSON_LINES: &str = "{ type = 'jsonl', path = 'out.jsonl' }";
pub(crate) const POSTGRES: &str = "{ type = 'postgres', url_env = 'PG', table = 'orders' }";
const COLUMNS: &str = "columns = [
  { name = 'id', type = 'int', required = true },
  { name = 'name', type = 'text' },
  { name = 'amount', type = 'decimal(10,2)' },
]";

/// `quick` in the usual run, and `soak` under `tests/soak`.
pub(crate) fn sized(quick: u64, soak: u64) -> u64 {
    if std::env::var_os("REMAND_SOAK").is_some() { soak } else { quick }
}

/// Gives a command the toolchain that has the WebAssembly target.
pub(crate) fn for_guests(command: &mut Command) -> &mut Command {
    command.envs(std::env::var_os("REMAND_GUEST_PATH").map(|path| ("PATH", path)));
    command.env("CARGO_TARGET_DIR", repository().join("policies/target"))
}

/// A policy of `policies/`, or `probe`, compiled from its source.
pub(crate) fn compiled(name: &str) -> String {
    static MODULES: LazyLock<PathBuf> = LazyLock::new(|| {
        for dir in ["policies", "tests/probe"] {
            let mut cargo = Command::new("cargo");
            cargo.args(["build", "--locked", "--release", "--target", "wasm32-unknown-unknown"]);
            Finished::of(for_guests(&mut cargo).current_dir(repository().join(dir))).exits(0);
        }
        repository().join("policies/target/wasm32-unknown-unknown/release")
    });
    MODULES.join(format!("policy_{name}.wasm")).display().to_string()
}

/// A table's keys for the probe, followed by `more`.
pub(crate) fn probe(more: &str) -> String {
    format!("policy = '{}'\n{more}", compiled("probe"))
}

/// A table's keys for `builtin:rules`.
pub(crate) fn rules(rules: &str) -> String {
    format!("policy = 'builtin:rules'\nsettings.rules = [{rules}]")
}

/// An engine in this process, and its table `t`.
pub(crate) struct Embedded {
    pub(crate) engine: Engine,
    pub(crate) table: Table,
    pub(crate) project: Project,
}

impl Embedded {
    pub(crate) fn new(table: &str) -> Embedded {
        Embedded::open(Project::new(&format!("[tables.t]\n{table}")))
    }

    pub(crate) fn open(project: Project) -> Embedded {
        let engine = open(&project).unwrap();
        Embedded { table: engine.table("t").unwrap(), engine, project }
    }

    pub(crate) fn close(self) -> Project {
        self.project
    }

    pub(crate) fn handle(&self, failure: &Failure<'_>) -> Outcome {
        self.table.handle(failure, &mut Attempts::new()).unwrap()
    }

    /// The row that a failure leaves.
    #[track_caller]
    pub(crate) fn row_of(&self, failure: &Failure<'_>) -> Row {
        let id = match self.handle(failure) {
            Outcome::Recorded(id) => id,
            Outcome::Escalated(cause) => cause.row(),
            other => panic!("{other:?} leaves no row"),
        };
        self.engine.errors().get(id).unwrap().unwrap()
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        self.engine.errors().rows(&Filter::new()).map(Result::unwrap).collect()
    }
}

pub(crate) fn open(project: &Project) -> Result<Engine, remand::Error> {
    Engine::open(Config::load(project.path("remand.toml"))?)
}

pub(crate) fn bad(code: &str) -> Failure<'_> {
    Failure::new(Class::Data, code, "it is bad").payload("7,anvil,n/a")
}

pub(crate) fn outage(code: &str) -> Failure<'_> {
    Failure::new(Class::Transient, code, "it is down")
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in: {text}");
}

/// A project that loads `id,name,amount` as `t` into `out.jsonl`, with more keys in both sections.
pub(crate) fn loader(table: &str, load: &str) -> Project {
    Project::new(&format!(
        "[tables.t]\n{table}\n[load.t]\nsink = {JSON_LINES}\n{COLUMNS}\n{load}\n"
    ))
}

/// A [`loader`] whose sink is the server's table `orders`.
pub(crate) fn loader_into(server: &Postgres, table: &str, load: &str) -> Project {
    let mut project = loader(table, load);
    project.reconfigure(JSON_LINES, POSTGRES);
    project.set_env("PG", server.url());
    project
}

/// Orders numbered from 1, so that each stands on the line after its id.
pub(crate) fn orders(count: u64, is_bad: impl Fn(u64) -> bool) -> String {
    let line = |id| format!("{id},n{id},{}\n", if is_bad(id) { "n/a" } else { "1.50" });
    HEADER.to_owned() + &(1..=count).map(line).collect::<String>()
}

/// Checks that the sink and the error table hold [`orders`] exactly once each, in order.
#[track_caller]
pub(crate) fn assert_loaded(project: &Project, count: u64, is_bad: impl Fn(u64) -> bool) {
    let (bad, good): (Vec<u64>, Vec<u64>) = (1..=count).partition(|id| is_bad(*id));
    assert_eq!(numbers(&project.written(), "id"), good);
    assert_eq!(
        numbers(&project.errors(""), "line"),
        bad.iter().map(|id| id + 1).collect::<Vec<_>>()
    );
}

pub(crate) fn numbers(rows: &[Value], key: &str) -> Vec<u64> {
    rows.iter().map(|row| row[key].as_u64().unwrap_or_else(|| panic!("{key} of {row}"))).collect()
}

pub(crate) fn texts(rows: &[Value], key: &str) -> Vec<String> {
    rows.iter().map(|row| row[key].as_str().unwrap_or("null").to_owned()).collect()
}

/// A load's `read`, `written`, `recorded` and `dropped`.
pub(crate) fn counts(report: &Value) -> [u64; 4] {
    ["read", "written", "recorded", "dropped"].map(|key| report[key].as_u64().unwrap())
}

/// A load of standard input that runs until it is told to finish.
pub(crate) struct LiveLoad(pub(crate) Running);

impl LiveLoad {
    /// Returns once the load has written a first good record, with the id 0.
    pub(crate) fn start(project: &Project, flags: &str) -> LiveLoad {
        let mut load = LiveLoad(project.start("load", &format!("load t --json {flags}")));
        load.send(&format!("{HEADER}0,first,1\n"));
        wait_until("the load has begun", || {
            assert!(!load.0.has_ended(), "{}", project.read("load.err"));
            project.read("out.jsonl").contains("first")
        });
        load
    }

    pub(crate) fn send(&mut self, text: &str) {
        self.0.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(mut self) {
        drop(self.0.0.stdin.take());
        assert_eq!(self.0.wait().code(), Some(0));
    }
}

pub(crate) fn wait_for_rows(project: &Project, rows: u64) {
    wait_until("the error rows are there", || project.json("errors summary")["rows"] == rows);
}

/// Every file below `dir`, with its contents.
pub(crate) fn files_below(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<PathBuf> = dir.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let below = |path: PathBuf| match path.is_dir() {
        true => files_below(&path),
        false => std::fs::read(&path).map(|bytes| (path, bytes)).into_iter().collect(),
    };
    paths.into_iter().flat_map(below).collect()
}

/// Bytes that do not compress.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// The fenced blocks of a page of the manual that are in `language`.
pub(crate) fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    fenced.filter(|(tag, _)| *tag == language).map(|(_, body)| format!("{body}\n")).collect()
}
