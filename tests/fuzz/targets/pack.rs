//! Stored rows, from their bytes to their JSON.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| remand::fuzz::pack(bytes));
