//! The executors behind the `remand` command: files, replays and JetStream, into JSON Lines or
//! PostgreSQL. They use the library's public API alone.
//!
//! Each executor is a source and a sink around the one loop in `deliver`. This crate is part of the
//! command, and its API is not stable.

mod batch;
mod cast;
mod consume;
mod decode;
mod deliver;
mod error;
mod finder;
mod fleet;
mod infer;
mod input_file;
mod load;
mod pipeline;
mod postgres;
mod read;
mod replay;
mod saved;
mod set;
mod settings;
mod sink;

pub use consume::consume;
pub use deliver::Counts;
pub use error::Error;
pub use fleet::{check_forward, forward};
pub use infer::infer_config;
pub use load::{IfLoaded, LoadOptions, Loaded, Watcher, load};
pub use pipeline::Pipeline;
pub use replay::{Correction, ReplayOptions, Replayed, replay};

/// The record splitter, for the fuzz targets.
#[cfg(fuzzing)]
pub use read::fuzz;
