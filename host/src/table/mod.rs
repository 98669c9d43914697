//! Where the parts meet: the sandbox decides, the guard judges, the store keeps.
//!
//! To follow a failure to the disk, read `settle`, then `guard`, then `row`, then the store's
//! `writer`.

mod batch;
mod checkpoint;
mod handle;
mod ledger;
mod operator;
mod parking;
mod repair;
mod replay;
mod row;
mod run;
mod settle;
mod share;
mod telemetry;

pub use batch::BatchRun;
pub use checkpoint::Checkpoint;
pub use handle::Table;
pub use operator::Operator;
pub use parking::Parking;
pub use replay::Replay;
pub use run::BatchReport;
pub(crate) use telemetry::describe_metrics;
