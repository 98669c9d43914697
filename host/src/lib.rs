//! An error-handling policy engine for data executors.
//!
//! An executor hands Remand a record that failed. The WebAssembly policy attached to the record's
//! table answers drop, retry, record or escalate; Remand checks that answer against its own limits
//! and carries it out.
//!
//! ```
//! use remand::{Attempts, Class, Config, Engine, Failure, Filter, Outcome};
//!
//! # let scratch = tempfile::tempdir()?;
//! let mut config = Config::default(); // or Config::load("remand.toml")?
//! # config.store.path = scratch.path().join("errors");
//! let engine = Engine::open(config)?;
//! let orders = engine.table("orders")?;
//!
//! let failure = Failure::new(Class::Data, "cast.invalid", "amount is not a number")
//!     .payload("7,anvil,n/a")
//!     .column("amount", "n/a");
//! match orders.handle(&failure, &mut Attempts::new())? {
//!     Outcome::Dropped | Outcome::Recorded(_) => {}
//!     Outcome::Retry(retry) => println!("again in {:?}", retry.after()),
//!     Outcome::Escalated(escalation) => return Err(escalation.into()),
//! }
//! engine.sync()?; // Only now may the source's offset move.
//!
//! let rows: Vec<_> = engine.errors().rows(&Filter::new()).collect::<Result<_, _>>()?;
//! assert_eq!(rows[0].payload.as_deref(), Some(&b"7,anvil,n/a"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | settle one failure | [`Table::handle`] |
//! | run a whole retry loop on tokio | [`Table::run`], [`Table::run_batch`] |
//! | retry one record without stopping the rest | [`Parking`] |
//! | commit a source safely | [`Engine::sync`], [`Table::rewind`] |
//! | run in the actors of a stream engine, with or without a disk | [`Operator`], [`BatchRun`] |
//! | take policies from a catalog | [`Engine::prepare`], [`Engine::attach`] |
//! | read and tidy the error table | [`ErrorTable`], [`Replay`] |
//! | group rows into causes | [`ErrorTable::causes`], [`Fingerprint`] |
//! | lay rows out as a table | [`Field`] |
//! | keep small values of your own in the store | [`Shelf`] |
//! | try a policy with no store | [`Policy`] |
//!
//! All that this documentation shows works in every later release. Items that it hides are for
//! Remand's own executors, and may change.

mod attempts;
mod batch;
mod config;
mod effect;
mod engine;
mod envelope;
mod error;
mod error_table;
mod failure;
mod field;
mod filter;
mod fingerprint;
mod forward;
mod guard;
mod mark;
mod outcome;
mod policy;
mod profile;
mod registry;
mod repair;
mod row;
mod sandbox;
mod saved;
mod services;
mod shadow;
mod shutdown;
mod status;
mod store;
mod summary;
mod table;
mod text;

pub use attempts::Attempts;
pub use batch::BatchSearch;
pub use config::{
    BudgetConfig, Config, Isolation, LimitsConfig, OnPolicyFault, RetryConfig, Setting, Size,
    StoreConfig, TableConfig, WhenFull,
};
pub use engine::Engine;
pub use envelope::{Envelope, Header};
pub use error::Error;
pub use error_table::{ErrorTable, Rows};
pub use failure::{Context, Failure, Origin};
pub use field::{Field, FieldKind};
pub use filter::Filter;
pub use fingerprint::Fingerprint;
pub use forward::{ForwardTarget, Forwarder};
pub use mark::Mark;
pub use outcome::{Escalation, EscalationKind, Outcome, Retry};
pub use policy::{ModuleInfo, Policy, Trial};
pub use profile::Profile;
pub use remand_abi::{Backoff, Class, Decision, DecisionKind, Edit, Severity};
pub use repair::{FieldChange, Repair};
pub use row::{Column, Row, RowId, Status};
pub use sandbox::{Fault, FaultKind, leave_signals_alone};
pub use shadow::{Disagreement, DisagreementExample};
pub use status::{Counts, TableStatus, WriterStatus};
pub use store::{Shelf, ShelfLock};
pub use summary::{Cause, CauseRows, Summary, TableRows};
pub use table::{BatchReport, BatchRun, Checkpoint, Operator, Parking, Replay, Table};

/// The decoders that read bytes from disk or from a policy, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub use store::fuzz;
