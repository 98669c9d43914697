//! What `remand init` infers from any file.
#![no_main]

use std::io::Cursor;

use remand_formats::{Input, Sampler, Settings};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let open =
        |settings: &Settings| Input::open(Box::new(Cursor::new(file.to_vec())), false, settings);
    let mut sampler = Sampler::default();
    if sampler.add("sample", open, u64::MAX).is_ok()
        && let Ok(inferred) = sampler.finish()
    {
        assert!(!inferred.columns.is_empty());
    }
});
