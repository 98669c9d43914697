//! PostgreSQL's errors as failures, by SQLSTATE. Only a pooler's are told by their message.

use std::error::Error as _;

use remand::Class::{self, Data, Fatal, Transient};
use tokio_postgres::error::{DbError, SqlState};

use crate::delivery::SinkFailure;

/// The first prefix that matches wins. What is not here is fatal.
const CAUSES: &[(&str, Class, &str)] = &[
    ("23502", Data, "sink.not_null"),
    ("23503", Data, "sink.foreign_key"),
    ("23505", Data, "sink.unique"),
    ("23514", Data, "sink.check"),
    ("23P01", Data, "sink.exclusion"),
    ("23", Data, "sink.constraint"),
    ("40002", Data, "sink.constraint"),
    ("44", Data, "sink.check"),
    // A sequence that has run out fails every row after it.
    ("2200H", Fatal, "sink.failed"),
    ("22001", Data, "sink.range"),
    ("22003", Data, "sink.range"),
    ("22008", Data, "sink.range"),
    ("22", Data, "sink.invalid"),
    ("21000", Data, "sink.invalid"),
    // An index entry that is too long, or JSON that is too deep.
    ("54000", Data, "sink.range"),
    ("54001", Data, "sink.range"),
    // A trigger's RAISE EXCEPTION.
    ("P0001", Data, "sink.rejected"),
    ("40P01", Transient, "sink.deadlock"),
    ("40001", Transient, "sink.serialization"),
    ("40", Transient, "sink.unavailable"),
    ("55P03", Transient, "sink.timeout"),
    ("57014", Transient, "sink.timeout"),
    ("25P03", Transient, "sink.timeout"),
    ("25P04", Transient, "sink.timeout"),
    // A transaction that outlived `old_snapshot_threshold`.
    ("72000", Transient, "sink.timeout"),
    // A foreign table's server is out of reach.
    ("HV00N", Transient, "sink.unavailable"),
    ("08P01", Fatal, "sink.failed"),
    ("08", Transient, "sink.unavailable"),
    ("53", Transient, "sink.unavailable"),
    ("55006", Transient, "sink.unavailable"),
    ("57P04", Fatal, "sink.missing"),
    ("57", Transient, "sink.unavailable"),
    // A standby that is yet to be promoted.
    ("25006", Transient, "sink.unavailable"),
    ("42501", Fatal, "sink.denied"),
    ("28", Fatal, "sink.denied"),
    ("42P01", Fatal, "sink.missing"),
    ("42703", Fatal, "sink.missing"),
    ("3D", Fatal, "sink.missing"),
    ("3F", Fatal, "sink.missing"),
];

/// PgBouncer reports whatever it refuses as a protocol violation, in words that it never translates.
/// The first that a message holds wins. What is not here is fatal.
const POOLER_CAUSES: &[(&str, Class, &str)] = &[
    ("query timeout", Transient, "sink.timeout"),
    ("transaction timeout", Transient, "sink.timeout"),
    // These are waits for a connection, such as `query_wait_timeout`, and no smaller write helps.
    ("timeout", Transient, "sink.unavailable"),
    ("no more connections", Transient, "sink.unavailable"),
    ("connections exceeded", Transient, "sink.unavailable"),
    ("server conn", Transient, "sink.unavailable"),
    ("server login has been failing", Transient, "sink.unavailable"),
    ("cannot connect", Transient, "sink.unavailable"),
    ("connect failed", Transient, "sink.unavailable"),
    ("shutting down", Transient, "sink.unavailable"),
    ("is disabled", Transient, "sink.unavailable"),
    ("database removed", Transient, "sink.unavailable"),
    ("authentication failed", Fatal, "sink.denied"),
    ("no such user", Fatal, "sink.denied"),
    ("no such database", Fatal, "sink.missing"),
];

fn classify(sqlstate: &str) -> (Class, &'static str) {
    let cause = CAUSES.iter().find(|(prefix, ..)| sqlstate.starts_with(prefix));
    cause.map_or((Fatal, "sink.failed"), |(_, class, code)| (*class, code))
}

/// Whose fault an error with this SQLSTATE is.
pub fn sqlstate_class(sqlstate: &str) -> Class {
    classify(sqlstate).0
}

