//! Reading a config file, and saying where in it something is wrong.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::Config;
use crate::error::{Error, Result};

const MAX_FILE: u64 = 16 << 20;

/// The file that a config came from.
#[derive(Clone)]
pub(super) struct ConfigFile {
    /// As the user named it.
    name: String,
    /// Absolute, so that a later change of directory does no harm.
    path: PathBuf,
    text: Arc<str>,
}

impl std::fmt::Debug for ConfigFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl Config {
    /// Reads a TOML file, in UTF-8 or UTF-16 and with any line endings. Its policies are checked
    /// when an [`Engine`](crate::Engine) opens.
    pub fn load(path: impl AsRef<Path>) -> Result<Config> {
        let name = path.as_ref().display().to_string();
        let file = ConfigFile::read(name.clone(), path.as_ref()).map_err(|cause| {
            Error::Config { place: name, problem: format!("cannot be read: {cause}") }
        })?;
        let config = file.parse()?;
        Ok(Config { file: Some(file), ..config })
    }

    /// Reads the same file as `T`, for an executor that keeps its own settings under `[load]` or
    /// `[store.forward]`. Errors name the line and key.
    pub fn executor_settings<T: DeserializeOwned>(&self) -> Result<T> {
        match &self.file {
            Some(file) => file.parse(),
            None => Err(self.error("load", "this config did not come from a file")),
        }
    }

    /// A path from this config, made relative to its file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file().and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }

    /// An [`Error::Config`] about `key` of this config.
    pub fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        let place = match &self.file {
            Some(file) => format!("{}: {key}", file.name),
            None => key.to_owned(),
        };
        Error::Config { place, problem: problem.into() }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }
}

impl ConfigFile {
    fn read(name: String, path: &Path) -> io::Result<ConfigFile> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE {
            return Err(io::Error::other(
                "it is larger than 16 MiB; use patterns for tables that are alike",
            ));
        }
        let text =
            decode(&bytes).ok_or_else(|| io::Error::other("it is not UTF-8; save it as UTF-8"))?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n").into();
        Ok(ConfigFile { name, path: std::path::absolute(path)?, text })
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let document =
            toml::Deserializer::parse(&self.text).map_err(|error| self.error(&error, "."))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| self.error(error.inner(), &error.path().to_string()))
    }

    /// The line itself is not quoted: it may hold a secret.
    fn error(&self, error: &toml::de::Error, key: &str) -> Error {
        let start = error.span().map_or(0, |span| span.start);
        let before = self.text.get(..start).unwrap_or_default();
        let number = before.matches('\n').count() + 1;
        let mut place = format!("{}:{number}", self.name);
        let mut problem = in_plain_words(error.message().trim_end());
        if key == "." {
            problem += syntax_hint(self.text.split('\n').nth(number - 1).unwrap_or_default());
        } else {
            place += &format!(": {key}");
        }
        Error::Config { place, problem }
    }
}

/// Serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let message = match message.strip_prefix("unknown variant ") {
        Some(rest) => format!("unknown value {rest}"),
        None => message.to_owned(),
    };
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message };
    let expected = match expected {
        "f64" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "i16" | "i32" | "i64" => "a whole number",
        "a sequence" => "a list in brackets",
        "a map" => "a table in braces",
        name if name.starts_with("struct ") || name.starts_with("internally tagged") => {
            "a table in braces"
        }
        other => other,
    };
    format!("{found}, expected {expected}")
}

fn syntax_hint(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes: use straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        "; this line has a no-break or invisible space: type it again"
    } else if line.contains('\\') {
        "; write text with backslashes in single quotes, as in '\\N'"
    } else {
        ""
    }
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
            .map(|it| it.ok())
            .collect()
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}
