//! Write Remand error-handling policies in Rust.
//!
//! A policy is a type that is filled from its table's `settings` and answers each [`Failure`] with
//! a [`Decision`]. It compiles to `wasm32-unknown-unknown` for the host, and natively for its tests.
//!
//! ```
//! use remand_policy::{Backoff, Class, Decision, DecisionKind, Failure, Policy, export_policy};
//! use std::time::Duration;
//!
//! #[derive(serde::Deserialize)]
//! struct Orders {
//!     keep_bytes: usize,
//! }
//!
//! impl Policy for Orders {
//!     fn decide(&self, failure: &Failure) -> Decision {
//!         match failure.class() {
//!             Class::Transient => Decision::retry(Backoff::exponential(Duration::from_millis(100))),
//!             Class::Data if failure.code() == "sink.unique" => Decision::drop("resent by the vendor"),
//!             Class::Data => Decision::record().truncate(self.keep_bytes),
//!             Class::Fatal => Decision::escalate("needs a person"),
//!         }
//!     }
//! }
//!
//! export_policy!(Orders);
//!
//! let resent = Failure::builder(Class::Data, "sink.unique").payload("7,anvil").build();
//! assert_eq!(Orders { keep_bytes: 1024 }.decide(&resent).kind(), DecisionKind::Drop);
//! ```

#[doc(hidden)]
pub mod export;
mod host;

pub use host::log;
pub use remand_abi::{
    Backoff, Class, Column, Decision, DecisionKind, Edit, Failure, FailureBuilder, Severity,
    matches_pattern,
};

/// Decides what happens to a table's failed records.
///
/// The implementing type is deserialized from the table's `settings` when the policy loads. Mark
/// it `#[serde(deny_unknown_fields)]`, and a mistyped setting is refused then too.
///
/// A policy has no clock, randomness, files or network. Keep no state between decisions either:
/// the host runs several instances and replaces them at will.
pub trait Policy: serde::de::DeserializeOwned + 'static {
    /// Set this in a policy that masks data. The host then stores no part of a record but what
    /// [`Decision::redact_payload`] and [`Decision::redact_message`] hand it, even when the policy
    /// faults before it can answer.
    const REDACTS: bool = false;

    /// Refuses settings that have the right types and still make no sense. The text is shown to
    /// whoever wrote the config.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Does work that decisions need only once, such as compiling a regular expression, and keeps
    /// the result in a `#[serde(skip)]` field. It runs after [`check`](Self::check), whenever an
    /// instance starts, under `limits.setup_fuel`. An error refuses the settings.
    ///
    /// A `LazyLock` would spend one decision's fuel instead, unless it is forced here.
    fn prepare(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// Decides one failure. A panic is a fault: the record is kept, with the panic's text and place.
    fn decide(&self, failure: &Failure) -> Decision;
}

/// Makes a [`Policy`] the one that this crate's WebAssembly module exports.
#[macro_export]
macro_rules! export_policy {
    ($policy:ty) => {
        $crate::export_with_reader!($policy, $crate::export::read_settings);
    };
}

/// For the simplest built-in policies, which every command compiles as it starts. Without a JSON
/// parser, a module has a quarter of the code.
#[doc(hidden)]
#[macro_export]
macro_rules! export_with_reader {
    ($policy:ty, $read:expr) => {
        const _: () = {
            ::std::thread_local! {
                static EXPORT: ::std::cell::RefCell<$crate::export::Export<$policy>> =
                    ::std::cell::RefCell::default();
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn remand_abi_v1() {}

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn remand_buffer(len: usize) -> *mut u8 {
                EXPORT.with_borrow_mut(|export| export.buffer(len))
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn remand_configure(len: usize) -> u64 {
                EXPORT.with_borrow_mut(|export| export.configure(len, $read))
            }

            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            extern "C" fn remand_decide(_len: usize) -> u64 {
                EXPORT.with_borrow_mut(|export| export.decide())
            }

            // Natively nothing calls these, and the policy would count as dead code.
            let _ = (remand_abi_v1, remand_buffer, remand_configure, remand_decide);
        };
    };
}
