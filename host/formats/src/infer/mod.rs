//! Settings for a file, from a look at it. Guesses belong here, where a person can edit them.

mod sample;
mod types;

use std::fmt::Write;
use std::io;

use self::sample::Sample;
use crate::error::Result;
use crate::read::Input;
use crate::settings::{Format, Settings};

/// What a file looks like.
pub struct Inferred {
    /// The keys of the [`Settings`] that read it, as commented TOML.
    pub keys: String,
    /// How many records were looked at.
    pub records: u64,
}

/// Looks at the file called `name`, which `text` opens as often as it is asked to.
pub fn infer(
    name: &str,
    text: impl Fn(&Settings) -> io::Result<Input>,
    warn: impl Fn(&str),
) -> Result<Inferred> {
    let sample = Sample::read(name, text)?;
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
    let mut keys = String::new();
    let _a_string_takes_any_write = write_keys(&mut keys, &sample);
    Ok(Inferred { keys, records: sample.records })
}

fn write_keys(toml: &mut String, sample: &Sample) -> std::fmt::Result {
    if sample.format == Format::Jsonl {
        writeln!(toml, "format = \"jsonl\"")?;
    } else {
        let delimiter = toml_string(&char::from(sample.delimiter).to_string());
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
    let list = |words: &[&str]| {
        words.iter().map(|word| format!(", {}", toml_string(word))).collect::<String>()
    };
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
        write!(toml, "  {{ name = {}", toml_string(&name))?;
        if sample.has_header && name != column.name {
            write!(toml, ", from = {}", toml_string(&column.name))?;
        }
        write!(toml, ", type = \"{}\"{} }},", guess.column.kind, guess.options())?;
        guess.remark.iter().try_for_each(|remark| write!(toml, "  # {remark}"))?;
        writeln!(toml)?;
    }
    writeln!(toml, "]")
}

/// Text in double quotes. A JSON string is a TOML string, but for DEL.
pub fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// "Amount (EUR)" as `amount_eur`.
fn identifier(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace('%', " pct");
    let words: Vec<&str> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("_"))
}
