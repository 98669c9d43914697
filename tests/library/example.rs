//! The manual's embedding example.

use remand_tests::manual::blocks;
use remand_tests::{Finished, Project};

#[test]
fn the_embedding_example_is_printed_whole_and_meets_all_four_outcomes() {
    let page = "docs/embedding.md";
    assert_eq!(blocks(page, "rust")[0], include_str!("../../host/examples/flaky_sink.rs"));
    let project = Project::empty();
    let done = Finished::of(&mut project.program(env!("CARGO_BIN_EXE_embedding-example")));
    assert_eq!(done.exits(0).out, blocks(page, "text")[0]);
}
