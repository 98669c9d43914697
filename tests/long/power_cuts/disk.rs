//! A disk with a volatile cache, as a library for `LD_PRELOAD`. The test beside it compiles it.
//!
//! It watches each sled file, and saves what a power cut would leave of its writer's directory in
//! `$CUTS`. The disk is as unkind as it may be: of the writes since a file's last sync, it keeps only
//! the newest. Once the file `armed` exists, there are two cuts:
//!
//! - `segment`, when sled begins a segment with the most bytes unsynced;
//! - `takeover`, when a compacted database has just taken over.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const SEGMENT: u64 = 8 << 20;
const CLOCK_MONOTONIC: c_int = 1;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *const c_void;
}

/// The C library's own function.
macro_rules! real {
    ($name:literal: $type:ty) => {
        unsafe { std::mem::transmute::<*const c_void, $type>(dlsym(RTLD_NEXT, $name.as_ptr())) }
    };
}

struct Disk {
    /// For each file, the offset of each unsynced write and the bytes that it replaced.
    unsynced: BTreeMap<PathBuf, Vec<(u64, Vec<u8>)>>,
    most_unsynced: usize,
}

static DISK: Mutex<Disk> = Mutex::new(Disk { unsynced: BTreeMap::new(), most_unsynced: 0 });

impl Disk {
    fn cut(&self, name: &str, writer: &Path) {
        let cut = Path::new(&std::env::var_os("CUTS").unwrap()).join(name);
        let _ = fs::remove_dir_all(&cut);
        self.copy_synced(writer, &cut);
    }

    fn copy_synced(&self, from: &Path, to: &Path) {
        if from.is_dir() {
            fs::create_dir_all(to).unwrap();
            for name in from.read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
                self.copy_synced(&from.join(&name), &to.join(&name));
            }
        } else if fs::copy(from, to).is_ok() {
            let copy = File::options().write(true).open(to).unwrap();
            for (offset, replaced) in self.unsynced.get(from).into_iter().flatten().rev() {
                copy.write_all_at(replaced, *offset).unwrap();
            }
        }
    }
}

fn is_armed() -> bool {
    Path::new("armed").exists()
}

fn watched(fd: c_int) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    let is_ours = path.ancestors().nth(3)?.ends_with("writers") && !path.ends_with("db-copy/db");
    (is_ours && path.ends_with("db")).then_some(path)
}

#[unsafe(no_mangle)]
extern "C" fn pwrite64(fd: c_int, bytes: *const u8, len: usize, offset: u64) -> isize {
    let write = real!(c"pwrite64": extern "C" fn(c_int, *const u8, usize, u64) -> isize);
    let Some(path) = watched(fd) else { return write(fd, bytes, len, offset) };
    let mut disk = DISK.lock().unwrap();
    let mut replaced = vec![0; len];
    File::open(&path).unwrap().read_at(&mut replaced, offset).unwrap();
    let written = write(fd, bytes, len, offset);

    let unsynced = disk.unsynced.get(&path).into_iter().flatten().map(|(_, it)| it.len()).sum();
    // sled also fills free segments with zeros, where a header has a byte that is never one.
    let begins_segment = offset % SEGMENT == 0 && len > 11 && unsafe { *bytes.add(11) } != 0;
    let is_in_use = !path.parent().unwrap().with_extension("incomplete").exists();
    if begins_segment && is_in_use && is_armed() && unsynced >= disk.most_unsynced {
        disk.most_unsynced = unsynced;
        disk.cut("segment", path.ancestors().nth(2).unwrap());
    }
    disk.unsynced.entry(path).or_default().push((offset, replaced));
    written
}

/// Nothing here outlives the test, so the real disk need not be waited for.
#[unsafe(no_mangle)]
extern "C" fn fsync(fd: c_int) -> c_int {
    if let Some(path) = watched(fd) {
        DISK.lock().unwrap().unsynced.remove(&path);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    fsync(fd)
}

/// Time stands still, so that no timer syncs on a slow machine what it would not on a fast one.
#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int {
    if clock != CLOCK_MONOTONIC {
        return real!(c"clock_gettime": extern "C" fn(c_int, *mut [i64; 2]) -> c_int)(clock, time);
    }
    unsafe { time.write([1 << 30, 0]) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn unlink(path: *const c_char) -> c_int {
    let result = real!(c"unlink": extern "C" fn(*const c_char) -> c_int)(path);
    let path = Path::new(unsafe { CStr::from_ptr(path) }.to_str().unwrap());
    if path.extension().is_some_and(|extension| extension == "incomplete") && is_armed() {
        DISK.lock().unwrap().cut("takeover", &path.parent().unwrap().canonicalize().unwrap());
    }
    result
}
