//! Programs that use Remand as an embedder or a policy's author does, with no command.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod catalog;
mod config;
mod example;
mod fields;
mod no_disk;
mod outlines;
mod parking;
mod races;
mod recovery;
mod release;
mod saved;
mod shelves;
mod socket;
mod support;
