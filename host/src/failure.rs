//! What an executor says about a record that failed, and what the host adds.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::time::Duration;

use remand_abi::{Class, Input, Pair};

use crate::envelope::Envelope;
use crate::text::{cut_bytes, cut_cow, cut_str, whole_characters};

pub(crate) const MAX_NAME: usize = 256;
const MAX_SOURCE: usize = 4096;
const MAX_VALUE: usize = 1024;
const MAX_COLUMNS: usize = 2048;
const MAX_ATTRIBUTES: usize = 64;
pub(crate) const MAX_MESSAGE: usize = 4096;

/// One record's failure, as its executor describes it. It borrows what it can.
///
/// So that a row's size is bounded, the message is cut at 4 KiB, each value at 1 KiB and each name
/// at 256 bytes, and the first 2,048 columns and 64 attributes are kept.
///
/// ```
/// use remand::{Attempts, Class, Engine, Failure, Filter, Origin};
///
/// # let (scratch, mut config) = (tempfile::tempdir()?, remand::Config::default());
/// # config.store.path = scratch.path().join("errors");
/// let failure = Failure::new(Class::Data, "cast.invalid", "amount is not a number")
///     .payload("7,anvil,n/a")
///     .column("amount", "n/a")
///     .origin(Origin::line("orders.csv", 8));
///
/// let engine = Engine::open(config)?;
/// let _recorded = engine.table("orders")?.handle(&failure, &mut Attempts::new())?;
/// let row = engine.errors().rows(&Filter::new()).next().expect("it is recorded")?;
/// assert_eq!((row.source.as_deref(), row.line), (Some("orders.csv"), Some(8)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Failure<'a> {
    pub(crate) class: Class,
    pub(crate) code: Cow<'a, str>,
    pub(crate) message: Cow<'a, str>,
    pub(crate) stage: &'a str,
    pub(crate) job: &'a str,
    pub(crate) operator: &'a str,
    pub(crate) payload: Option<Payload<'a>>,
    pub(crate) columns: Vec<Pair<'a>>,
    pub(crate) attributes: Vec<Pair<'a>>,
    pub(crate) origin: Option<Origin<'a>>,
    pub(crate) envelope: Option<&'a Envelope>,
    pub(crate) is_only_copy: bool,
}

#[derive(Clone)]
pub(crate) struct Payload<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    /// The length of the whole, of which `bytes` may be only the start.
    pub(crate) len: u64,
    pub(crate) sha256: Option<[u8; 32]>,
}

impl Payload<'_> {
    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        self.bytes.len() as u64 == self.len
    }

    #[inline]
    pub(crate) fn start(&self, max: usize) -> &[u8] {
        match self.bytes.len() <= max {
            true if self.is_whole() => &self.bytes,
            true => whole_characters(&self.bytes),
            false => cut_bytes(&self.bytes, max),
        }
    }
}

/// The way back from a failure to its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin<'a> {
    pub(crate) source: &'a str,
    pub(crate) position: u64,
    pub(crate) is_stream: bool,
    pub(crate) partition: Option<u32>,
}

impl<'a> Origin<'a> {
    /// The record starts on this physical line of `file`, counting from 1.
    #[inline]
    pub fn line(file: &'a str, line: u64) -> Origin<'a> {
        Origin {
            source: cut_str(file, MAX_SOURCE),
            position: line,
            is_stream: false,
            partition: None,
        }
    }

    /// The record is this message of `stream`.
    pub fn sequence(stream: &'a str, sequence: u64) -> Origin<'a> {
        Origin { is_stream: true, ..Origin::line(stream, sequence) }
    }

    /// The record is at this offset of one partition of `topic`. A row gives it as its `sequence`.
    pub fn offset(topic: &'a str, partition: u32, offset: u64) -> Origin<'a> {
        Origin { partition: Some(partition), ..Origin::sequence(topic, offset) }
    }
}

impl<'a> Failure<'a> {
    /// A failure without a payload, as of a whole batch or connection. `code` is a stable dotted
    /// name such as `sink.unique`, which policies match on; `message` is for people.
    #[inline]
    pub fn new(
        class: Class,
        code: impl Into<Cow<'a, str>>,
        message: impl Into<Cow<'a, str>>,
    ) -> Failure<'a> {
        Failure {
            class,
            code: cut_cow(code.into(), MAX_NAME),
            message: cut_cow(message.into(), MAX_MESSAGE),
            stage: "",
            job: "",
            operator: "",
            payload: None,
            columns: Vec::new(),
            attributes: Vec::new(),
            origin: None,
            envelope: None,
            is_only_copy: false,
        }
    }

    /// What to tell [`Parking::hold`](crate::Parking::hold) of a record that has not failed, but
    /// must wait for an earlier one of its key. Add its payload and origin.
    pub fn behind() -> Failure<'a> {
        Failure::new(Class::Transient, "order.behind", "an earlier record of its key was waiting")
    }

    /// A failure whose message is `error` with its whole chain of causes.
    pub fn from_error(
        class: Class,
        code: impl Into<Cow<'a, str>>,
        error: &dyn std::error::Error,
    ) -> Failure<'a> {
        let mut message = error.to_string();
        let mut cause = error.source();
        while let Some(error) = cause.filter(|_| message.len() < MAX_MESSAGE) {
            let _ = write!(message, ": {error}");
            cause = error.source();
        }
        Failure::new(class, code, message)
    }

    /// The record's original bytes, in any encoding. A failure without them can only be retried or
    /// escalated.
    #[inline]
    pub fn payload(self, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.payload_prefix(bytes.as_ref(), 0, None)
    }

