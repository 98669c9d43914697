//! One running copy of a policy, and the calls into it.

use std::sync::{Arc, OnceLock};

use remand_abi::{Decision, Input, Setup, decode_decision, names};
use wasmtime::{Memory, Store, TypedFunc};

use super::imports::{Host, MAX_LINE};
use super::{Fault, FaultKind, Limits, Module, STACK, Secrets};

/// wasmtime does not check that the thread really has [`STACK`] left, and overflowing the real stack
/// aborts the process. With less than this, a call moves to a stack of its own.
const STACK_NEEDED: usize = STACK + (128 << 10);
const MIN_BUFFER: usize = 4096;
/// Making room for an input is not the policy's doing, so its limits do not apply.
const BUFFER_FUEL: u64 = 10_000_000;

/// All that it takes to start an instance.
pub(crate) struct Program {
    pub(crate) module: Arc<Module>,
    pub(crate) settings: Vec<u8>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) limits: Limits,
    /// What the first decision that ran out of fuel would have needed, in words.
    pub(super) fuel_needed: OnceLock<String>,
}

impl Program {
    pub(crate) fn new(
        module: Arc<Module>,
        settings: Vec<u8>,
        secrets: Arc<Secrets>,
        limits: Limits,
    ) -> Program {
        Program { module, settings, secrets, limits, fuel_needed: OnceLock::new() }
    }
}

pub(crate) enum StartError {
    Fault(Fault),
    Refused(String),
}

impl From<Fault> for StartError {
    fn from(fault: Fault) -> StartError {
        StartError::Fault(fault)
    }
}

impl From<StartError> for Fault {
    fn from(error: StartError) -> Fault {
        match error {
            StartError::Fault(fault) => fault,
            StartError::Refused(_) => Fault::new(FaultKind::BadAnswer, "it refused its settings"),
        }
    }
}

pub(crate) struct Instance {
    store: Store<Host>,
    memory: Memory,
    reserve: TypedFunc<u32, u32>,
    configure: TypedFunc<u32, u64>,
    decide: TypedFunc<u32, u64>,
    /// The address and length of the policy's input buffer.
    buffer: (usize, usize),
    limits: Limits,
    pub(crate) redacts: bool,
}

impl Instance {
    pub(crate) fn start(program: &Program) -> Result<Instance, StartError> {
        with_stack(|| {
            let instance = Instance::instantiate(program).map_err(Fault::from_wasmtime);
            let mut instance = instance.map_err(in_setup)?;
            match instance.read_settings(&program.settings).map_err(in_setup)? {
                Setup::Ready { redacts } => Ok(Instance { redacts, ..instance }),
                Setup::Refused(why) => {
                    Err(StartError::Refused(program.secrets.hide(why.as_bytes(), MAX_LINE)))
                }
            }
        })
    }

    /// Instantiates a module without giving it settings.
    pub(crate) fn probe(program: &Program) -> Result<(), Fault> {
        let instance = with_stack(|| Instance::instantiate(program));
        instance.map(drop).map_err(Fault::from_wasmtime).map_err(in_setup)
    }

    fn instantiate(
        Program { module, limits, secrets, .. }: &Program,
    ) -> wasmtime::Result<Instance> {
        // A start function runs during instantiation, so the limits go on first.
        let host = Host::new(limits.memory, Arc::clone(secrets));
        let mut store = Store::new(module.linked.module().engine(), host);
        store.limiter(|host| host);
        store.set_fuel(limits.setup_fuel)?;
        let instance = module.linked.instantiate(&mut store)?;
        let memory = instance.get_memory(&mut store, names::MEMORY);
        store.data_mut().memory = memory;
        Ok(Instance {
            memory: memory.ok_or_else(|| wasmtime::Error::msg("it exports no memory"))?,
            reserve: instance.get_typed_func(&mut store, names::BUFFER)?,
            configure: instance.get_typed_func(&mut store, names::CONFIGURE)?,
            decide: instance.get_typed_func(&mut store, names::DECIDE)?,
            buffer: (0, 0),
            limits: *limits,
            redacts: false,
            store,
        })
    }