pub(crate) fn failure(error: &tokio_postgres::Error) -> SinkFailure {
    let Some(said) = error.as_db_error() else { return unreported(error) };
    let mut failure =
        reported(said.code().code(), said.message(), said.constraint(), said.column());
    // A detail quotes the row, and a trigger may put it anywhere.
    if failure.class == Data || said.where_().is_some() {
        failure.add_detail(said.detail());
    }
    match pooler_failure(said) {
        Some(of_pooler) => SinkFailure { attributes: failure.attributes, ..of_pooler },
        None => failure,
    }
}

/// An error of the server's, without its detail.
pub(crate) fn reported(
    sqlstate: &str,
    message: &str,
    constraint: Option<&str>,
    column: Option<&str>,
) -> SinkFailure {
    let (class, code) = classify(sqlstate);
    let mut failure = SinkFailure::new(class, code, message);
    failure.attributes.push(("sqlstate", sqlstate.to_owned()));
    failure.attributes.extend(constraint.map(|name| ("constraint", name.to_owned())));
    failure.columns.extend(column.map(str::to_owned));
    failure
}

fn pooler_failure(reported: &DbError) -> Option<SinkFailure> {
    // PostgreSQL itself always names the routine that raised an error.
    if *reported.code() != SqlState::PROTOCOL_VIOLATION || reported.routine().is_some() {
        return None;
    }
    let message = reported.message();
    if message.contains("statement pooling") {
        let message = "the pooler is in statement mode, which allows no transactions; \
                       set its pool_mode to transaction or session, or connect past it";
        return Some(SinkFailure::new(Fatal, "sink.connection", message));
    }
    let (_, class, code) = POOLER_CAUSES.iter().find(|(words, ..)| message.contains(words))?;
    Some(SinkFailure::new(*class, code, format!("the pooler says: {message}")))
}

/// The server said nothing: the network failed, or the two sides could not agree.
fn unreported(error: &tokio_postgres::Error) -> SinkFailure {
    let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let is_tls =
        io.and_then(std::io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>());
    let message = match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    };
    match (io.is_some() && !is_tls) || error.is_closed() {
        true => SinkFailure::new(Transient, "sink.unavailable", message),
        false => SinkFailure::new(Fatal, "sink.connection", message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The driver's constants are generated from PostgreSQL's `errcodes.txt`.
    #[test]
    fn the_states_that_matter_have_their_class() {
        let class = |state: &SqlState| sqlstate_class(state.code());
        let data = [
            SqlState::UNIQUE_VIOLATION,
            SqlState::FOREIGN_KEY_VIOLATION,
            SqlState::NOT_NULL_VIOLATION,
            SqlState::CHECK_VIOLATION,
            SqlState::EXCLUSION_VIOLATION,
            SqlState::STRING_DATA_RIGHT_TRUNCATION,
            SqlState::UNTRANSLATABLE_CHARACTER,
            SqlState::T_R_INTEGRITY_CONSTRAINT_VIOLATION,
            SqlState::RAISE_EXCEPTION,
        ];
        let transient = [
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::CONNECTION_FAILURE,
            SqlState::ADMIN_SHUTDOWN,
            SqlState::CRASH_SHUTDOWN,
            SqlState::CANNOT_CONNECT_NOW,
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::READ_ONLY_SQL_TRANSACTION,
        ];
        let fatal = [
            SqlState::UNDEFINED_TABLE,
            SqlState::UNDEFINED_COLUMN,
            SqlState::INSUFFICIENT_PRIVILEGE,
            SqlState::INVALID_PASSWORD,
            SqlState::DATABASE_DROPPED,
            SqlState::SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
            SqlState::INTERNAL_ERROR,
        ];
        for (states, right) in [(&data[..], Data), (&transient, Transient), (&fatal, Fatal)] {
            states.iter().for_each(|state| assert_eq!(class(state), right, "{state:?}"));
        }
    }

    #[test]
    fn every_whole_state_in_the_table_exists() {
        // The driver's list is older than PostgreSQL 17, which added 25P04.
        for (state, ..) in CAUSES.iter().filter(|(it, ..)| it.len() == 5 && *it != "25P04") {
            assert!(!format!("{:?}", SqlState::from_code(state)).contains("Other"), "{state}");
        }
    }
}
