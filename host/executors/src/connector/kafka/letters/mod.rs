//! The dead letters of Kafka Connect, Kafka Streams and Spring Kafka, and the header by which one of
//! ours is known when it comes back.

mod exception;
mod headers;
mod stamp;

pub(super) use headers::{CONNECT, Letter};
pub(super) use stamp::Stamp;
