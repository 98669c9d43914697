//! The tests that need nothing but time: they run a job many times, or until a race or a leak shows.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod again;
mod kills;
mod memory;
mod power_cuts;
mod readers;
mod retention;
mod simulation;
#[allow(dead_code, reason = "the target `all` uses the rest")]
#[path = "../all/support.rs"]
mod support;
