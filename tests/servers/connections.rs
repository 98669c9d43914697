//! Reaching PostgreSQL: URLs, TLS, and servers that stop answering.

mod beside_psql;
mod parameters;
mod tls;
mod waits;
