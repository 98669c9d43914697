//! Requests between processes, over a Unix socket in the writer's directory. The directory's mode
//! keeps other users out.
//!
//! The two ends may be of different releases. [`message`] carries the bytes, and [`protocol`] says
//! what they mean.

mod address;
mod client;
mod message;
mod protocol;
mod refusal;
mod server;
mod v1;

pub(super) use client::Client;
pub(super) use server::Server;
