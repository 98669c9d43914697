//! The tests that need nothing but time: they repeat a thing until a race or a leak would show.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod kills;
mod memory;
mod power_cuts;
mod readers;
mod retention;
mod simulation;
#[allow(dead_code, reason = "the target `all` uses the rest")]
#[path = "../all/support.rs"]
mod support;
