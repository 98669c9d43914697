//! The executors behind the `remand` command: files, replays and JetStream, into JSON Lines or
//! PostgreSQL. They use the library's public API alone.
//!
//! Each executor is a source and a sink around the one loop in `deliver`. This crate is part of the
//! command, and its API is not stable.

mod batch;
mod cast;
mod connector;
mod decode;
mod deliver;
mod error;
mod finder;
mod infer;
mod input_file;
mod pipeline;
mod read;
mod replay;
mod saved;
mod set;
mod settings;
mod sink;

pub use connector::file::{IfLoaded, LoadOptions, Loaded, Watcher, load};
pub use connector::jetstream::consume;
pub use connector::postgres::{check_forward, forward};
pub use deliver::Counts;
pub use error::Error;
pub use infer::infer_config;
pub use pipeline::Pipeline;
pub use replay::{Correction, ReplayOptions, Replayed, replay};

/// The record splitter, for the fuzz targets.
#[cfg(fuzzing)]
pub use read::fuzz;
