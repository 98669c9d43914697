//! Files or standard input as a source, exactly once across kills and second runs.
//!
//! All that is known of a file's earlier runs is in its `checkpoint`. For each file of a `run`,
//! `likeness` compares it with that, `resume` says where to start, and `source` goes on from there.

mod checkpoint;
mod input;
mod likeness;
mod lost;
mod options;
mod reader;
mod resume;
mod run;
mod sample;
mod source;
mod supersede;
mod verdict;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use input::InputFile;
pub use options::{IfLoaded, LoadOptions, Watcher};
pub(crate) use reader::BATCH_SIZE;
pub(crate) use run::load;
pub(crate) use supersede::LOADED_AGAIN;