    fn read_settings(&mut self, settings: &[u8]) -> Result<Setup, Fault> {
        self.input_buffer(settings.len())?.copy_from_slice(settings);
        self.refuel(self.limits.setup_fuel)?;
        let answer = self.configure.call(&mut self.store, settings.len() as u32);
        Setup::decode(self.answer(answer)?).map_err(bad_answer)
    }

    /// After a fault the instance's state is unknown, and it must not decide again.
    #[inline(always)]
    pub(crate) fn decide(&mut self, input: &Input<'_>) -> Result<Decision, Fault> {
        let len = input.encoded_len();
        input.encode(self.input_buffer(len)?);
        self.refuel(self.limits.fuel)?;
        let answer = with_stack(|| self.decide.call(&mut self.store, len as u32));
        let (answer, secrets) = (self.answer(answer)?, &self.store.data().secrets);
        match secrets.is_empty() {
            true => decode_decision(answer).map_err(bad_answer),
            false => decode_decision(answer).map(|it| secrets.hide_in(it)).map_err(bad_answer),
        }
    }

    /// What the last decision cost.
    pub(crate) fn fuel_used(&self) -> u64 {
        self.limits.fuel.saturating_sub(self.store.get_fuel().unwrap_or(0))
    }

    /// The lines logged by the last call.
    #[inline]
    pub(crate) fn lines(&self) -> &[String] {
        &self.store.data().lines
    }

    #[inline(always)]
    fn refuel(&mut self, fuel: u64) -> Result<(), Fault> {
        let host = self.store.data_mut();
        host.lines_logged = 0;
        host.lines.clear();
        self.store.set_fuel(fuel).map_err(Fault::from_wasmtime)
    }

    #[inline(always)]
    fn input_buffer(&mut self, len: usize) -> Result<&mut [u8], Fault> {
        if len > self.buffer.1 {
            self.grow_buffer(len)?;
        }
        let rest = self.memory.data_mut(&mut self.store).get_mut(self.buffer.0..);
        let buffer = rest.and_then(|rest| rest.get_mut(..len));
        buffer.ok_or_else(|| bad_answer("its input buffer lies outside its memory"))
    }

    #[cold]
    fn grow_buffer(&mut self, len: usize) -> Result<(), Fault> {
        let capacity = len.next_power_of_two().max(MIN_BUFFER);
        // Clearing memory costs fuel by the byte.
        self.refuel(BUFFER_FUEL + 2 * capacity as u64)?;
        let at = with_stack(|| self.reserve.call(&mut self.store, capacity as u32));
        self.buffer = (at.map_err(Fault::from_wasmtime)? as usize, capacity);
        Ok(())
    }

    #[inline(always)]
    fn answer(&self, returned: wasmtime::Result<u64>) -> Result<&[u8], Fault> {
        let span = returned.map_err(Fault::from_wasmtime)?;
        let (at, len) = ((span >> 32) as usize, span as u32 as usize);
        if len > self.limits.answer {
            return Err(bad_answer("it is more than 1 MiB longer than limits.payload"));
        }
        let answer = self.memory.data(&self.store).get(at..).and_then(|rest| rest.get(..len));
        answer.ok_or_else(|| bad_answer("it lies outside the policy's memory"))
    }
}

fn in_setup(fault: Fault) -> Fault {
    match fault.kind() {
        FaultKind::Fuel => {
            Fault::new(FaultKind::Fuel, "it ran past limits.setup_fuel; raise that limit")
        }
        _ => fault,
    }
}

#[cold]
fn bad_answer(detail: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::BadAnswer, detail)
}

#[inline]
fn with_stack<T>(call: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_NEEDED, 2 * STACK_NEEDED, call)
}
