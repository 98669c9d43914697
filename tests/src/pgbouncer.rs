//! A PgBouncer of one's own.
