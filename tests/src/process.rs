//! Child processes that never outlive their test.

use std::net::TcpListener;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// A child that is killed when this is dropped.
#[derive(Debug)]
pub struct Running(pub Child);

impl Running {
    /// Starts `command`; a missing program is a failure, never a skip.
    pub fn start(command: &mut Command) -> Running {
        let program = command.get_program().to_owned();
        Running(command.spawn().unwrap_or_else(|cause| {
            panic!("{program:?}: {cause}; tests/run installs what is needed")
        }))
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).expect("a child can be signalled");
    }

    /// Whether it has set a handler for `signal` yet.
    pub fn catches(&self, signal: Signal) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()));
        let status = status.expect("the child has not been waited for");
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        mask.expect("Linux reports SigCgt") & (1 << (signal.as_raw() - 1)) != 0
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().expect("a child can be waited for").is_some()
    }

    /// Waits for it to end by itself.
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process ends", || self.has_ended());
        self.0.wait().expect("a child can be waited for")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Polls until `holds`. The deadline is only there to turn a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if holds() {
            return;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        // A question that starts a process must leave the processor to what it waits for.
        std::thread::sleep(
            asked.elapsed().clamp(Duration::from_millis(10), Duration::from_millis(100)),
        );
    }
}

/// A loopback port that is free. It lies below those that the kernel hands out, so that no outgoing
/// connection takes it while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        10_000 + (std::process::id() % 100 * 200 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000
    };
    let mut ports = std::iter::repeat_with(|| next() as u16).take(20_000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("some port is free")
}

/// The most memory that a running process has had resident, in bytes.
pub fn peak_memory(pid: u32) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{pid}/status")).expect("the process is running");
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    });
    kib.expect("Linux reports VmHWM") * 1024
}
