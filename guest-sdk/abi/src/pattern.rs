//! The one pattern language of table names, codes and rules.

/// Whether `text` matches `pattern`, in which `*` stands for any run of characters and everything
/// else for itself.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle
            .split('*')
            .filter(|part| !part.is_empty())
            .try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::matches_pattern;

    #[test]
    fn a_star_stands_for_any_run() {
        for (pattern, text) in [("a", "a"), ("*", ""), ("cast.*", "cast.null"), ("a*b*c", "a-b-bc")]
        {
            assert!(matches_pattern(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("ab*ba", "aba"), ("*b*a*", "ab"), ("c.*", "cast")] {
            assert!(!matches_pattern(pattern, text), "{pattern} {text}");
        }
    }
}
