//! Sizes and durations as people write them.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

/// A number of bytes. In config, an integer or a string such as `"64KiB"` or `"1.5 GB"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(u64);

impl Size {
    /// The number of bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl From<u64> for Size {
    fn from(bytes: u64) -> Size {
        Size(bytes)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&bytesize::ByteSize(self.0).to_string().replace(".0 ", " "))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        deserializer.deserialize_any(SizeVisitor)
    }
}

#[cfg(feature = "unstable-schema")]
impl schemars::JsonSchema for Size {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "integer"], "minimum": 0 })
    }
}

struct SizeVisitor;

impl Visitor<'_> for SizeVisitor {
    type Value = Size;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a size such as \"64KiB\", \"1.5 GB\" or 4096")
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Size, E> {
        Ok(Size(bytes))
    }

    fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
        let negative = |_| E::invalid_value(de::Unexpected::Signed(bytes), &self);
        bytes.try_into().map(Size).map_err(negative)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
        let plain = text.trim().to_lowercase().replace('_', "");
        let plain = plain.replace("bytes", "b").replace("byte", "b");
        let size: Result<bytesize::ByteSize, _> = plain.parse();
        size.map(|size| Size(size.0))
            .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    from.deserialize_any(DurationVisitor)
}

struct DurationVisitor;

impl Visitor<'_> for DurationVisitor {
    type Value = Option<Duration>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration with its unit, such as \"250ms\", \"30s\", \"5m\" or \"7 days\"")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Option<Duration>, E> {
        Ok(None)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Option<Duration>, E> {
        let wrong = || E::invalid_value(de::Unexpected::Str(text), &self);
        // "5M" is minutes to some and months to others.
        if text.trim_end().ends_with('M') {
            return Err(wrong());
        }
        humantime::parse_duration(text.trim().to_lowercase().as_str())
            .map(Some)
            .map_err(|_| wrong())
    }
}
