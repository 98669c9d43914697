//! For a test of what a whole process holds or does.

use std::process::Command;

use remand_tests::Finished;
use remand_tests::support::assert_has;

const VARIABLE: &str = "REMAND_TEST_IS_ALONE";

/// Runs the calling test again in a process of its own, and there runs `test`.
pub(crate) fn in_a_process_of_its_own(test: impl FnOnce()) {
    if std::env::var_os(VARIABLE).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let done = Finished::of(command.args(["--exact", &name, "--nocapture"]).env(VARIABLE, "1"));
    assert_has(done.exits(0).out, "1 passed");
}
