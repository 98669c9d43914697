//! A failure as a policy sees it: a lazy view of the input's bytes.

use std::fmt;
use std::time::Duration;

use crate::answer::split_sized;
use crate::input::{at, flag};
use crate::{Class, Input, Pair};

/// One record's failure. A policy's decision depends on this and its settings alone.
///
/// Each field is read when it is asked for, so a policy pays only for what it looks at.
#[derive(Clone, Default)]
pub struct Failure {
    bytes: Vec<u8>,
}

/// A column at fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Column<'a> {
    name: &'a str,
    value: &'a str,
    truncated: bool,
}

impl<'a> Column<'a> {
    /// The column's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Its raw value, up to 1 KiB.
    pub fn value(&self) -> &'a str {
        self.value
    }

    /// What the value looks like, as its cause shows it: `$9.9` for `$12.00`.
    pub fn shape(&self) -> String {
        crate::shape::shape_of(self.value)
    }

    /// Whether [`value`](Self::value) is less than the whole, and so no basis for a repair.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}

/// The bytes behind `failure`, into which the host writes the next input.
pub fn failure_buffer(failure: &mut Failure) -> &mut Vec<u8> {
    &mut failure.bytes
}

impl Failure {
    /// Starts a failure for a test.
    pub fn builder(class: Class, code: &str) -> FailureBuilder<'_> {
        FailureBuilder::new(class, code)
    }

    /// Whose fault it is.
    #[inline]
    pub fn class(&self) -> Class {
        Class::from_byte(self.read::<1>(at::CLASS)[0]).unwrap_or(Class::Fatal)
    }

    /// A stable dotted name for the cause, such as `cast.invalid`. Match on this, not on the
    /// message.
    #[inline]
    pub fn code(&self) -> &str {
        self.text(at::CODE)
    }

    /// The cause for people, up to 4 KiB.
    #[inline]
    pub fn message(&self) -> &str {
        self.text(at::MESSAGE)
    }

    /// The table that the record was meant for.
    pub fn table(&self) -> &str {
        self.text(at::TABLE)
    }

    /// The job, where the executor names one.
    pub fn job(&self) -> Option<&str> {
        self.name(at::JOB)
    }

    /// The operator, where the executor names one.
    pub fn operator(&self) -> Option<&str> {
        self.name(at::OPERATOR)
    }

    /// Where it failed: `parse`, `expression`, `sink`, or the executor's own word.
    pub fn stage(&self) -> &str {
        self.text(at::STAGE)
    }

    /// The record's original bytes, up to the table's `limits.payload`. `None` when a whole batch
    /// or connection failed; such a failure can only be retried or escalated.
    #[inline]
    pub fn payload(&self) -> Option<&[u8]> {
        self.has(flag::HAS_PAYLOAD).then(|| self.span(at::PAYLOAD))
    }

    /// The record's true length in bytes, which may be more than [`payload`](Self::payload) holds.
    pub fn payload_len(&self) -> u64 {
        self.number(at::PAYLOAD_LEN)
    }

    /// Every column at fault.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.pairs(at::COLUMNS)
    }

    /// The file or stream that the record came from.
    pub fn source(&self) -> Option<&str> {
        self.name(at::SOURCE)
    }

    /// The record's line in its file, or its sequence number in its stream.
    pub fn position(&self) -> Option<u64> {
        self.has(flag::HAS_POSITION).then(|| self.number(at::POSITION))
    }

    /// The executor's own key-value pairs.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs(at::ATTRIBUTES).map(|pair| (pair.name, pair.value))
    }

    /// The value of one attribute, such as `sqlstate`.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Which attempt at this record failed, counting from 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        u32::from_le_bytes(self.read(at::ATTEMPT))
    }

    /// The time since the first attempt failed.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.number(at::ELAPSED_MS))
    }

    /// Whether the record is being sent again from the error table.
    pub fn is_replay(&self) -> bool {
        self.has(flag::REPLAY)
    }

    /// Whether the executor can apply a retry's edits.
    pub fn accepts_edits(&self) -> bool {
        self.has(flag::ACCEPTS_EDITS)
    }

    /// How many of the table's records were dropped or recorded within its `budget.window`, or,
    /// without one, since the executor started.
    pub fn recent_failures(&self) -> u64 {
        self.number(at::RECENT_FAILURES)
    }

    /// How many records the table has seen in the same time.
    pub fn recent_records(&self) -> u64 {
        self.number(at::RECENT_RECORDS)
    }

    #[inline(always)]
    fn read<const N: usize>(&self, at: usize) -> [u8; N] {
        let bytes = self.bytes.get(at..at + N).and_then(|bytes| bytes.try_into().ok());
        bytes.unwrap_or([0; N])
    }

    #[inline]
    fn number(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.read(at))
    }

    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.read::<1>(at::FLAGS)[0] & flag != 0
    }

    #[inline]
    fn span(&self, at: usize) -> &[u8] {
        let start = u32::from_le_bytes(self.read(at)) as usize;
        let len = u32::from_le_bytes(self.read(at + 4)) as usize;
        self.bytes.get(start..start.wrapping_add(len)).unwrap_or_default()
    }

    #[inline]
    fn text(&self, at: usize) -> &str {
        str::from_utf8(self.span(at)).unwrap_or_default()
    }

    fn name(&self, at: usize) -> Option<&str> {
        Some(self.text(at)).filter(|name| !name.is_empty())
    }

    fn pairs(&self, at: usize) -> impl Iterator<Item = Column<'_>> {
        let mut rest = self.span(at);
        std::iter::from_fn(move || {
            let (&cut, after_flag) = rest.split_first()?;
            let (name, after_name) = split_sized(after_flag)?;
            let (value, after_value) = split_sized(after_name)?;
            rest = after_value;
            let (name, value) = (str::from_utf8(name).ok()?, str::from_utf8(value).ok()?);
            Some(Column { name, value, truncated: cut != 0 })
        })
    }
}

