//! The two forms of a connection string: a URL, and `name=value` pairs.
//!
//! The driver's parser is of no use here, as it refuses each parameter that it does not know.

use std::ffi::OsString;
use std::iter::Peekable;
use std::os::unix::ffi::OsStringExt;
use std::str::Chars;

pub(super) const MALFORMED: &str = "holds no PostgreSQL URL; expected \
    postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";

/// In the order given. A password or a path need not be UTF-8.
type Pairs = Vec<(String, OsString)>;

pub(super) fn parse(text: &str) -> Result<Pairs, &'static str> {
    let url = ["postgres://", "postgresql://"].iter().find_map(|it| text.strip_prefix(it));
    url.map_or_else(|| keywords(text), self::url).ok_or(MALFORMED)
}

fn keywords(text: &str) -> Option<Pairs> {
    let skip_spaces = |text: &mut Peekable<Chars<'_>>| {
        while text.next_if(char::is_ascii_whitespace).is_some() {}
    };
    let (mut text, mut pairs) = (text.chars().peekable(), Pairs::new());
    loop {
        skip_spaces(&mut text);
        if text.peek().is_none() {
            return Some(pairs);
        }
        let is_in_name = |it: &char| *it != '=' && !it.is_ascii_whitespace();
        let name = std::iter::from_fn(|| text.next_if(is_in_name)).collect();
        skip_spaces(&mut text);
        text.next_if_eq(&'=')?;
        skip_spaces(&mut text);
        pairs.push((name, keyword_value(&mut text)?.into()));
    }
}

fn keyword_value(text: &mut Peekable<Chars<'_>>) -> Option<String> {
    let (is_quoted, mut value) = (text.next_if_eq(&'\'').is_some(), String::new());
    loop {
        match text.next() {
            None => return (!is_quoted).then_some(value),
            Some('\'') if is_quoted => return Some(value),
            Some(space) if space.is_ascii_whitespace() && !is_quoted => return Some(value),
            Some('\\') => value.extend(text.next()),
            Some(other) => value.push(other),
        }
    }
}

fn url(text: &str) -> Option<Pairs> {
    let (credentials, rest) = split_credentials(text);
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        authority.split(',').map(host_and_port).collect::<Option<_>>()?;

    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ];
    let given = parts.into_iter().filter(|(_, value)| !value.is_empty());
    let mut pairs: Pairs = given.map(|(name, value)| (name.to_owned(), decoded(value))).collect();
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        let (name, value) = match parameter.split_once('=')? {
            // As JDBC spells it.
            ("ssl", "true") => ("sslmode", "require"),
            other => other,
        };
        pairs.push((decoded(name).into_string().ok()?, decoded(value)));
    }
    Some(pairs)
}

/// An `@` may also stand in the database's name or in the query, and a `/` in the password.
fn split_credentials(text: &str) -> (&str, &str) {
    let are_credentials = |head: &str| {
        head.split_once('/').is_none_or(|(before, after)| {
            before.contains(':') && !after.split_once('?').is_some_and(|it| it.1.contains('='))
        })
    };
    text.split_once('@').filter(|(head, _)| are_credentials(head)).unwrap_or(("", text))
}

fn host_and_port(text: &str) -> Option<(&str, &str)> {
    // This is the rest of a password, and messages name the host.
    if text.contains('@') {
        return None;
    }
    let Some(bracketed) = text.strip_prefix('[') else {
        return Some(text.split_once(':').unwrap_or((text, "")));
    };
    match bracketed.split_once(']')? {
        (address, "") => Some((address, "")),
        (address, rest) => Some((address, rest.strip_prefix(':')?)),
    }
}

fn decoded(text: &str) -> OsString {
    OsString::from_vec(percent_encoding::percent_decode_str(text).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Option<String> {
        let pair = |(name, value): &(String, OsString)| format!("{name}={}", value.display());
        parse(text).ok().map(|pairs| pairs.iter().map(pair).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn both_forms_are_read() {
        for (text, right) in [
            ("sslmode = require\thost=a", "sslmode=require|host=a"),
            (r"password='a \' sslmode=x' user=b\ c", "password=a ' sslmode=x|user=b c"),
            ("password='' user=", "password=|user="),
            ("postgres://", ""),
            (
                "postgresql://u:p%40@h:1/d?a=b%26&c=",
                "user=u|password=p@|host=h|port=1|dbname=d|a=b&|c=",
            ),
            ("postgres://[::1]:1,b/d", "host=::1,b|port=1,|dbname=d"),
            ("postgres://%2Frun?ssl=true", "host=/run|sslmode=require"),
            ("postgres://u:a/b?c@h", "user=u|password=a/b?c|host=h"),
            ("postgres://h:1/d?user=a@b", "host=h|port=1|dbname=d|user=a@b"),
            ("postgres://h/a@b", "host=h|dbname=a@b"),
        ] {
            assert_eq!(shown(text).as_deref(), Some(right), "{text}");
        }
        for text in ["host", "a='b", "postgres://h?a", "postgres://[::1", "postgres://u:p@ss@h"] {
            assert_eq!(shown(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in r"(postgres://)?[a=' \\@:/?&,%\[\]é0]{0,24}") {
            let _ = parse(&text);
        }
    }
}
