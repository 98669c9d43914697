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
mod drift;
mod encode;
mod error;
mod infer;
mod json;
mod kind;
mod logical;
mod pointer;
mod read;
mod rejection;
mod settings;
mod values;

#[cfg(feature = "avro")]
pub use avro::AvroSchema;
pub use batch::{Batch, Rows};
pub use cast::Unkept;
pub use column::Column;
pub use decode::{At, Decoder, Source};
pub use drift::{Drift, Unknown};
pub use encode::JsonEncoder;
pub use error::Error;
pub use infer::{Inferred, Proposed, Sampler, toml_list, toml_string};
pub use kind::ColumnType;
#[cfg(any(test, fuzzing))]
pub use read::check_reads_agree;
pub use read::{HeldRecords, Input, Layout, Opened, Record, Records, Whole, open};
pub use rejection::Rejected;
pub use settings::{Changes, Messages, Reloaded, Settings};
pub use values::{Row, is_plain, shape};
