//! A disk that holds one commit of a JSON Lines sink, as a library for `LD_PRELOAD`. `json_lines.rs`
//! compiles it.
//!
//! A commit is a line that is added to the sink's checkpoints, and synced. At each, the disk copies
//! the sink to `committed.jsonl`. `HOLD_AT` is `Before N` or `After N`. There the disk makes the file
//! `holding`, and waits for the file `disk-goes-on` or `disk-fails`.

use std::ffi::{c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

const EIO: c_int = 5;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *const c_void;
    fn readlink(path: *const u8, target: *mut u8, len: usize) -> isize;
    fn __errno_location() -> *mut c_int;
}

/// The C library's own function.
macro_rules! real {
    ($name:literal: $type:ty) => {{
        static REAL: LazyLock<$type> = LazyLock::new(|| unsafe {
            std::mem::transmute::<*const c_void, $type>(dlsym(RTLD_NEXT, $name.as_ptr()))
        });
        *REAL
    }};
}

/// It allocates nothing, because a signal handler may write too.
fn is_checkpoints(fd: c_int) -> bool {
    let (mut link, mut path) = ([0; 32], [0; 4096]);
    write!(&mut link[..], "/proc/self/fd/{fd}").unwrap();
    let len = unsafe { readlink(link.as_ptr(), path.as_mut_ptr(), path.len()) };
    path[..len.max(0) as usize].ends_with(b"/.out.jsonl.checkpoints")
}

/// Counts a call, and holds it if it is the chosen one.
fn fails(side: &str, calls: &AtomicU32) -> bool {
    let nth = calls.fetch_add(1, Ordering::Relaxed) + 1;
    if std::env::var("HOLD_AT").unwrap() != format!("{side} {nth}") {
        return false;
    }
    File::create("holding").unwrap();
    while !Path::new("disk-goes-on").exists() {
        if Path::new("disk-fails").exists() {
            unsafe { __errno_location().write(EIO) };
            return true;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    false
}

#[unsafe(no_mangle)]
extern "C" fn write(fd: c_int, bytes: *const c_void, len: usize) -> isize {
    static WRITES: AtomicU32 = AtomicU32::new(0);
    let write = real!(c"write": extern "C" fn(c_int, *const c_void, usize) -> isize);
    if is_checkpoints(fd) && fails("Before", &WRITES) { -1 } else { write(fd, bytes, len) }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    static SYNCS: AtomicU32 = AtomicU32::new(0);
    let synced = real!(c"fdatasync": extern "C" fn(c_int) -> c_int)(fd);
    if synced != 0 || !is_checkpoints(fd) {
        return synced;
    }
    fs::copy("out.jsonl", "committed.jsonl").unwrap();
    if fails("After", &SYNCS) { -1 } else { 0 }
}
