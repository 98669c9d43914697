//! Writing a first config, and adding a table to one.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use remand::Config;
use remand_executors::{NewTable, Pipeline, Proposal};

use crate::error::{Error, Result};

const STARTER: &str = include_str!("../templates/remand.toml");
const STORE: &str =
    "[store]\npath = \"errors\"  # the error table; paths are relative to this file\n";

/// What [`add_table`] has done.
#[derive(Debug)]
pub struct Added {
    /// Whether it has made the config.
    pub is_new_config: bool,
    /// Each guess, with the key that overrides it.
    pub notes: Vec<String>,
}

/// Writes a commented config at `path`, which must be new.
pub fn init(path: &Path) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(STARTER.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::ConfigExists(path.to_owned()),
        _ => Error::file(path, cause),
    })
}

/// Adds a table's sections at the end of the config at `path`, which it makes if there is none.
pub fn add_table(path: &Path, table: &NewTable) -> Result<Added> {
    let failed = |cause| Error::file(path, cause);
    let existing = path.try_exists().map_err(failed)?.then(|| Config::load(path)).transpose()?;
    let pipelines = existing.as_ref().map_or(Ok(Vec::new()), Pipeline::all)?;
    if pipelines.iter().any(|it| it.table() == table.name) {
        return Err(Error::Mismatch(format!(
            "{} has the table `{}` already, and is left as it is; choose another name with --table, \
             or remove its [load] section first",
            path.display(),
            table.name
        )));
    }
    let Proposal { policy, load, notes } = remand_executors::propose(table)?;
    // A table that the config has a policy for, by its name, a pattern or the defaults, keeps it.
    let explained = existing.as_ref().map_or(Ok(Vec::new()), |it| it.explain(&table.name))?;
    let is_named = existing.as_ref().is_some_and(|it| it.tables.contains_key(&table.name));
    let has_policy = is_named || explained.first().is_some_and(|policy| !policy.is_default());
    let sections = if has_policy { format!("\n{load}") } else { format!("\n{policy}\n{load}") };

    let old = if existing.is_some() { fs::read(path).map_err(failed)? } else { Vec::new() };
    let added = in_the_style_of(
        &old,
        if existing.is_some() { sections } else { format!("{STORE}{sections}") },
    );
    try_out(&[&old[..], &added].concat()).map_err(|cause| {
        let advice = "name another file with --config, and copy its sections from there";
        Error::Mismatch(format!(
            "the table cannot be added at the end of {} ({cause}); {advice}",
            path.display()
        ))
    })?;
    let file = File::options().append(true).create_new(existing.is_none()).open(path);
    file.and_then(|mut file| file.write_all(&added)).map_err(failed)?;
    Ok(Added { is_new_config: existing.is_none(), notes })
}

/// The statement that creates the PostgreSQL table of a table's sink.
pub fn create_table(path: &Path, table: &str) -> Result<String> {
    Ok(Pipeline::open(&Config::load(path)?, table)?.create_table()?)
}

/// With the line endings and the encoding of the text that it is to follow.
fn in_the_style_of(old: &[u8], text: String) -> Vec<u8> {
    let text = if old.contains(&b'\r') { text.replace('\n', "\r\n") } else { text };
    match old {
        [0xFF, 0xFE, ..] => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xFE, 0xFF, ..] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    }
}

fn try_out(config: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new()?;
    draft.write_all(config)?;
    let config = Config::load(draft.path()).map_err(io::Error::other)?;
    Pipeline::all(&config).map(drop).map_err(io::Error::other)
}
