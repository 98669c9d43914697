//! What a policy returns: whatever decodes must encode to the same decision.
#![no_main]

use remand_abi::{Setup, decode_decision, encode_decision};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Setup::decode(bytes);
    if let Ok(decision) = decode_decision(bytes) {
        let mut again = Vec::new();
        encode_decision(&decision, &mut again);
        assert_eq!(decode_decision(&again), Ok(decision));
    }
});
