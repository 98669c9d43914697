//! `remand init`: a working config, from a look at a file.

mod sample;
mod types;

use std::fmt::Write;
use std::path::Path;

use self::sample::Sample;
use crate::error::Result;
use crate::settings::Format;

/// The text of a commented `remand.toml` that loads `file` as `table`.
pub fn infer_config(table: &str, file: &Path, warn: impl Fn(&str)) -> Result<String> {
    let sample = Sample::read(file)?;
    if let Sample { records, misfits, .. } = sample
        && 2 * misfits > records
    {
        warn(&format!(
            "{misfits} of {records} records have another number of fields than the first line, \
             and will fail; if that line is wrong, set header = false and skip_rows, and list the \
             columns in order"
        ));
    }
    if sample.is_one_column_of_decimals {
        warn(
            "its commas are taken for decimal commas; if they part two columns under a title, set \
             header = false and skip_rows = 1, and list both",
        );
    }
    if let Some(name) = &sample.repeated_name {
        warn(&format!(
            "columns that share a name, as `{name}`, are left out; rename them in the file"
        ));
    }
    let mut toml = String::new();
    let _a_string_takes_any_write = write_config(&mut toml, table, file, &sample);
    Ok(toml)
}

fn write_config(toml: &mut String, table: &str, file: &Path, sample: &Sample) -> std::fmt::Result {
    let is_bare = table.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let key = if is_bare { table.to_owned() } else { string(table) };
    writeln!(
        toml,
        "[store]\npath = \"errors\"  # the error table; paths are relative to this file\n"
    )?;
    writeln!(toml, "[tables.{key}]")?;
    writeln!(
        toml,
        "policy = \"builtin:standard\"  # record bad data, retry outages, stop for anything else"
    )?;
    writeln!(
        toml,
        "# budget = {{ max_ratio = 0.05 }}  # stop when more than 5% of the records fail\n"
    )?;

    writeln!(
        toml,
        "# Inferred from {} records. A value that does not fit its type becomes an error row.",
        sample.records
    )?;
    writeln!(toml, "[load.{key}]")?;
    if sample.format == Format::Jsonl {
        writeln!(toml, "format = \"jsonl\"")?;
    } else {
        let delimiter = string(&char::from(sample.delimiter).to_string());
        writeln!(toml, "format = \"csv\"\nheader = {}", sample.has_header)?;
        writeln!(toml, "# delimiter = {delimiter}  # detected in each file unless it is set")?;
    }
    if sample.title_lines > 0 && !sample.has_header {
        writeln!(toml, "skip_rows = {}", sample.title_lines)?;
    }
    if sample.is_not_utf8 {
        writeln!(toml, "encoding = \"windows-1252\"  # a guess: the file is not UTF-8")?;
    }

    let guesses: Vec<_> = sample
        .columns
        .iter()
        .map(|column| types::guess(&column.values, sample.format, sample.delimiter))
        .collect();
    let mut nulls: Vec<&str> =
        guesses.iter().flat_map(|guess| guess.null_words.iter().copied()).collect();
    nulls.sort_unstable();
    nulls.dedup();
    // Only these can mean nothing else. `NA` is also Namibia, and the list holds for every column.
    let (certain, likely): (Vec<&str>, Vec<&str>) =
        nulls.iter().partition(|word| ["\\N", "NULL"].contains(word));
    let list =
        |words: &[&str]| words.iter().map(|word| format!(", {}", string(word))).collect::<String>();
    write!(toml, "null = [\"\"{}]", list(&certain))?;
    if !likely.is_empty() {
        write!(toml, "  # if these mean \"no value\", add them: {}", &list(&likely)[2..])?;
    }

    writeln!(toml, "\ncolumns = [")?;
    let mut taken = std::collections::HashSet::new();
    for (index, (column, guess)) in sample.columns.iter().zip(&guesses).enumerate() {
        let mut name = identifier(&column.name).unwrap_or_else(|| format!("column_{}", index + 1));
        while !taken.insert(name.clone()) {
            name += &format!("_{}", index + 1);
        }
        write!(toml, "  {{ name = {}", string(&name))?;
        if sample.has_header && name != column.name {
            write!(toml, ", from = {}", string(&column.name))?;
        }
        write!(toml, ", type = \"{}\"{} }},", guess.column.kind, guess.options())?;
        guess.remark.iter().try_for_each(|remark| write!(toml, "  # {remark}"))?;
        writeln!(toml)?;
    }
    let mut sink = format!("{}.jsonl", table.replace('/', "_"));
    if file.file_name().is_some_and(|name| name == sink.as_str()) {
        sink = format!("loaded/{sink}");
    }
    writeln!(toml, "]\nsink = {{ type = \"jsonl\", path = {} }}", string(&sink))?;
    writeln!(
        toml,
        "# sink = {{ type = \"postgres\", url_env = \"DATABASE_URL\", table = {} }}",
        string(table)
    )
}

/// A JSON string is a TOML string, but for DEL.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// "Amount (EUR)" as `amount_eur`.
fn identifier(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace('%', " pct");
    let words: Vec<&str> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("_"))
}
