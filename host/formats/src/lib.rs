//! From bytes to typed batches. This crate knows no sink, broker or policy. It is part of the
//! `remand` command, and its API is not stable.
//!
//! An [`Input`] is a file's text. [`open`] finds its [`Layout`] and cuts it into [`Records`]. A
//! [`Decoder`] casts those into a [`Batch`], where each is a [`Row`] or is [`Rejected`].

#[cfg(feature = "avro")]
mod avro;
mod batch;
mod cast;
mod column;
mod decode;
mod encode;
mod error;
mod infer;
mod json;
mod logical;
mod read;
mod rejection;
mod settings;
mod values;

#[cfg(feature = "avro")]
pub use avro::AvroSchema;
pub use batch::{Batch, Rows};
pub use cast::Unkept;
pub use column::{Column, ColumnType};
pub use decode::Decoder;
pub use encode::JsonEncoder;
pub use error::Error;
pub use infer::{Inferred, infer, toml_string};
#[cfg(any(test, fuzzing))]
pub use read::check_reads_agree;
pub use read::{HeldRecords, Input, Layout, Opened, Record, Records, Whole, open};
pub use rejection::Rejected;
pub use settings::{Changes, Messages, Settings};
pub use values::{Row, is_plain, shape};