    /// Like [`payload`](Self::payload), for bytes that were made for the occasion.
    pub fn owned_payload(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        self.payload = Some(Payload { len: bytes.len() as u64, bytes: bytes.into(), sha256: None });
        self
    }

    /// The start of a record that was too large to hold, with the length and, if known, the SHA-256
    /// of the whole.
    #[inline]
    pub fn payload_prefix(mut self, start: &'a [u8], len: u64, sha256: Option<[u8; 32]>) -> Self {
        self.payload =
            Some(Payload { len: len.max(start.len() as u64), bytes: start.into(), sha256 });
        self
    }

    /// Says that the record cannot be read again, as from a pipe or a queue. Its row then keeps up
    /// to 256 MiB of the payload, unless the policy truncates or redacts it, or the config sets
    /// `limits.payload`.
    #[inline]
    pub fn only_copy(mut self) -> Self {
        self.is_only_copy = true;
        self
    }

    /// Adds a column at fault, with its raw value.
    #[inline]
    pub fn column(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        if self.columns.len() < MAX_COLUMNS {
            self.columns.push(pair(name.into(), value.into()));
        }
        self
    }

    /// Adds a fact of the executor's own, such as a SQLSTATE. Attributes are never redacted, so keep
    /// the record's data out of them.
    #[inline]
    pub fn attribute(
        mut self,
        key: impl Into<Cow<'a, str>>,
        value: impl Into<Cow<'a, str>>,
    ) -> Self {
        if self.attributes.len() < MAX_ATTRIBUTES {
            self.attributes.push(pair(key.into(), value.into()));
        }
        self
    }

    /// Where it failed: `parse`, `expression`, `sink`, or a word of your own.
    #[inline]
    pub fn stage(mut self, stage: &'a str) -> Self {
        self.stage = cut_str(stage, MAX_NAME);
        self
    }

    /// The job's name.
    #[inline]
    pub fn job(mut self, job: &'a str) -> Self {
        self.job = cut_str(job, MAX_NAME);
        self
    }

    /// The operator's name.
    #[inline]
    pub fn operator(mut self, operator: &'a str) -> Self {
        self.operator = cut_str(operator, MAX_NAME);
        self
    }

    /// Where the record came from.
    #[inline]
    pub fn origin(mut self, origin: Origin<'a>) -> Self {
        self.origin = Some(origin);
        self
    }

    /// The key and headers of the message that the record came in.
    #[inline]
    pub fn envelope(mut self, envelope: &'a Envelope) -> Self {
        self.envelope = Some(envelope);
        self
    }

    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        self.payload.as_ref().is_some_and(Payload::is_whole)
    }

    #[inline(always)]
    pub(crate) fn input<'b>(&'b self, context: &Context<'b>, max_payload: usize) -> Input<'b> {
        Input {
            class: self.class,
            replay: context.replay,
            accepts_edits: context.accepts_edits,
            attempt: context.attempt,
            elapsed_ms: context.elapsed_ms(),
            recent_failures: context.recent_failures,
            recent_records: context.recent_records,
            table: context.table,
            job: self.job,
            operator: self.operator,
            stage: self.stage,
            code: &self.code,
            message: &self.message,
            source: self.origin.map_or("", |origin| origin.source),
            position: self.origin.map(|origin| origin.position),
            payload: self.payload.as_ref().map(|payload| payload.start(max_payload)),
            payload_len: self.payload.as_ref().map_or(0, |payload| payload.len),
            columns: &self.columns,
            attributes: &self.attributes,
        }
    }
}

#[inline]
fn pair<'a>(name: Cow<'a, str>, value: Cow<'a, str>) -> Pair<'a> {
    Pair {
        cut: value.len() > MAX_VALUE,
        name: cut_cow(name, MAX_NAME),
        value: cut_cow(value, MAX_VALUE),
    }
}

impl fmt::Debug for Failure<'_> {
    /// Leaves out the record's data, because this may reach a log.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("class", &self.class)
            .field("code", &self.code)
            .field("origin", &self.origin)
            .finish_non_exhaustive()
    }
}

/// What the host tells a policy beside the failure itself. A [`Table`](crate::Table) fills it in;
/// [`Policy::trial`](crate::Policy::trial) takes one of your own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The table's name.
    pub table: &'a str,
    /// Which attempt failed, counting from 1.
    pub attempt: u32,
    /// The time since the first attempt failed.
    pub elapsed: Duration,
    /// Whether the record is being sent again from the error table.
    pub replay: bool,
    /// Whether the executor can apply a retry's edits.
    pub accepts_edits: bool,
    /// Records dropped or recorded within the budget's window.
    pub recent_failures: u64,
    /// Records seen within the budget's window.
    pub recent_records: u64,
}

impl<'a> Context<'a> {
    /// The first failure of a table that has seen nothing else.
    pub fn new(table: &'a str) -> Context<'a> {
        Context {
            table,
            attempt: 1,
            elapsed: Duration::ZERO,
            replay: false,
            accepts_edits: false,
            recent_failures: 0,
            recent_records: 0,
        }
    }

    #[inline]
    pub(crate) fn elapsed_ms(&self) -> u64 {
        let millis = u64::from(self.elapsed.subsec_millis());
        self.elapsed.as_secs().saturating_mul(1000).saturating_add(millis)
    }
}

/// Such as `orders.csv:4`, `ORDERS#17`, or `orders/2#17` with a partition.
impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Origin { source, position, .. } = self;
        match self.partition {
            Some(partition) => write!(f, "{source}/{partition}#{position}"),
            None if self.is_stream => write!(f, "{source}#{position}"),
            None => write!(f, "{source}:{position}"),
        }
    }
}
