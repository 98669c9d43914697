//! The tests that need Apache Kafka, which `tests/run` fetches.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod changes;
mod group;
mod letters;
mod manual;
mod registry;
mod release;
mod sink;
mod source;
mod support;
