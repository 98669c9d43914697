//! libpq's service file and password file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The parameters of `[service]`, from the first of the files that has it.
pub(super) fn service(service: &str, files: &[PathBuf]) -> Result<Vec<(String, String)>, String> {
    let heading = format!("[{service}]");
    for path in files {
        let text = fs::read_to_string(path).map_err(|cause| {
            format!("names a service, but {} cannot be read: {cause}", path.display())
        })?;
        let lines = text.lines().map(str::trim).zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        if !lines.any(|(line, _)| line.starts_with(&heading)) {
            continue;
        }
        let pair = |(line, number): (&str, u64)| match line.split_once('=') {
            Some((name, value)) if name != "service" => Ok((name.to_owned(), value.to_owned())),
            _ => Err(format!(
                "names a service, but line {number} of {} is not `parameter=value`",
                path.display()
            )),
        };
        return lines.take_while(|(line, _)| !line.starts_with('[')).map(pair).collect();
    }
    Err(format!(
        "names the service {service:?}, which is not defined; add it to ~/.pg_service.conf, or set \
         PGSERVICEFILE"
    ))
}

/// The password of the first line that matches a host, a port, a database and a user.
pub(crate) fn stored_password(path: &Path, wanted: [&str; 4]) -> Option<Vec<u8>> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    if file.permissions().mode() & 0o077 != 0 {
        tracing::warn!(?path, "the password file is ignored, as others can read it; chmod it 600");
        return None;
    }
    let text = fs::read(path).ok()?;
    text.split(|it| *it == b'\n').find_map(|line| password_in(line, wanted))
}

fn password_in(line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    for wanted in wanted {
        rest = rest.strip_prefix(b"*:").or_else(|| {
            let (field, after) = split_field(rest);
            after.filter(|_| field == wanted.as_bytes())
        })?;
    }
    Some(split_field(rest).0)
}

/// A field without its escapes, and what follows its colon.
fn split_field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let (mut bytes, mut field) = (line.iter(), Vec::new());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(*bytes.next().unwrap_or(byte)),
            _ => field.push(*byte),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_wildcards_and_escapes() {
        let found = |line: &str| password_in(line.as_bytes(), ["::1", "5432", "db", "me"]);
        assert_eq!(found(r"\:\:1:*:db:me:a\:b\\c:more").unwrap(), br"a:b\c");
        assert_eq!(found("*:*:*:*:secret\r").unwrap(), b"secret");
        for line in ["*:*:*:you:secret", r"\*:*:*:*:secret", "#*:*:*:*:secret", "*:*:*:me", ""] {
            assert_eq!(found(line), None, "{line}");
        }
    }
}
