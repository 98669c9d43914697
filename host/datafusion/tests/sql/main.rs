//! The guarded session as an embedder uses it, and `remand-sql` as a person does.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod batches;
mod blame;
mod decisions;
mod fleet;
mod generated;
mod guarded;
mod login;
mod manual;
mod model;
mod optimizer;
mod oracle;
mod query;
mod release;
mod run;
mod serve;
mod store;
