//! The library inside other programs, where that takes time or a process of its own.

#![allow(clippy::unwrap_used, reason = "these are tests")]

mod alone;
mod compaction;
mod forks;
mod instances;
mod stream_engine;
