//! The one loop between every source and every sink. It names no format and no connector.
//!
//! Read `batch`, the contracts in `source` and `sink`, and then the loop itself in `round`.

mod batch;
mod counts;
mod cursor;
mod followup;
mod job;
mod keys;
mod readback;
pub(crate) mod reading;
mod retries;
mod round;
mod set;
#[cfg(test)]
mod simulation;
mod sink;
mod sink_error;
mod source;
mod waiting;

pub(crate) use batch::{Batch, Disposition, Envelope, Kind, MAX_BYTES, Provenance};
pub use counts::{Counts, Earlier};
pub(crate) use followup::Followup;
pub(crate) use job::{Job, check_shutdown};
pub(crate) use keys::{Standing, key_hash};
pub(crate) use readback::{Readback, Skip, are_read_alike, has_record, position};
pub(crate) use round::{TakeUpDue, deliver, drain};
pub(crate) use set::Set;
pub(crate) use sink::{Begun, Mode, Saved, Sink, SinkSettings};
pub(crate) use sink_error::{SinkError, SinkFailure};
pub(crate) use source::{Archive, Next, Part, Progress, Source, StreamSettings};
