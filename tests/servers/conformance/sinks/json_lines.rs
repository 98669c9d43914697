//! The JSON Lines sink. `slow_disk.rs` holds its commits.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use remand_tests::support::JSON_LINES;
use remand_tests::{Finished, Project, repository};

use crate::conformance::record::Written;
use crate::conformance::sink::{Point, Sink};

static SLOW_DISK: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("slow_disk.so");
    let source = repository().join("tests/servers/conformance/sinks/slow_disk.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).args([&library, &source]);
    Finished::of(&mut rustc).exits(0);
    library
});

pub(crate) struct JsonLines;

impl Sink for JsonLines {
    fn empty(&mut self, _: &mut Project, _: bool) -> String {
        JSON_LINES.to_owned()
    }

    fn refuses(&self) -> bool {
        false
    }

    fn taken(&self, project: &Project) -> Vec<Written> {
        let rows = project.written().into_iter();
        rows.map(|row| Written { id: row["id"].as_u64().unwrap(), amount: row["amount"].as_u64() })
            .collect()
    }

    /// The file itself shows rows before they are committed.
    fn committed(&self, project: &Project) -> usize {
        project.read("committed.jsonl").lines().count()
    }

    fn hold_at(&mut self, Point { side, nth }: Point, command: &mut Command) {
        command.env("LD_PRELOAD", &*SLOW_DISK).env("HOLD_AT", format!("{side:?} {nth}"));
    }

    fn is_holding(&self, project: &Project) -> bool {
        project.path("holding").exists()
    }

    fn let_go(&mut self, project: &Project) {
        project.write("disk-goes-on", "");
    }

    fn go_down(&mut self, project: &Project) {
        project.write("disk-fails", "");
    }

    /// The disk fails only the call that it held.
    fn come_back(&mut self) {}

    fn is_waited_for(&self) -> bool {
        false
    }
}
