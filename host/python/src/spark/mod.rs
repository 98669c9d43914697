//! A table's policy on its way to Spark's executors, and its rows on their way back.

mod parcel;
mod save;
mod task;

pub(crate) use parcel::Parcel;
pub(crate) use save::{dismiss_escalations, save_rows};
pub(crate) use task::Task;
