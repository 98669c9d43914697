//! The page of `remand ui` and its HTTP API, thin over `remand_service`. This crate is part of the
//! command, and its API is not stable; that of `openapi.json` is.
//!
//! A request passes the `guard`, and is then for one of the `assets`, or for one of the `routes`.
//! The page itself is in `page/`, as the browser runs it.

mod app;
mod assets;
mod extract;
mod guard;
mod plans;
mod problem;
mod routes;
mod server;

pub use server::{Options, Server};
