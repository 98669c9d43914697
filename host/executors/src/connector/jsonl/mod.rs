//! A JSON Lines file as a sink.

mod journal;
mod sink;

pub(crate) use sink::JsonLinesSink;
