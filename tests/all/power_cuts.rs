//! Power cuts during each kind of write to the store.
