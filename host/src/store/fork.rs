//! A forked child has none of its parent's threads, neither ours nor sled's, and would wait for them
//! for ever. So it is refused at once.

use std::io;
use std::sync::OnceLock;

/// The process in which sled first ran.
static FIRST: OnceLock<u32> = OnceLock::new();

pub(super) fn is_child() -> bool {
    FIRST.get().is_some_and(|first| *first != std::process::id())
}

/// Comes before each use of a store that may wait for a thread.
pub(super) fn claim() -> io::Result<()> {
    if *FIRST.get_or_init(std::process::id) == std::process::id() {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "this process was forked after its parent had opened a store, whose threads it lacks; fork \
         first, start the process afresh, or use an engine without a store",
    ))
}
