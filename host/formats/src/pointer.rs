//! JSON Pointers, as RFC 6901 has them.

/// The keys of a JSON Pointer, if it is one and names something within a record.
pub(crate) fn steps(pointer: &str) -> Option<Vec<String>> {
    let is_sound = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    let steps = pointer.strip_prefix('/').filter(|_| is_sound)?.split('/');
    Some(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

/// A pointer that goes one key further.
pub(crate) fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
