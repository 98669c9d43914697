//! The keys of a `[load]` section that say what to make of a whole file.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Feed {
    /// Whether a file is one transaction of the sink.
    pub(crate) all_or_nothing: bool,
    /// Whether such a file is cut short if it does not end with one. By default, a CSV is.
    pub(crate) final_line_break: Option<bool>,
    /// A file with fewer records is refused.
    pub(crate) min_records: u64,
    pub(crate) on_bad_file: OnBadFile,
    pub(crate) repeated_content: RepeatedContent,
    pub(crate) repeated_name: RepeatedName,
}

impl Feed {
    /// Why a file of so many records is refused, if it is.
    pub(crate) fn too_few(&self, records: u64) -> Option<String> {
        let least = self.min_records;
        (records < least).then(|| {
            format!("min_records is {least}, and it has {records}; ask for the whole file, or lower that")
        })
    }
}

/// What becomes of the later files of a command.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnBadFile {
    #[default]
    Stop,
    Continue,
}

/// For a file with the bytes of one that was loaded under another name.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RepeatedContent {
    #[default]
    Load,
    Skip,
    Refuse,
}

/// For a file with other bytes than the one that was loaded under its name.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RepeatedName {
    /// It may have grown, or have been mended.
    #[default]
    Compare,
    New,
}
