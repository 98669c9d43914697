//! The executors behind the `remand` command. They use the library's public API alone. This crate
//! is part of the command, and its API is not stable.
//!
//! `delivery` is the one loop, and the contracts of a source and a sink. Each folder in `connector`
//! keeps one or both of those contracts. A [`Pipeline`] joins them as the config says, and `replay`
//! sends error rows through the same loop.

#![cfg_attr(
    not(feature = "kafka"),
    allow(dead_code, unused_imports, reason = "parts of the contracts are Kafka's alone")
)]

mod connector;
mod delivery;
mod error;
mod feed;
mod fields;
mod init;
mod pipeline;
mod replay;
mod run;
mod schema;
mod section;
mod selection;
mod slips;
mod url;

pub use connector::file::{FileOutcome, FileResult, IfLoaded, LoadOptions, Totals, Watcher};
pub use connector::postgres::{Asked, Fleet, Note, Part, check_forward, forward, sqlstate_class};
pub use delivery::reading::{layout_name, layouts};
pub use delivery::{Counts, Earlier, rows_by_id};
pub use error::Error;
pub use fields::{FieldReader, RecordField};
pub use init::{Broker, NewTable, PostgresTable, Proposal, Stream, propose};
pub use pipeline::Pipeline;
pub use remand_formats::Unknown;
pub use replay::{
    BeforeBatch, Correction, FailedAgain, Fix, Op, ReplayOptions, Replayed, lock_replays, replay,
    send_due,
};
pub use run::{Loaded, consume, load};
pub use schema::config_schema;
pub use selection::{Moment, Selection};
