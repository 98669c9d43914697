//! Files or standard input as a source, exactly once across kills and second runs.
//!
//! All that is known of a file's earlier runs is in its `checkpoint`. `files` goes through a command's
//! files. In the `run` of each, `likeness` compares it with that, `resume` says where to start, and `source` goes on from there.

mod checkpoint;
mod files;
mod input;
mod likeness;
mod lost;
mod options;
mod reader;
mod repeats;
mod result;
mod resume;
mod run;
mod sample;
mod source;
mod supersede;
mod take_back;
mod verdict;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use files::load;
pub(crate) use input::InputFile;
pub use options::{IfLoaded, LoadOptions, Watcher};
pub(crate) use reader::BATCH_SIZE;
pub use result::{FileOutcome, FileResult, Totals};
