//! `remand init`: a table's sections of the config, from its samples and its sink.

mod fit;
mod request;
mod samples;

use remand::Config;
use remand_formats::{Inferred, Proposed, toml_list, toml_string};
use remand_terminal::counted;

pub use self::request::{Broker, NewTable, PostgresTable, Stream};
use crate::connector::postgres;
use crate::error::{Error, Result};
use crate::url::UrlVariable;

/// A table's part of a config, as commented TOML.
#[derive(Debug)]
pub struct Proposal {
    /// Its `[tables]` section.
    pub policy: String,
    /// Its `[load]` section.
    pub load: String,
    /// Each guess, with the key that overrides it.
    pub notes: Vec<String>,
}

/// Reads the table's samples, and the definition of its sink if that exists.
pub fn propose(table: &NewTable) -> Result<Proposal> {
    let has_sample = !table.files.is_empty() || table.stream.is_some();
    let mut inferred = if has_sample { samples::infer(table)? } else { Inferred::default() };
    let mut key = table.postgres.as_ref().map(|it| it.key.clone()).unwrap_or_default();
    if let Some(PostgresTable { name, url_env, exists: true, .. }) = &table.postgres {
        let variable =
            UrlVariable::try_from(url_env.clone()).map_err(|it| Error::Mismatch(it.into()))?;
        let url = variable.read(&Config::default(), "sink")?;
        let primary_key = fit::to_table(&mut inferred, postgres::describe(url_env, &url, name)?)?;
        if key.is_empty() && !primary_key.is_empty() {
            inferred.notes.push(format!(
                "rows are upserted on the primary key {} (key)",
                toml_list(&primary_key)
            ));
            key = primary_key;
        }
    }
    if let Some(unknown) =
        key.iter().find(|name| inferred.columns.iter().all(|it| it.name() != *name))
    {
        let names = Vec::from_iter(inferred.columns.iter().map(Proposed::name)).join(", ");
        return Err(Error::Mismatch(format!(
            "--key: there is no column `{unknown}`; there are {names}"
        )));
    }

    let is_bare =
        table.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let section = if is_bare { table.name.clone() } else { toml_string(&table.name) };
    let policy = format!(
        r#"[tables.{section}]
policy = "builtin:standard"  # record bad data, retry outages, stop for anything else
# budget = {{ max_ratio = 0.05 }}  # stop when more than 5% of the records fail
# retry = {{ park = true }}  # a record waits for its retry in the error table, and the rest go on
"#
    );
    let mut lines = vec![format!("[load.{section}]")];
    if has_sample {
        let records = counted(inferred.records, "record");
        lines.insert(0, format!("# Inferred from {records}. A value that does not fit its type becomes an error row."));
    }
    lines.append(&mut inferred.keys);
    lines.push("columns = [".into());
    lines.extend(inferred.columns.iter().map(|column| {
        let remark = column.remark.as_ref().map(|remark| format!("  # {remark}"));
        format!("  {},{}", column.keys(), remark.unwrap_or_default())
    }));
    lines.push("]".into());
    lines.extend(sink(table, &key));
    lines.extend(source(table, &key, inferred.has_open_end));
    Ok(Proposal { policy, load: lines.join("\n") + "\n", notes: inferred.notes })
}

fn sink(table: &NewTable, key: &[String]) -> Vec<String> {
    let in_postgres = |url_env: &str, name: &str| {
        let key =
            if key.is_empty() { String::new() } else { format!(", key = {}", toml_list(key)) };
        let (url_env, name) = (toml_string(url_env), toml_string(name));
        format!("sink = {{ type = \"postgres\", url_env = {url_env}, table = {name}{key} }}")
    };
    if let Some(PostgresTable { name, url_env, .. }) = &table.postgres {
        return vec![in_postgres(url_env, name)];
    }
    let mut file = format!("{}.jsonl", table.name.replace('/', "_"));
    if table.files.iter().any(|path| path.file_name().is_some_and(|name| name == file.as_str())) {
        file = format!("loaded/{file}");
    }
    let in_file = format!("sink = {{ type = \"jsonl\", path = {} }}", toml_string(&file));
    vec![in_file, format!("# {}", in_postgres("DATABASE_URL", &table.name))]
}

/// A stream, or else the rules for a feed of files.
fn source(table: &NewTable, key: &[String], has_open_end: bool) -> Vec<String> {
    if let Some(stream) = &table.stream {
        let keys = samples::source_keys(stream)
            .map(|(key, value)| format!("{key} = {}", toml_string(value)));
        return vec![format!("source = {{ {} }}", keys.join(", "))];
    }
    let lines = [
        (true, "on_bad_file = \"continue\"  # the other files of a command are still loaded"),
        // An upsert's feed may well go back to an earlier state.
        (key.is_empty(), "repeated_content = \"skip\"  # for the same bytes under a new name"),
        (true, "# repeated_name = \"new\"  # if each day's file has the same name"),
        (true, "# min_records = 1  # refuse an empty file"),
        (true, "# all_or_nothing = true  # a file that fails leaves nothing in the sink"),
        (
            has_open_end,
            "# final_line_break = false  # set it with all_or_nothing, as the sample has none",
        ),
    ];
    lines.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line.to_owned()).collect()
}
