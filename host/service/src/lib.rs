//! What an operator can ask of Remand and do with it, as typed calls on a [`Service`].
//!
//! Every way in, such as the `remand` command, is thin over this crate. So it prints nothing,
//! handles no signal and never exits: a job's caller does that as its [`Supervisor`]. Every call
//! blocks. The API is not stable.

mod causes;
mod check;
mod error;
mod export;
mod init;
mod jobs;
mod policy;
mod rows;
mod service;
mod summary;
mod text;
mod writers;

pub use remand_executors::{
    Correction, Counts, Earlier, IfLoaded, LoadOptions, ReplayOptions, Replayed, Watcher,
};

pub use causes::{Cause, CauseState, ValueRows};
pub use check::Checked;
pub use error::{Error, Result};
pub use export::{BadExport, ExportFormat, read_edited};
pub use init::{Sample, init};
pub use jobs::{ConsumeRequest, Ended, LoadRequest, Recorded, Supervisor, SupervisorError, Tally};
pub use policy::{
    Candidate, Change, Diff, Example, NotCompiled, Tested, compile_policy, new_policy,
};
pub use rows::Chosen;
pub use service::{Missing, Service};
pub use summary::{Overview, Trend};
pub use text::{place, utc};
pub use writers::{Reloaded, StoreStatus};
