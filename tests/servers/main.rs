//! The tests that need a server. `tests/run` installs those, and each test starts its own.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod again;
mod brokers;
mod conformance;
mod connections;
mod feeds;
mod fleet;
mod fleet_actions;
mod metrics;
mod parking;
mod pooler;
mod postgres;
mod privacy;
mod release;
mod stream;
mod tables;
