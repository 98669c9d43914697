//! How much fuel a decision needs, once it has run out.

use std::sync::Arc;

use remand_abi::Input;

use super::{Fault, FaultKind, Instance, Limits, Program};

/// The fault of a decision that ran out of fuel. To measure is costly, so only a program's first
/// is measured.
#[cold]
pub(super) fn out_of_fuel(program: &Program, input: &Input<'_>) -> Fault {
    let needed = program.fuel_needed.get_or_init(|| measure(program, input).unwrap_or_default());
    Fault::new(FaultKind::Fuel, format_args!("it ran past limits.fuel{needed}"))
}

/// Asks twice with the fuel of a start, which tells work that is done once from the rest.
fn measure(program: &Program, input: &Input<'_>) -> Option<String> {
    let Limits { fuel: limit, setup_fuel, .. } = program.limits;
    let (module, secrets) = (Arc::clone(&program.module), Arc::clone(&program.secrets));
    let limits = Limits { fuel: setup_fuel, ..program.limits };
    let generous = Program::new(module, program.settings.clone(), secrets, limits);
    let mut instance = Instance::start(&generous).ok()?;
    let mut cost = || instance.decide(input).map(|_| instance.fuel_used());
    let needed = match cost() {
        Err(fault) if fault.kind() == FaultKind::Fuel => {
            format!("more than {setup_fuel}, and may never end")
        }
        Err(_) => return None,
        Ok(first) => match cost() {
            Ok(again) if first > limit && again <= limit => format!(
                "{first}, but only {again} when asked again; move work that is done once, such as \
                 forcing a LazyLock, to `Policy::prepare`"
            ),
            _ => format!("{first}; raise the limit, or move work to `Policy::prepare`"),
        },
    };
    Some(format!(" ({limit}); the first decision to do so needed {needed}"))
}
