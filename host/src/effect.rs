//! A decision in words.

use remand_abi::Decision;

use crate::sandbox::Fault;

const MAX_FIELDS_CHARS: usize = 60;

/// It holds nothing of the record.
pub(crate) fn effect(decided: &Result<Decision, Fault>) -> String {
    let decision = match decided {
        Ok(decision) => decision,
        Err(fault) => return format!("fault ({})", fault.kind().as_str()),
    };
    let fields: Vec<&str> = decision.edits().iter().map(|edit| edit.field()).collect();
    let first_delay =
        decision.backoff().map(|backoff| backoff.delay(1)).filter(|delay| !delay.is_zero());
    let details = [
        first_delay.map(|delay| format!("after {}", humantime::format_duration(delay))),
        (!fields.is_empty()).then(|| format!("editing {}", shortened(&fields.join(", ")))),
        decision.keep_bytes().map(|bytes| format!("keeping {bytes} bytes")),
        decision.severity().map(|severity| format!("severity {severity}")),
        (decision.redacted_payload().is_some() || decision.redacted_message().is_some())
            .then(|| "redacted".into()),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    if details.is_empty() {
        decision.kind().to_string()
    } else {
        format!("{} ({})", decision.kind(), details.join(", "))
    }
}

fn shortened(text: &str) -> String {
    let end = text.char_indices().nth(MAX_FIELDS_CHARS);
    end.map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
