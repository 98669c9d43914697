//! A PostgreSQL table, loaded through COPY.
//!
//! Each write has a savepoint in its transaction, and the checkpoint is a row that commits with
//! it. Each commit carries a fresh id: after a connection is lost during COMMIT, that id says
//! whether it went through.
//!
//! A pooler may give each transaction another connection, so nothing outlives one: no prepared
//! statement, temporary table, lock or setting.

mod array;
mod attempt;
mod blame;
mod catalog;
mod checkpoints;
mod columns;
mod copy;
mod definition;
mod fit;
mod incarnation;
mod keys;
mod plan;
mod screen;
mod session;
mod settings;
mod sieve;
mod stage;
mod suspects;
mod table;
mod target;
mod writer;

pub(crate) use definition::{TableColumn, describe};
pub(crate) use settings::PostgresSettings;
