//! Writing a first config.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const STARTER: &str = include_str!("../templates/remand.toml");

/// A file to infer a table's dialect and column types from.
#[derive(Debug)]
pub struct Sample {
    /// The table's name.
    pub table: String,
    /// CSV or JSON Lines.
    pub file: PathBuf,
}

impl Sample {
    /// Without a `table`, it is named after the file.
    pub fn new(file: PathBuf, table: Option<String>) -> Sample {
        let of_file = || file.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        Sample { table: table.unwrap_or_else(of_file), file }
    }
}

/// Writes a commented config at `path`, which must be new. `warn` is told of each doubtful guess.
pub fn init(path: &Path, sample: Option<&Sample>, warn: impl Fn(&str)) -> Result<()> {
    let text = match sample {
        Some(Sample { table, file }) => remand_executors::infer_config(table, file, warn)?,
        None => STARTER.to_owned(),
    };
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::ConfigExists(path.to_owned()),
        _ => Error::file(path, cause),
    })
}
