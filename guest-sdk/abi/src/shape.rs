//! What a value looks like. Fingerprints are made from this, so the rule never changes.

/// The signs that a shape keeps. Any other is `?`.
const SIGNS: &str = " .,-+/:%$€£()'";
const MAX_LEN: usize = 8;
/// A value with letters has more ways to differ, and is mostly just text.
const MAX_WORDY_LEN: usize = 3;
const MIXED: &str = "mixed";

/// Digits become `9` and letters `a`, and what repeats is said once: `1.234.567,50` is `9.9,9`.
pub fn shape_of(value: &str) -> String {
    let (mut shape, mut len) = ([' '; MAX_LEN + 1], 0);
    for character in value.chars() {
        let sign = match character {
            digit if digit.is_ascii_digit() => '9',
            letter if letter.is_alphabetic() => 'a',
            sign if SIGNS.chars().any(|it| it == sign) => sign,
            _ => '?',
        };
        if len == shape.len() {
            break;
        } else if shape[..len].last() != Some(&sign) {
            (shape[len], len) = (sign, len + 1);
        }
        // A group such as `.9` follows another like it.
        if let [.., _, first, second, third, fourth] = shape[..len]
            && (first, second) == (third, fourth)
        {
            len -= 2;
        }
    }
    let shape = &shape[..len];
    let is_wordy = shape.iter().any(|sign| matches!(sign, 'a' | '?'));
    let max = if is_wordy { MAX_WORDY_LEN } else { MAX_LEN };
    if len > max { MIXED.to_owned() } else { shape.iter().collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_signs_and_loses_its_digits_and_letters() {
        let cases = [
            ("n/a", "a/a"),
            ("1.234,50", "9.9,9"),
            ("12.345.678,9", "9.9,9"),
            ("$12.00", "$9.9"),
            ("-$1,234.50", "-$9,9.9"),
            ("31/12/2025", "9/9"),
            ("not known at all", "a a"),
            ("", ""),
            ("x7-q9!", MIXED),
        ];
        assert_eq!(cases.map(|(value, _)| shape_of(value)), cases.map(|(_, shape)| shape));
    }
}
