//! The tests that build a policy, and so need Rust's WebAssembly target. `tests/run` installs it.

use remand_tests::manual::{Needs, follow_pages_that_need};
use remand_tests::release::Surface;
use remand_tests::support::for_guests;
use remand_tests::{Finished, Project};

#[test]
fn a_new_policy_passes_its_own_tests_natively_and_in_the_sandbox() {
    let project = Project::empty();
    project.run("policy new mine").exits(0);
    assert!(project.read("mine/Cargo.toml").contains("remand-policy = { path = \"sdk/policy\" }"));
    let mut test = project.program("cargo");
    Finished::of(for_guests(&mut test).args(["test", "--manifest-path", "mine/Cargo.toml"]))
        .exits(0)
        .says("1 passed");
    Finished::of(for_guests(&mut project.command("policy build mine"))).exits(0).says("passes");
    project.run("policy test mine.wasm mine/cases.jsonl").exits(0).says("3 of 3");
    project.run("policy new mine").exits(2).says("not empty");
}

#[test]
fn every_page_that_builds_a_policy_does_what_it_says() {
    follow_pages_that_need(Needs::Compiler);
}

#[test]
fn a_build_prints_every_json_field_of_the_release() {
    let (project, mut surface) = (Project::empty(), Surface::default());
    project.run("policy new mine").exits(0);
    let built = Finished::of(for_guests(&mut project.command("policy build mine --json")));
    surface.add_json("policy build", &built.exits(0).out);
    surface.assert_keeps("json-build");
}
