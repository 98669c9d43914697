//! From a file as people save it to its records.
//!
//! `input` undoes compression and encoding, `detect` works out the [`Layout`], and `records` cuts
//! the text with `split`. The splitting is our own because a CSV crate cannot go back: after an
//! unclosed quote it has already eaten the lines that follow.

mod detect;
mod foreign;
mod gzip;
mod held;
mod input;
mod layout;
mod records;
mod sample;
mod split;

pub use detect::{Opened, open};
pub(crate) use detect::{format_of, start_of};
pub use held::HeldRecords;
pub use input::Input;
pub use layout::Layout;
pub(crate) use layout::{nearest, normalized};
pub(crate) use records::Flaw;
#[cfg(any(test, fuzzing))]
pub use records::check_reads_agree;
pub use records::{Record, Records, Whole};
pub(crate) use sample::{DELIMITERS, NULL_WORDS, SampleRow, is_data, labels_over, sample_rows};
pub(crate) use split::{Dialect, Field, malformed, split_one};
