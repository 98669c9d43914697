//! Cutting and showing text that came from outside.

use std::borrow::Cow;

/// The first `max` bytes at most, never ending inside a UTF-8 character. Bytes that are not UTF-8
/// are cut exactly.
pub(crate) fn cut_bytes(bytes: &[u8], max: usize) -> &[u8] {
    if bytes.len() <= max {
        return bytes;
    }
    let straddles = |start: &usize| {
        let window = &bytes[*start..bytes.len().min(start + 4)];
        let first = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        first.is_some_and(|first| start + first.len_utf8() > max)
    };
    &bytes[..(max.saturating_sub(3)..max).find(straddles).unwrap_or(max)]
}

/// `bytes` without a last character that is incomplete, for text that someone else has cut.
pub(crate) fn whole_characters(bytes: &[u8]) -> &[u8] {
    let incomplete = |start: &usize| {
        let error = str::from_utf8(&bytes[*start..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    &bytes[..(bytes.len().saturating_sub(3)..bytes.len()).find(incomplete).unwrap_or(bytes.len())]
}

#[inline]
pub(crate) fn cut_str(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

#[inline(always)]
pub(crate) fn cut_cow(text: Cow<'_, str>, max: usize) -> Cow<'_, str> {
    if text.len() <= max { text } else { cut_str(&text, max).to_owned().into() }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    let pairs: Vec<_> = bytes.iter().map(|byte| [digit(byte >> 4), digit(byte & 0xf)]).collect();
    String::from_utf8(pairs.into_flattened()).unwrap_or_default()
}

pub(crate) fn unhex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A time in UTC, to the millisecond, for `#[serde(with)]`.
pub(crate) mod rfc3339 {
    use std::fmt::Display;
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn display(time: SystemTime) -> impl Display {
        // The format ends with the year 9999, and an id's time does not.
        let last = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
        humantime::format_rfc3339_millis(time.clamp(UNIX_EPOCH, last))
    }

    pub(crate) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&display(*time))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_is_cut_at_the_last_character_that_fits(text in "\\PC{0,12}", max in 0..50usize) {
            let right = cut_str(&text, max).as_bytes();
            prop_assert_eq!(cut_bytes(text.as_bytes(), max), right);
            prop_assert_eq!(whole_characters(&text.as_bytes()[..max.min(text.len())]), right);
        }

        #[test]
        fn any_bytes_are_cut_to_a_prefix_near_the_limit(bytes: Vec<u8>, max in 0..50usize) {
            let cut = cut_bytes(&bytes, max);
            prop_assert!(bytes.starts_with(cut) && cut.len() <= max);
            prop_assert!(cut.len() + 3 >= max.min(bytes.len()));
        }
    }

    #[test]
    fn bytes_that_are_no_text_are_cut_exactly() {
        assert_eq!(cut_bytes(b"\x80\x80\x80\x80\x80", 3).len(), 3);
    }
}
