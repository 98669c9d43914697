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
mod split;

pub(crate) use detect::{DELIMITERS, Opened, SampleRow, format_of, open, sample_rows, start_of};
pub(crate) use held::HeldRecords;
pub(crate) use input::Input;
pub(crate) use layout::{Layout, normalized};
pub(crate) use records::{Flaw, Record, Records};
pub(crate) use split::{Dialect, Field, split_one};

/// Entry points for the fuzz targets.
#[cfg(fuzzing)]
pub mod fuzz {
    /// Splits `bytes` whole and in small reads, and panics unless both give the same records.
    pub fn records(bytes: &[u8]) {
        super::records::check_reads_agree(bytes);
    }
}
