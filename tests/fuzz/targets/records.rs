//! The splitting of a file into records, wherever its reads end.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| remand_formats::check_reads_agree(bytes));
