//! From a Java exception to a class and a code.

use remand::Class;

const CAUSED_BY: &str = "Caused by: ";
/// Parts of the names of exceptions that say nothing against the record.
const PASSING: [&str; 18] = [
    "Timeout",
    "TimedOut",
    "Retriable",
    "Retryable",
    "Transient",
    "Recoverable",
    "Unavailable",
    "Deadlock",
    "CannotAcquireLock",
    "CannotGetJdbcConnection",
    "JDBCConnection",
    "ConnectionClosed",
    "NoRouteToHost",
    "UnknownHost",
    "Socket",
    "Disconnect",
    "TooManyRequests",
    "HttpServerError",
];
/// Parts of those that only sound so.
const LASTING: [&str; 3] = ["NonTransient", "NonRetriable", "NonRetryable"];

#[derive(Debug, PartialEq)]
pub(super) struct Exception<'a> {
    /// With its package.
    pub(super) name: &'a str,
    pub(super) message: &'a str,
}

impl<'a> Exception<'a> {
    /// The start of a trace or of a cause: a name, and perhaps a message of several lines.
    pub(super) fn parse(text: &'a str) -> Option<Exception<'a>> {
        let frames = ["\n\tat ", "\n\t... "].iter().filter_map(|frame| text.find(frame)).min();
        let text = text[..frames.unwrap_or(text.len())].trim_end();
        let (name, message) = text.split_once(':').unwrap_or((text, ""));
        let is_name =
            !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "._$".contains(it));
        is_name.then_some(Exception { name, message: message.trim_start() })
    }

    /// The exceptions of a stack trace, from the outermost to the root. A cause comes after frames,
    /// unlike one that a message only quotes.
    pub(super) fn chain(trace: &'a str) -> Vec<Exception<'a>> {
        let follows_frame = |at: usize| {
            trace[..at]
                .strip_suffix('\n')
                .and_then(|it| it.lines().next_back())
                .is_some_and(|line| line.starts_with('\t'))
        };
        let causes = trace.match_indices(CAUSED_BY).filter(|(at, _)| follows_frame(*at));
        let starts = [0].into_iter().chain(causes.map(|(at, _)| at + CAUSED_BY.len()));
        starts.filter_map(|start| Exception::parse(&trace[start..])).collect()
    }

    pub(super) fn code(&self) -> String {
        format!("java.{}", self.short_name())
    }

    pub(super) fn class(&self) -> Class {
        let has_any = |parts: &[&str]| parts.iter().any(|part| self.short_name().contains(part));
        // Connect has a `ConnectException` of its own, which can mean anything.
        let passes =
            self.name == "java.net.ConnectException" || (has_any(&PASSING) && !has_any(&LASTING));
        if passes { Class::Transient } else { Class::Data }
    }

    fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_the_last_cause_that_is_neither_quoted_nor_suppressed() {
        let trace = "a.Outer: failed\r\n\tat a.B.c(B.java:1)\r\nCaused by: java.net.ConnectException: two\n\
                     Caused by: a.Quoted: lines\n\tat a.B.d(B.java:2)\n\tSuppressed: a.Other\n\
                     \tCaused by: a.OfSuppressed\n\t... 3 more\n";
        let chain = Exception::chain(trace);
        let root = Exception {
            name: "java.net.ConnectException",
            message: "two\nCaused by: a.Quoted: lines",
        };
        assert_eq!(chain, [Exception { name: "a.Outer", message: "failed" }, root]);
        assert_eq!(
            (chain[1].code(), chain[1].class()),
            ("java.ConnectException".into(), Class::Transient)
        );
    }

    #[test]
    fn names_that_only_sound_passing_are_the_record_s() {
        for name in [
            "java.sql.SQLNonTransientException",
            "org.apache.kafka.connect.errors.ConnectException",
        ] {
            assert_eq!(Exception::parse(name).map(|it| it.class()), Some(Class::Data));
        }
    }
}
