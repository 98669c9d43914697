//! Whether a write's error is one row's, or the set-up's.
//!
//! A SQLSTATE alone cannot say: a type's parser may report a syntax error, and a trigger may raise
//! anything. So the place where the error arose decides. Where that is not enough, other rows are
//! tried: an error that lets another row through is its own row's.

use remand::Class;
use remand_formats::{Row, Rows};
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::{Client, Error};

use super::attempt::{Attempt, fatal};
use super::catalog;
use super::target::Target;
use super::writer::{Refusal, Writer};
use crate::connector::postgres::connection;
use crate::delivery::SinkFailure;

/// How many other rows are tried before an error counts as every row's.
const WITNESSES: usize = 32;
/// Starts of the SQLSTATEs that are no row's, even if other rows pass: a missing grant, an exhausted
/// sequence, a confused session, and damage to the server.
const SET_UP: [&str; 9] = ["42501", "2200H", "08", "25", "26", "58", "F0", "XX001", "XX002"];
/// The classes with which a trigger may well refuse every row.
const RAISED_FOR_ALL: [&str; 4] = ["0A", "28", "42", "55"];

/// A column whose default comes from a sequence that has passed the end of the column's type.
const OUTGROWN_SEQUENCE: &str = "
    SELECT attname::text FROM pg_attribute
        JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
        JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
        JOIN pg_sequence ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
    WHERE attrelid = to_regclass($1) AND atttypid IN ('int2'::regtype, 'int4'::regtype)
        AND CASE WHEN has_sequence_privilege(seqrelid, 'USAGE, SELECT')
                 THEN pg_sequence_last_value(seqrelid) >= 2 ^ (8 * attlen - 1) END";

#[derive(Default)]
pub(super) struct Blame {
    /// Whether the table has taken a row in this transaction.
    has_passed: bool,
    /// Rows from all over this transaction's first refused write.
    sample: Vec<Witness>,
    /// The last row that the table took, in any transaction.
    last_taken: Option<Witness>,
}

/// A row that outlives its write.
type Witness = Vec<Option<String>>;

fn witness(row: Row<'_>) -> Witness {
    row.map(|value| value.map(str::to_owned)).collect()
}

enum Verdict {
    Row(&'static str),
    SetUp,
    Unclear,
}

impl Blame {
    pub(super) fn begin(&mut self) {
        self.has_passed = false;
        self.sample.clear();
    }

    pub(super) fn taken(&mut self, rows: Rows<'_>) {
        (self.last_taken, self.has_passed) = (rows.iter().next_back().map(witness), true);
    }

    pub(super) fn refused(&mut self, rows: Rows<'_>) {
        if self.sample.is_empty() {
            let spread = rows.iter().step_by(rows.count().div_ceil(WITNESSES).max(1));
            self.sample.extend(spread.map(witness));
        }
    }

    /// The failure that `refusal` amounts to. If it is a row's, the write has been undone.
    pub(super) async fn judge(
        &mut self,
        client: &Client,
        writer: &mut Writer,
        target: &Target,
        refusal: Refusal,
    ) -> Attempt<SinkFailure> {
        let error = match refusal {
            Refusal::Error(error) => error,
            Refusal::Discarded(row) => {
                writer.undo(client).await?;
                let message = "a trigger or a rule discarded the row; if it routes rows to other \
                               tables, set `triggers_route = true` in the sink";
                let failure = SinkFailure::new(Class::Data, "sink.rejected", message);
                return Ok(SinkFailure { row, ..failure });
            }
        };
        let failure = connection::failure(&error);
        let Some(reported) = survivable(&error, &failure) else { return Ok(failure) };
        let place = Place::of(reported, writer.copies_into());
        let code = match verdict(reported, &failure, &place) {
            Verdict::SetUp => return Ok(failure),
            Verdict::Row(code) => Some(code),
            Verdict::Unclear => None,
        };
        writer.undo(client).await?;
        check_sequences(client, reported, target).await?;
        let mut failure = in_full(&error);
        if code.is_none() && !self.another_row_passes(client, writer).await? {
            return Ok(failure);
        }

        target.name_columns(&mut failure);
        if failure.columns.is_empty() {
            failure.columns.extend(place.column.map(str::to_owned));
        }
        let code = code.unwrap_or("sink.rejected");
        Ok(SinkFailure { class: Class::Data, code, row: place.row, ..failure })
    }

