//! Writing a new policy's crate.
//!
//! The SDK is not on crates.io, where its bare name would find someone else's crate. So this crate
//! carries the SDK's sources, and copies them into each new policy.

use std::fs;
use std::path::Path;

use crate::error::{Error, Result};

macro_rules! sdk_sources {
    ($($crate_name:literal: $($file:literal)+;)+) => {
        [$($((
            concat!("sdk/", $crate_name, "/src/", $file, ".rs"),
            include_str!(concat!("../../sdk/", $crate_name, "/", $file, ".rs")),
        ),)+)+]
    };
}

const SDK_SOURCES: [(&str, &str); 12] = sdk_sources! {
    "abi": "answer" "backoff" "decision" "failure" "input" "lib" "pattern" "shape" "words";
    "policy": "export" "host" "lib";
};

const TEMPLATES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../../templates/policy.toml")),
    ("src/lib.rs", include_str!("../../templates/policy.rs")),
    ("cases.jsonl", include_str!("../../templates/cases.jsonl")),
    ("sdk/abi/Cargo.toml", include_str!("../../templates/sdk-abi.toml")),
    ("sdk/policy/Cargo.toml", include_str!("../../templates/sdk-policy.toml")),
    (".gitignore", "/target\n"),
];

/// Writes a small crate with a policy and its tests into `dir`, which must be new or empty. Returns
/// the crate's name.
pub fn new_policy(dir: &Path) -> Result<String> {
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::NotEmpty(dir.to_owned()));
    }
    let name = crate_name(&dir.file_name().unwrap_or_default().to_string_lossy());
    let filled = TEMPLATES.map(|(file, text)| {
        (file, text.replace("{name}", &name).replace("{version}", env!("CARGO_PKG_VERSION")))
    });
    for (file, text) in filled.iter().map(|(file, text)| (*file, text.as_str())).chain(SDK_SOURCES)
    {
        let path = dir.join(file);
        let written =
            fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, text));
        written.map_err(|cause| Error::file(&path, cause))?;
    }
    Ok(name)
}

/// A name that cargo takes, and that none of the crate's dependencies has.
fn crate_name(dir: &str) -> String {
    let name = dir.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
    let is_taken = ["remand", "serde", "std", "core", "alloc", "test"]
        .iter()
        .any(|taken| name.starts_with(taken));
    if name.starts_with(|it: char| it.is_ascii_alphabetic()) && !is_taken {
        name
    } else {
        format!("policy-{name}")
    }
}
