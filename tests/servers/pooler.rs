//! PostgreSQL behind PgBouncer.