    async fn another_row_passes(&mut self, client: &Client, writer: &mut Writer) -> Attempt<bool> {
        // An upsert would take it again as an update, which says nothing about inserts.
        let earlier = self.last_taken.as_ref().filter(|_| !writer.is_upsert());
        let mut witnesses = self.sample.iter().rev().chain(earlier);
        while !self.has_passed
            && let Some(row) = witnesses.next()
        {
            match writer.send(client, [row.iter().map(Option::as_deref)].into_iter(), 1).await? {
                Ok(()) => self.has_passed = true,
                Err(Refusal::Error(error)) => {
                    let failure = connection::failure(&error);
                    survivable(&error, &failure).ok_or(failure)?;
                }
                Err(Refusal::Discarded(_)) => {}
            }
            writer.undo(client).await?;
        }
        Ok(self.has_passed)
    }
}

/// A failure with the server's detail, which may quote a row.
pub(super) fn in_full(error: &Error) -> SinkFailure {
    let mut failure = connection::failure(error);
    // One that is not safe to show has its detail already.
    if failure.is_safe_to_show {
        failure.add_detail(error.as_db_error().and_then(DbError::detail));
    }
    failure
}

/// What the server said, unless it is an outage or has ended the connection.
pub(super) fn survivable<'e>(error: &'e Error, failure: &SinkFailure) -> Option<&'e DbError> {
    let goes_on = |reported: &&DbError| reported.parsed_severity() == Some(Severity::Error);
    error.as_db_error().filter(goes_on).filter(|_| failure.class != Class::Transient)
}

fn verdict(reported: &DbError, failure: &SinkFailure, place: &Place<'_>) -> Verdict {
    let is_one_of =
        |starts: &[&str]| starts.iter().any(|it| reported.code().code().starts_with(it));
    match reported.routine().unwrap_or_default() {
        _ if failure.class == Class::Data => Verdict::Row(failure.code),
        // Row-level security, which shares its SQLSTATE with a missing grant.
        "ExecWithCheckOptions" => Verdict::Row("sink.check"),
        "exec_stmt_raise" if is_one_of(&RAISED_FOR_ALL) => Verdict::Unclear,
        "exec_stmt_raise" | "exec_stmt_assert" => Verdict::Row("sink.rejected"),
        _ if is_one_of(&SET_UP) => Verdict::SetUp,
        _ if place.is_in_parser => Verdict::Row("sink.invalid"),
        _ => Verdict::Unclear,
    }
}

/// A `bigint` sequence under an `int` column runs out as a value that is out of range.
async fn check_sequences(client: &Client, reported: &DbError, target: &Target) -> Attempt<()> {
    if *reported.code() == SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        && matches!(reported.routine(), Some("int84" | "int82"))
        && let Some(row) = catalog::rows(client, OUTGROWN_SEQUENCE, &target.table).await?.pop()
    {
        let column = format!("{}.{}", target.table, connection::quoted(row.try_get(0)?));
        let problem = format!("the sequence of {column} has outgrown its type; make it bigint");
        return Err(fatal("sink.failed", problem));
    }
    Ok(())
}

/// Where in a COPY an error arose. It is known only if the server speaks English; without it, the
/// search takes longer.
#[derive(Default)]
struct Place<'e> {
    row: Option<usize>,
    column: Option<&'e str>,
    /// The column's type refused the value, and no function of a user's was running.
    is_in_parser: bool,
}

impl<'e> Place<'e> {
    /// From a context such as "COPY orders, line 7, column amount: …".
    fn of(reported: &'e DbError, table: &str) -> Place<'e> {
        let (context, lead) =
            (reported.where_().unwrap_or_default(), format!("COPY {table}, line "));
        let Some(place) = context.lines().find_map(|line| line.strip_prefix(&lead)) else {
            return Place::default();
        };
        let (line, rest) = place.split_at(place.bytes().take_while(u8::is_ascii_digit).count());
        let column = rest.strip_prefix(", column ").and_then(|rest| rest.split_once(": "));
        Place {
            row: line.parse::<usize>().ok().and_then(|line| line.checked_sub(1)),
            column: column.map(|(column, _)| column),
            is_in_parser: column.is_some() && context.starts_with(&lead),
        }
    }
}
