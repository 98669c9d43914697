//! The command's other tests are in the workspace's `tests/`. The tests of other packages have cargo
//! build this small one, to get the command with it.

#[test]
fn the_command_has_the_packages_version() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_remand")).arg("--version").output();
    assert_eq!(
        output.unwrap().stdout,
        concat!("remand ", env!("CARGO_PKG_VERSION"), "\n").as_bytes()
    );
}
