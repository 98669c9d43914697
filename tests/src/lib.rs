//! Real servers on loopback and scratch projects, for the tests and the benchmarks.

mod binary;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod manual;
mod nats;
pub mod pgbouncer;
mod postgres;
mod process;
mod project;
pub mod release;
pub mod support;
mod ui;

pub use nats::Nats;
pub use postgres::Postgres;
pub use process::{Running, free_port, peak_memory, wait_until};
pub use project::{Finished, Project, repository};
pub use rustix::process::Signal;
pub use ui::{Answer, Ui};
