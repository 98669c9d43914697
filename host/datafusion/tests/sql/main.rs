//! The guarded session as an embedder uses it, and `remand-sql` as a person does.

#![allow(clippy::unwrap_used, reason = "a failed step is a failed test")]

mod blame;
mod decisions;
mod guarded;
mod login;
mod manual;
mod oracle;
mod query;
mod release;
mod run;
mod serve;
mod store;
