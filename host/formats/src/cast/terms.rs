//! What every cast takes, and how it refuses.

/// A raw value that is not null.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Raw<'a> {
    /// A CSV field, or the contents of a JSON string.
    Text(&'a str),
    /// Text that no null word can make null. It is cast as [`Text`](Self::Text).
    Literal(&'a str),
    /// Any other JSON value, as it was written.
    Json(&'a str),
}

impl<'a> Raw<'a> {
    pub(crate) fn as_str(self) -> &'a str {
        let (Raw::Text(text) | Raw::Literal(text) | Raw::Json(text)) = self;
        text
    }
}

/// Values that whoever takes the rows cannot keep, each with the words to refuse it with.
#[derive(Debug, Clone, Copy, Default)]
pub struct Unkept {
    /// A NUL character in text.
    pub nul: Option<&'static str>,
    /// A time that is finer than microseconds.
    pub nanoseconds: Option<&'static str>,
}

/// What the input and the rows' taker add to a column's own rules.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Surroundings {
    /// The file is separated by semicolons, as it is where `1.500` is fifteen hundred.
    pub(crate) points_may_group: bool,
    pub(crate) unkept: Unkept,
}

/// Why a value is refused. The text goes on from "`value` is not a valid `type`".
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    Invalid(&'static str),
    Range(&'static str),
    /// The value may be sound, and this machine's time zones at fault.
    Zone(Box<str>),
}

pub(crate) const PLAINLY_INVALID: Refusal = Refusal::Invalid("");
