//! The values that embedders save: whatever is read must be saved and read again.
#![no_main]

use remand::{Attempts, Checkpoint, Row};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // Without its checksum, no input would reach the decoder.
    let saved = |kind: u8| {
        let bytes = [&[kind, 1], body].concat();
        [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
    };
    if let Ok(row) = Row::from_bytes(&saved(b'R')) {
        let again = Row::from_bytes(&row.to_bytes()).expect("a row reads its own bytes");
        assert_eq!((again.id, again.fingerprint()), (row.id, row.fingerprint()));
        serde_json::to_string(&row).expect("a row is always JSON");
        let _ = Attempts::of(&row).to_bytes();
    }
    if let Ok(attempts) = Attempts::from_bytes(&saved(b'A')) {
        let again = Attempts::from_bytes(&attempts.to_bytes()).map(|it| it.failed());
        assert_eq!(again.ok(), Some(attempts.failed()));
    }
    if let Ok(checkpoint) = Checkpoint::from_bytes(&saved(b'C')) {
        let again = Checkpoint::from_bytes(&checkpoint.to_bytes()).map(|it| it.to_bytes());
        assert_eq!(again.ok(), Some(checkpoint.to_bytes()));
    }
});
