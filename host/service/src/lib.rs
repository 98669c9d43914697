//! What an operator can ask of Remand and do with it, as typed calls on a [`Service`].
//!
//! Every way in, such as the `remand` command and its page, is thin over this crate. So it prints
//! nothing, handles no signal and never exits: a job's caller does that as its [`Supervisor`]. Every
//! call blocks. The API is not stable.

mod actions;
mod causes;
mod check;
mod error;
mod export;
mod fleet;
mod init;
mod jobs;
mod policy;
mod reading;
mod rows;
mod runs;
mod service;
mod summary;
mod supervisor;
mod text;
mod trends;
mod writers;

pub use remand_executors::{
    Broker, Correction, Counts, Earlier, FileOutcome, FileResult, Fix, IfLoaded, LoadOptions,
    Moment, NewTable, Op, PostgresTable, RecordField, ReplayOptions, Replayed, Selection, Stream,
    Totals, Unknown, Watcher, config_schema,
};

pub use actions::{Action, Carried, Deed, Outcome, Plan, Resend, current_user};
pub use causes::{Cause, CauseState, Causes, Commonest, Count};
pub use check::Checked;
pub use error::{Error, Result};
pub use export::{BadExport, ExportFormat, read_edited};
pub use init::{Added, add_table, create_table, init};
pub use jobs::{ConsumeRequest, Embedded, LoadRequest, Recorded, ReplayRequest, RunCause, Tally};
pub use policy::{
    Candidate, Change, Diff, Example, Inspected, NotCompiled, Rule, Tested, compile_policy,
    new_policy,
};
pub use reading::Order;
pub use rows::{RowDetail, RowLine, RowPage, for_people};
pub use runs::{Run, RunOutcome, TableRuns};
pub use service::{Missing, Service};
pub use summary::{Overview, Trend};
pub use supervisor::{Ended, Stopper, Supervisor, SupervisorError};
pub use text::{place, utc};
pub use trends::{CauseDetail, CauseOverTime, Span, Trends};
pub use writers::{Reloaded, StoreStatus};
