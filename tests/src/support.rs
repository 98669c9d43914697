//! What the tests of several subjects share.

#![allow(missing_docs, clippy::unwrap_used, reason = "these are parts of tests")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::{Finished, Postgres, Project, Running, repository, wait_until};

pub const HEADER: &str = "id,name,amount\n";
pub const JSON_LINES: &str = "{ type = 'jsonl', path = 'out.jsonl' }";
pub const POSTGRES: &str = "{ type = 'postgres', url_env = 'PG', table = 'orders' }";
const COLUMNS: &str = "columns = [
  { name = 'id', type = 'int', required = true },
  { name = 'name', type = 'text' },
  { name = 'amount', type = 'decimal(10,2)' },
]";

/// `quick` in the usual run, and `soak` under `tests/soak`.
pub fn sized(quick: u64, soak: u64) -> u64 {
    if std::env::var_os("REMAND_SOAK").is_some() { soak } else { quick }
}

/// Gives a command the toolchain that has the WebAssembly target.
pub fn for_guests(command: &mut Command) -> &mut Command {
    command.envs(std::env::var_os("REMAND_GUEST_PATH").map(|path| ("PATH", path)));
    command.env("CARGO_TARGET_DIR", repository().join("policies/target"))
}

/// The committed module of a policy of `policies/`, or of `probe`. A stale one fails the test.
pub fn compiled(name: &str) -> String {
    static CHECK: LazyLock<Finished> = LazyLock::new(|| {
        Finished::of(Command::new(repository().join("policies/build")).arg("--check"))
    });
    assert_eq!(CHECK.code, Some(0), "{}{}", CHECK.out, CHECK.err);
    let places = ["tests/modules", "host/builtin"].map(|dir| format!("{dir}/{name}.wasm"));
    let module = places.iter().map(|place| repository().join(place)).find(|path| path.exists());
    module.unwrap_or_else(|| panic!("there is no policy {name}")).display().to_string()
}

/// A table's keys for the probe, followed by `more`.
pub fn probe(more: &str) -> String {
    format!("policy = '{}'\n{more}", compiled("probe"))
}

/// A table's keys for `builtin:rules`.
pub fn rules(rules: &str) -> String {
    format!("policy = 'builtin:rules'\nsettings.rules = [{rules}]")
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in: {text}");
}

/// A project that loads `id,name,amount` as `t` into `out.jsonl`, with more keys in both sections.
pub fn loader(table: &str, load: &str) -> Project {
    Project::new(&format!(
        "[tables.t]\n{table}\n[load.t]\nsink = {JSON_LINES}\n{COLUMNS}\n{load}\n"
    ))
}

/// A [`loader`] whose sink is the server's table `orders`.
pub fn loader_into(server: &Postgres, table: &str, load: &str) -> Project {
    let mut project = loader(table, load);
    project.reconfigure(JSON_LINES, POSTGRES);
    project.set_env("PG", server.url());
    project
}

/// Orders numbered from 1, so that each stands on the line after its id.
pub fn orders(count: u64, is_bad: impl Fn(u64) -> bool) -> String {
    let line = |id| format!("{id},n{id},{}\n", if is_bad(id) { "n/a" } else { "1.50" });
    HEADER.to_owned() + &(1..=count).map(line).collect::<String>()
}

/// Checks that the sink and the error table hold [`orders`] exactly once each, in order.
#[track_caller]
pub fn assert_loaded(project: &Project, count: u64, is_bad: impl Fn(u64) -> bool) {
    let (bad, good): (Vec<u64>, Vec<u64>) = (1..=count).partition(|id| is_bad(*id));
    assert_eq!(numbers(&project.written(), "id"), good);
    assert_eq!(
        numbers(&project.errors(""), "line"),
        bad.iter().map(|id| id + 1).collect::<Vec<_>>()
    );
}

pub fn numbers(rows: &[Value], key: &str) -> Vec<u64> {
    rows.iter().map(|row| row[key].as_u64().unwrap_or_else(|| panic!("{key} of {row}"))).collect()
}

