//! The two functions that the host gives a policy.

/// Logs a line through the host, or to standard error in a native test.
///
/// The host keeps 16 lines of 1 KiB for each decision, and calls more than 1,000 a fault. It
/// cannot know what a line quotes, so keep records' data out of them.
pub fn log(line: impl AsRef<str>) {
    imports::write_line(line.as_ref());
}

pub(crate) use imports::report_panics;

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code)]
mod imports {
    // SAFETY: the host only reads the ranges that it is given, and checks their bounds.
    #[link(wasm_import_module = "remand")]
    unsafe extern "C" {
        safe fn log_line(text: *const u8, len: usize);
        safe fn report_panic(text: *const u8, len: usize, place: *const u8, place_len: usize);
    }

    pub(super) fn write_line(line: &str) {
        log_line(line.as_ptr(), line.len());
    }

    pub(crate) fn report_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let text = panic.payload_as_str().unwrap_or_default();
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            report_panic(text.as_ptr(), text.len(), place.as_ptr(), place.len());
        }));
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod imports {
    pub(super) fn write_line(line: &str) {
        eprintln!("{line}");
    }

    pub(crate) fn report_panics() {}
}
