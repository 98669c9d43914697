//! What flows between actors.

use tokio::sync::mpsc;

/// Of each kind: sources, dividers and summers.
pub(crate) const ACTORS: usize = 2;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
pub(crate) type Sender<T> = mpsc::Sender<Message<T>>;
pub(crate) type Receiver<T> = mpsc::Receiver<Message<T>>;

/// An insert has only `after`, a delete only `before`, and an update both.
#[derive(Debug, Clone)]
pub(crate) struct Change<T> {
    pub(crate) before: Option<T>,
    pub(crate) after: Option<T>,
}

pub(crate) enum Message<T> {
    /// A change, with its offset in its source.
    Change(u64, Change<T>),
    /// The end of this epoch.
    Barrier(u64),
}

/// An order's part of its customer's sum.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Price {
    pub(crate) customer: u64,
    pub(crate) each: i64,
}
