//! All that a policy can ask of its host: more memory, a log line, and a last word.
//!
//! Host functions cost no fuel, so each has a cap of its own.

use std::sync::Arc;

use remand_abi::names;
use wasmtime::{Caller, Engine, Linker, Memory, ResourceLimiter};

use super::fault::is_hosts;
use super::{Fault, FaultKind, Secrets};
use crate::Size;

pub(super) const MAX_LINE: usize = 1024;
const LINES_KEPT: usize = 16;
const LINES_ALLOWED: usize = 1000;
const MAX_TABLE_ELEMENTS: usize = 100_000;

/// The host's side of one instance.
pub(super) struct Host {
    max_memory: usize,
    pub(super) secrets: Arc<Secrets>,
    /// `None` while a start function runs.
    pub(super) memory: Option<Memory>,
    pub(super) lines: Vec<String>,
    pub(super) lines_logged: usize,
}

impl Host {
    pub(super) fn new(max_memory: usize, secrets: Arc<Secrets>) -> Host {
        Host { max_memory, secrets, memory: None, lines: Vec::new(), lines_logged: 0 }
    }
}

pub(super) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(names::HOST, names::LOG, log_line)?;
    linker.func_wrap(names::HOST, names::PANIC, report_panic)?;
    Ok(linker)
}

fn log_line(mut caller: Caller<'_, Host>, at: u32, len: u32) -> wasmtime::Result<()> {
    caller.data_mut().lines_logged += 1;
    match caller.data().lines_logged {
        ..=LINES_KEPT => {
            let line = read_text(&caller, at, len)?;
            caller.data_mut().lines.push(line);
            Ok(())
        }
        count if count <= LINES_ALLOWED => Ok(()),
        _ => Err(Fault::new(FaultKind::LogFlood, "more than 1,000 lines in one call").into()),
    }
}

fn report_panic(
    caller: Caller<'_, Host>,
    text: u32,
    text_len: u32,
    place: u32,
    place_len: u32,
) -> wasmtime::Result<()> {
    let place = read_text(&caller, place, place_len)?;
    Err(Fault::panic(read_text(&caller, text, text_len)?, &place).into())
}

fn read_text(caller: &Caller<'_, Host>, at: u32, len: u32) -> Result<String, Fault> {
    let Some(memory) = caller.data().memory else { return Ok(String::new()) };
    let bytes = memory.data(caller).get(at as usize..).and_then(|rest| rest.get(..len as usize));
    let outside =
        || Fault::new(FaultKind::BadAnswer, "it passed text that lies outside its memory");
    Ok(caller.data().secrets.hide(bytes.ok_or_else(outside)?, MAX_LINE))
}

/// Growth past a limit traps instead of failing quietly, so that the fault names its cause.
impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        _: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted <= self.max_memory {
            return Ok(true);
        }
        let (wanted, max) = (Size::from(wanted as u64), Size::from(self.max_memory as u64));
        let detail = format!("it asked for {wanted}, past limits.memory ({max}); raise that limit");
        Err(Fault::new(FaultKind::Memory, detail).into())
    }

    /// Told only that it got no memory, the policy would panic, and be blamed.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        if is_hosts(&error) { Err(error) } else { Ok(()) }
    }

    fn table_growing(
        &mut self,
        _: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted <= MAX_TABLE_ELEMENTS {
            return Ok(true);
        }
        Err(Fault::new(FaultKind::Memory, "it asked for a table of more than 100,000 elements")
            .into())
    }

    fn tables(&self) -> usize {
        4
    }
}
