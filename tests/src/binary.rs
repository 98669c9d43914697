//! Finding a `remand` that is as new as its sources. One that merely lies in `target/` may be older.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

pub(crate) fn fresh() -> PathBuf {
    // Cargo sets the second for the tests of the command's own package, once it has built it.
    let named = ["REMAND_BINARY", "CARGO_BIN_EXE_remand"].into_iter().find_map(env::var_os);
    named.map_or_else(build, PathBuf::from)
}

/// For the tests of another package. The packages are those of `tests/run`, so under that script
/// the features are the same and nothing is built again.
fn build() -> PathBuf {
    let cargo = env::var_os("CARGO").expect("cargo runs this, or REMAND_BINARY names the command");
    let own = env::current_exe().expect("we have a path");
    let profile_dir = own.ancestors().nth(2).expect("a test lies in TARGET/PROFILE/deps");
    let profile = profile_dir.file_name().filter(|name| *name != "debug");

    let mut command = Command::new(cargo);
    command
        .args(
            "test --quiet --no-run --workspace --exclude remand-benches --test version".split(' '),
        )
        .args(cfg!(feature = "kafka").then_some("--features=remand-cli/kafka,remand-tests/kafka"))
        .args([OsStr::new("--profile"), profile.unwrap_or(OsStr::new("test"))])
        .args([OsStr::new("--target-dir"), profile_dir.with_file_name("").as_os_str()]);
    // Cargo set these for this test, and some build scripts run again when they change.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            command.env_remove(name);
        }
    }
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
    profile_dir.join("remand")
}
