//! The command's tests are in the workspace's `tests/`. This one also makes cargo build it for them.

#[test]
fn the_command_has_the_packages_version() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_remand")).arg("--version").output();
    assert_eq!(
        output.unwrap().stdout,
        concat!("remand ", env!("CARGO_PKG_VERSION"), "\n").as_bytes()
    );
}
