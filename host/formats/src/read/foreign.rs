//! Files that are not what the config says. Each gets one clear message, not a row for each line.

use serde::de::IgnoredAny;

use super::input::Input;
use super::sample::{DELIMITERS, SAMPLE_ROWS};
use crate::error::{Error, Result};
use crate::settings::Format;

pub(super) fn refuse_foreign(input: &Input) -> Result<()> {
    let refuse = |foreign| Error::Mismatch(format!("this is not CSV or JSON Lines, but {foreign}"));
    input.foreign.map(refuse).map_or(Ok(()), Err)
}

pub(super) fn refuse_other_text(sample: &[u8], at_end: bool, format: Format) -> Result<()> {
    let text = sample.trim_ascii();
    let parse = |json| serde_json::from_slice::<IgnoredAny>(json).map_err(|error| error.is_eof());
    let mut lines = text
        .split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !line.is_empty())
        .take(SAMPLE_ROWS);
    let is_object =
        |line: &[u8]| line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok();
    let first = lines.clone().next().unwrap_or_default();
    let is_one_value = parse(text).map_or_else(|ran_out| ran_out && !at_end, |_| true);
    let starts_with =
        |start: &[u8]| text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));

    let is_array = text.starts_with(b"[") && text[1..].trim_ascii_start().starts_with(b"{");
    let problem = if is_array && is_one_value {
        "this is one JSON array; make a line of each record, as `jq -c '.[]'` does"
    } else if first.trim_ascii() == b"{" && !lines.clone().any(is_object) {
        "this JSON is spread over lines; make a line of each record, as `jq -c .` does"
    } else if starts_with(b"<?xml") || starts_with(b"<!doctype html") || starts_with(b"<html") {
        "this is XML or HTML; if it was downloaded, it may be an error page"
    } else if format == Format::Csv && !text.is_empty() && lines.clone().take(5).all(is_object) {
        "this is JSON Lines; set format = \"jsonl\""
    } else if format == Format::Jsonl
        && lines.clone().nth(1).is_some()
        && first.iter().any(|byte| DELIMITERS.contains(byte))
        && !lines.any(|line| matches!(line.trim_ascii_start().first(), Some(b'{' | b'[')))
    {
        "no line of this is a JSON object; if it is CSV, set format = \"csv\""
    } else {
        return Ok(());
    };
    Err(Error::Mismatch(problem.into()))
}