impl fmt::Debug for Failure {
    /// Leaves out the record's data, because this may reach a log.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("table", &self.table())
            .field("class", &self.class())
            .field("code", &self.code())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}

/// Builds a [`Failure`] for a test. It starts as a first attempt, with an empty payload, from an
/// executor that accepts edits.
#[derive(Debug, Clone)]
#[must_use]
pub struct FailureBuilder<'a> {
    input: Input<'a>,
    columns: Vec<Pair<'a>>,
    attributes: Vec<Pair<'a>>,
}

macro_rules! setters {
    ($($field:ident: $type:ty,)+) => {$(
        #[doc = concat!("Sets [`Failure::", stringify!($field), "`].")]
        pub fn $field(mut self, $field: $type) -> Self {
            self.input.$field = $field;
            self
        }
    )+};
}

impl<'a> FailureBuilder<'a> {
    fn new(class: Class, code: &'a str) -> Self {
        let input = Input {
            class,
            replay: false,
            accepts_edits: true,
            attempt: 1,
            elapsed_ms: 0,
            recent_failures: 0,
            recent_records: 0,
            table: "",
            job: "",
            operator: "",
            stage: "",
            code,
            message: "",
            source: "",
            position: None,
            payload: Some(&[]),
            payload_len: 0,
            columns: &[],
            attributes: &[],
        };
        FailureBuilder { input, columns: Vec::new(), attributes: Vec::new() }
    }

    setters! {
        table: &'a str,
        job: &'a str,
        operator: &'a str,
        stage: &'a str,
        message: &'a str,
        attempt: u32,
        accepts_edits: bool,
        payload_len: u64,
        recent_failures: u64,
        recent_records: u64,
    }

    /// Sets [`Failure::payload`] and its length.
    pub fn payload(mut self, payload: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.input.payload = Some(payload.as_ref());
        self.payload_len(payload.as_ref().len() as u64)
    }

    /// Makes it the failure of a whole batch or connection.
    pub fn without_payload(mut self) -> Self {
        self.input.payload = None;
        self.payload_len(0)
    }

    /// Adds one of [`Failure::columns`].
    pub fn column(mut self, name: &'a str, value: &'a str) -> Self {
        self.columns.push(Pair { name: name.into(), value: value.into(), cut: false });
        self
    }

    /// Adds one of [`Failure::attributes`].
    pub fn attribute(mut self, key: &'a str, value: &'a str) -> Self {
        self.attributes.push(Pair { name: key.into(), value: value.into(), cut: false });
        self
    }

    /// Sets [`Failure::source`] and [`Failure::position`].
    pub fn origin(mut self, source: &'a str, position: u64) -> Self {
        (self.input.source, self.input.position) = (source, Some(position));
        self
    }

    /// Sets [`Failure::elapsed`].
    pub fn elapsed(mut self, elapsed: Duration) -> Self {
        self.input.elapsed_ms = u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX);
        self
    }

    /// Sets [`Failure::is_replay`].
    pub fn replay(mut self) -> Self {
        self.input.replay = true;
        self
    }

    /// Encodes the failure exactly as the host would.
    pub fn build(&self) -> Failure {
        let input = Input { columns: &self.columns, attributes: &self.attributes, ..self.input };
        let mut bytes = vec![0; input.encoded_len()];
        input.encode(&mut bytes);
        Failure { bytes }
    }
}
