//! `remand init`: a working config, from a look at a file.

use std::path::Path;

use remand_formats::{Inferred, infer, toml_string};

use crate::connector::file::InputFile;
use crate::error::{Error, Result};

/// The text of a commented `remand.toml` that loads `path` as `table`.
pub fn infer_config(table: &str, path: &Path, warn: impl Fn(&str)) -> Result<String> {
    let file = InputFile::unplaced(path)?;
    if file.size.is_none() {
        let problem = "this is no regular file; save a sample of it to one";
        return Err(Error::Mismatch(format!("{}: {problem}", file.name)));
    }
    let Inferred { keys, records } = infer(&file.name, |settings| file.text(settings), warn)
        .map_err(|cause| Error::of_input(&file.name, cause))?;

    let mut sink = format!("{}.jsonl", table.replace('/', "_"));
    if path.file_name().is_some_and(|name| name == sink.as_str()) {
        sink = format!("loaded/{sink}");
    }
    let (sink, name) = (toml_string(&sink), toml_string(table));
    let is_bare = table.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let key = if is_bare { table } else { &name };
    Ok(format!(
        r#"[store]
path = "errors"  # the error table; paths are relative to this file

[tables.{key}]
policy = "builtin:standard"  # record bad data, retry outages, stop for anything else
# budget = {{ max_ratio = 0.05 }}  # stop when more than 5% of the records fail
# retry = {{ park = true }}  # a record waits for its retry in the error table, and the rest go on

# Inferred from {records} records. A value that does not fit its type becomes an error row.
[load.{key}]
{keys}sink = {{ type = "jsonl", path = {sink} }}
# sink = {{ type = "postgres", url_env = "DATABASE_URL", table = {name} }}
"#
    ))
}