pub fn texts(rows: &[Value], key: &str) -> Vec<String> {
    rows.iter().map(|row| row[key].as_str().unwrap_or("null").to_owned()).collect()
}

/// A load's `read`, `written`, `recorded` and `dropped`.
pub fn counts(report: &Value) -> [u64; 4] {
    ["read", "written", "recorded", "dropped"].map(|key| report[key].as_u64().unwrap())
}

/// A load of standard input that runs until it is told to finish.
pub struct LiveLoad(pub Running);

impl LiveLoad {
    /// Returns once the load has written a first good record, with the id 0.
    pub fn start(project: &Project, flags: &str) -> LiveLoad {
        let mut load = LiveLoad(project.start("load", &format!("load t --json {flags}")));
        load.send(&format!("{HEADER}0,first,1\n"));
        wait_until("the load has begun", || {
            assert!(!load.0.has_ended(), "{}", project.read("load.err"));
            project.read("out.jsonl").contains("first")
        });
        load
    }

    pub fn send(&mut self, text: &str) {
        self.0.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) {
        drop(self.0.0.stdin.take());
        assert_eq!(self.0.wait().code(), Some(0));
    }
}

pub fn wait_for_rows(project: &Project, rows: u64) {
    wait_until("the error rows are there", || project.json("errors summary")["rows"] == rows);
}

/// Every file below `dir`, with its contents.
pub fn files_below(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<PathBuf> = dir.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let below = |path: PathBuf| match path.is_dir() {
        true => files_below(&path),
        false => std::fs::read(&path).map(|bytes| (path, bytes)).into_iter().collect(),
    };
    paths.into_iter().flat_map(below).collect()
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Runs `command` and kills it at a seeded moment: soon after `progress` moves, or during start-up.
/// Returns whether it finished first.
pub fn run_and_kill(
    project: &Project,
    command: &str,
    rng: &mut Rng,
    progress: &dyn Fn() -> u64,
) -> bool {
    let (before, mut running) = (progress(), project.start("killed", command));
    if rng.u8(..5) > 0 {
        wait_until("it makes progress", || running.has_ended() || progress() > before);
        std::thread::sleep(Duration::from_micros(rng.u64(..10_000)));
    } else {
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
    }
    running.0.kill().unwrap();
    let code = running.wait().code();
    assert!(matches!(code, None | Some(0)), "{}", project.read("killed.err"));
    code.is_some()
}

pub fn sink_len(project: &Project) -> u64 {
    project.path("out.jsonl").metadata().map_or(0, |file| file.len())
}

pub const SECRET: &str = "s3Cr9tQz";

/// Loads `records`, and returns the rows and whether the secret shows on disk or in any output.
/// Compression keeps the first occurrence of a text as it is, so a search of the files finds it.
pub fn load_and_search(project: &Project, records: &str) -> (Vec<Value>, bool) {
    project.write("in.jsonl", format!("{{\"id\":1}}\n{records}\n"));
    let mut shown = Vec::new();
    for command in [
        "load t in.jsonl -v",
        "errors export",
        "errors export --as-cases",
        "errors summary",
        "status",
    ] {
        let done = project.run(command).exits(0);
        shown.extend([done.out.into_bytes(), done.err.into_bytes()]);
    }
    shown.extend(files_below(&project.path("errors/writers")).into_iter().map(|(_, bytes)| bytes));
    assert!(!shown.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(Postgres::PASSWORD)));
    (project.errors(""), shown.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(SECRET)))
}

/// Makes `ca.pem`, and `server.pem` and `server.key` for `localhost`; and an unrelated `other.pem`.
pub fn make_certificates(project: &Project) {
    let new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let server = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("other", ""), ("server", server)] {
        let arguments = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        Finished::of(project.program("openssl").args(arguments.split_whitespace())).exits(0);
    }
}

#[track_caller]
pub fn assert_once_and_in_order(server: &Postgres, orders: u64) {
    let check = "SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE before > id) FROM (
        SELECT id, lag(id) OVER (PARTITION BY name ORDER BY arrival) AS before FROM orders) AS pairs";
    assert_eq!(server.sql(check), format!("{orders}|{orders}|0"));
}
