//! The error table on disk. `docs/store-format.md` has the bytes and the commit protocol.
//!
//! A row goes down through [`writer`] (the queue and its committer), [`database`] (packs and their
//! index) and [`kv`] (the only code that names sled). It comes back as the answer to a [`Request`],
//! over a [`Link`] to wherever its writer's database can be reached.

mod change;
mod clock;
mod database;
mod digest;
mod directory;
mod entry;
mod fork;
mod id;
mod kv;
mod lines;
mod link;
mod lock;
mod outline;
mod pack;
mod presence;
mod query;
mod request;
mod shelf;
mod skipped;
mod socket;
mod witness;
mod writer;

pub(crate) use change::Change;
pub(crate) use database::{Amended, Outbox};
pub(crate) use digest::Digest;
pub(crate) use directory::{StoreDir, WriterDir};
pub(crate) use entry::{Bytes, Entry, LastFailure, Message, Parked, Record, State};
pub(crate) use id::{IdRange, Ids, id_millis, id_tick, now_millis};
pub(crate) use link::Link;
pub(crate) use pack::Pack;
pub(crate) use query::Query;
pub(crate) use request::{Owner, Request, Response};
pub use shelf::{Shelf, ShelfLock};
pub(crate) use skipped::Skipped;
pub(crate) use writer::{Wait, Writer};

/// Entry points for the fuzz targets.
#[cfg(fuzzing)]
pub mod fuzz {
    use super::{Digest, Pack};

    /// Reads `bytes` as a pack, both compressed and not, all the way to its rows' JSON.
    pub fn pack(bytes: &[u8]) {
        for pack in Pack::decompress(bytes).into_iter().chain([Pack::from_frames(bytes.to_vec())]) {
            let _ = Digest::of(&pack).map(|digest| crate::Summary::new(&digest));
            for frame in pack.frames().flatten() {
                if let Ok(entry) = frame.entry() {
                    let row = crate::Row::new(frame.id, &entry);
                    let _ = row.failure();
                    serde_json::to_string(&row).expect("a row is always JSON");
                }
            }
        }
    }
}
