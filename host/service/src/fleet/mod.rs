//! A worker's part in what people ask of the fleet's table.

mod deputy;
mod scratch;
mod thread;

pub(crate) use deputy::Deputy;
pub(crate) use thread::OnDuty;
