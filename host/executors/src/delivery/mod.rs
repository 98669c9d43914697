//! The one loop between every source and every sink. It names no format and no connector.
//!
//! Read `batch`, the contracts in `source` and `sink`, and then the loop itself in `round`.

mod batch;
mod counts;
mod cursor;
mod dead_letters;
pub(crate) mod deletions;
mod envelope;
mod followup;
mod framing;
mod intake;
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

pub(crate) use batch::{Batch, Disposition, GROUP, Kind, MAX_BYTES, Provenance, TENURE};
pub use counts::{Counts, Earlier};
pub(crate) use dead_letters::{DeadLetterSettings, DeadLetters, Letter};
pub(crate) use envelope::{Envelope, Fault, Message, Place};
pub(crate) use followup::{Followup, LOADED_AGAIN};
pub(crate) use framing::{Framing, Opened, Side};
pub(crate) use intake::{Record, add_message, add_row};
pub(crate) use job::{Job, check_shutdown, job_shelf};
pub(crate) use keys::{Standing, key_hash};
pub use readback::rows_by_id;
pub(crate) use readback::{
    Readback, Skip, are_read_alike, decoder_of, follows_partition, has_record, position,
};
pub(crate) use round::{TakeUpDue, deliver, drain};
pub(crate) use set::Set;
pub(crate) use sink::{Begun, Entry, Mode, Saved, Sink, SinkSettings};
pub(crate) use sink_error::{SinkError, SinkFailure};
pub(crate) use source::{Archive, Archived, Keeper, Next, Part, Progress, Source, StreamSettings};
