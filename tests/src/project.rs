//! A scratch directory with a config, and the `remand` binary run in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Running, binary};

/// The root of this repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests lie in the repository")
}

/// A user's working directory.
#[derive(Debug)]
pub struct Project {
    dir: TempDir,
    env: Vec<(String, String)>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl Project {
    /// A new directory with this `remand.toml`.
    pub fn new(config: &str) -> Project {
        let project = Project::empty();
        project.write("remand.toml", config);
        project
    }

    /// A new directory with nothing in it.
    pub fn empty() -> Project {
        Project { dir: TempDir::new().expect("a scratch directory"), env: Vec::new() }
    }

    /// The `remand` that cargo has built from today's sources, unless `REMAND_BINARY` names another.
    pub fn binary() -> PathBuf {
        static PATH: LazyLock<PathBuf> = LazyLock::new(binary::fresh);
        PATH.clone()
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    /// A path in the directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).expect("the scratch directory can be written");
    }

    /// Reads a file; a missing one is empty.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Replaces text in the config, which must be there.
    #[track_caller]
    pub fn reconfigure(&self, old: &str, new: &str) {
        let config = self.read("remand.toml");
        assert!(config.contains(old), "{old} is not in {config}");
        self.write("remand.toml", config.replace(old, new));
    }

    /// Any program, to be run in the directory.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).envs(self.env.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// `remand` with these arguments, split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(Project::binary());
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs `remand` to its end.
    pub fn run(&self, arguments: &str) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// Runs `remand --json`, which must succeed, and reads its one object.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).exits(0).json()
    }

    /// Starts `remand` with a pipe for its input. Its output goes to `NAME.out` and `NAME.err`.
    pub fn start(&self, name: &str, arguments: &str) -> Running {
        let log = |end| {
            fs::File::create(self.path(&format!("{name}.{end}"))).expect("a log can be created")
        };
        Running::start(
            self.command(arguments).stdin(Stdio::piped()).stdout(log("out")).stderr(log("err")),
        )
    }

    /// The error rows that these flags choose.
    #[track_caller]
    pub fn errors(&self, flags: &str) -> Vec<Value> {
        self.lines(&format!("errors list {flags}"))
    }

    /// Runs `remand --json`, which must succeed, and reads an object from each line.
    #[track_caller]
    pub fn lines(&self, arguments: &str) -> Vec<Value> {
        json_lines(&self.run(&format!("{arguments} --json")).exits(0).out)
    }

    /// The rows of the sink `out.jsonl`.
    pub fn written(&self) -> Vec<Value> {
        json_lines(&self.read("out.jsonl"))
    }
}

impl Finished {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Finished {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            code: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Finished {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Finished {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|cause| panic!("{cause}: {}{}", self.out, self.err))
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause}: {line}")))
        .collect()
}
