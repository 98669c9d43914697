//! Finding all the rows that break a constraint in one pass, where a search takes several writes for each.
//!
//! The columns of the constraints that have refused rows lately go to a temporary table, and one
//! query picks the suspects out. The server then tries to insert each suspect by itself. So every
//! failure is the server's own, and a wrong suspicion costs only time.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::SinkExt;
use remand_formats::Rows;
use tokio_postgres::{Client, Error, Row, Statement};

use super::attempt::Attempt;
use super::blame::survivable;
use super::copy::{self, Values, pieces};
use super::plan::{for_each, listed};
use super::stage::{ORDER, literal};
use super::suspects::{self, Suspicion};
use super::target::Target;
use crate::connector::postgres::connection;
use crate::delivery::SinkFailure;

const SIFTED: &str = "pg_temp.remand_sifted";
/// A search through fewer rows is as quick as to set the pass up.
const MIN_ROWS: usize = 64;
/// A constraint is left out once so many passes in a row have found no row that breaks it.
const IDLE_PASSES: u8 = 3;

#[derive(Default)]
pub(super) struct Sieve {
    /// The constraints that have refused rows, and how many passes have found no more.
    watched: BTreeMap<String, u8>,
    /// The role lacks a right, or the server a feature.
    is_impossible: bool,
}

impl Sieve {
    /// Returns whether its constraint is one that no pass has looked at lately.
    pub(super) fn watch(&mut self, refusal: &SinkFailure) -> bool {
        let is_new = |name: &&str| !self.is_impossible && !self.watched.contains_key(*name);
        let new = broken_by(refusal).filter(is_new).map(str::to_owned);
        new.map(|name| self.watched.insert(name, 0)).is_some()
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watched.is_empty()
    }

    /// Refusals of these rows, in order. It leaves the transaction as it was.
    pub(super) async fn sift(
        &mut self,
        client: &Client,
        target: &Target,
        rows: Rows<'_>,
    ) -> Attempt<Vec<SinkFailure>> {
        if self.watched.is_empty() || rows.count() < MIN_ROWS {
            return Ok(Vec::new());
        }
        let refusals = match self.pass(client, target, rows).await {
            Ok(refusals) => refusals,
            // The search finds whichever row was to blame.
            Err(error) => {
                let failure = connection::failure(&error);
                let reported = survivable(&error, &failure).ok_or(failure)?;
                self.is_impossible = reported.code().code().starts_with("42");
                Vec::new()
            }
        };
        client.batch_execute("ROLLBACK TO write").await?;

        let broken: BTreeSet<_> = refusals.iter().filter_map(broken_by).collect();
        self.watched.retain(|name, idle| {
            *idle = if broken.contains(&**name) { 0 } else { *idle + 1 };
            *idle < IDLE_PASSES && !self.is_impossible
        });
        Ok(refusals)
    }

    async fn pass(
        &self,
        client: &Client,
        target: &Target,
        rows: Rows<'_>,
    ) -> Result<Vec<SinkFailure>, Error> {
        let mut suspicions = suspects::of(client, target).await?;
        suspicions.retain(|it| self.watched.contains_key(&it.name));
        if suspicions.is_empty() {
            return Ok(Vec::new());
        }
        let is_read = |name: &String| suspicions.iter().any(|it| it.columns.contains(name));
        let narrow = Filler::prepare(client, target, is_read).await?;
        let whole = Filler::prepare(client, target, |_| true).await?;

        client.batch_execute(&set_up(target)).await?;
        narrow.fill(client, rows.iter()).await?;
        let suspects = pick(client, &suspicions).await?;
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        client.batch_execute(&format!("TRUNCATE {SIFTED}")).await?;
        whole.fill(client, suspects.iter().filter_map(|row| rows.get(*row))).await?;

        let mut refusals = Vec::new();
        for answer in client.query_typed("SELECT * FROM pg_temp.remand_try()", &[]).await? {
            let refusal = refusal(&answer, &suspects, target)?;
            // For any other constraint, the rows before it may matter.
            if broken_by(&refusal).is_some_and(|name| suspicions.iter().any(|it| it.name == name)) {
                refusals.push(refusal);
            }
        }
        Ok(refusals)
    }
}

/// The name by which a [`Suspicion`] knows what a row has broken.
fn broken_by(refusal: &SinkFailure) -> Option<&str> {
    match refusal.code {
        "sink.not_null" => refusal.columns.first().map(String::as_str),
        _ => refusal.attribute("constraint"),
    }
}

/// The temporary table, and the function that tries each of its rows and takes none.
fn set_up(Target { table, columns, .. }: &Target) -> String {
    let names = || columns.iter().map(|column| &column.name);
    let (columns, values) =
        (listed(names()), for_each(names(), ", ", |it| format!("remand_row.{it}")));
    let body = format!(
        "#variable_conflict use_column\n\
         DECLARE remand_row record; BEGIN FOR remand_row IN SELECT * FROM {SIFTED} ORDER BY {ORDER} LOOP BEGIN \
             INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({values}); RAISE 'undone'; \
         EXCEPTION WHEN integrity_constraint_violation THEN suspect := remand_row.{ORDER}; \
             GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, message = MESSAGE_TEXT, \
                 detail = PG_EXCEPTION_DETAIL, broken = CONSTRAINT_NAME, at_fault = COLUMN_NAME; \
             RETURN NEXT; \
         WHEN raise_exception THEN END; END LOOP; END"
    );
    format!(
        "SET LOCAL jit = off;
         CREATE TABLE {SIFTED} AS SELECT 0 AS {ORDER}, {columns} FROM {table} WITH NO DATA;
         CREATE FUNCTION pg_temp.remand_try()
         RETURNS TABLE (suspect int, state text, message text, detail text, broken text, at_fault text)
         LANGUAGE plpgsql AS {}",
        literal(&body)
    )
}

/// The numbers of the rows that meet any of the conditions, in order.
async fn pick(client: &Client, suspicions: &[Suspicion]) -> Result<Vec<usize>, Error> {
    // Joined by OR, the conditions would not be planned as joins.
    let select = |it: &Suspicion| {
        format!("SELECT {ORDER} FROM {SIFTED} AS remand_new WHERE {}", it.condition)
    };
    let union = suspicions.iter().map(select).collect::<Vec<_>>().join(" UNION ");
    let picked = client.query_typed_one(&format!("SELECT ARRAY({union} ORDER BY 1)"), &[]).await?;
    Ok(picked.try_get::<_, Vec<i32>>(0)?.into_iter().map(|number| number as usize).collect())
}

fn refusal(answer: &Row, suspects: &[usize], target: &Target) -> Result<SinkFailure, Error> {
    let given =
        |name| answer.try_get(name).map(|text: &str| Some(text).filter(|it| !it.is_empty()));
    let mut failure = connection::reported(
        answer.try_get("state")?,
        answer.try_get("message")?,
        given("broken")?,
        given("at_fault")?,
    );
    failure.add_detail(given("detail")?);
    target.name_columns(&mut failure);
    failure.row = suspects.get(answer.try_get::<_, i32>("suspect")? as usize).copied();
    Ok(failure)
}

/// Copies some of the declared columns into the temporary table, after each row's number.
struct Filler<'t> {
    copy: Statement,
    target: &'t Target,
    is_chosen: Vec<bool>,
}

impl<'t> Filler<'t> {
    async fn prepare(
        client: &Client,
        target: &'t Target,
        is_chosen: impl Fn(&String) -> bool,
    ) -> Result<Filler<'t>, Error> {
        let names = || target.columns.iter().map(|column| &column.name);
        let chosen = for_each(names().filter(|it| is_chosen(it)), "", |it| format!(", {it}"));
        let copy =
            copy::prepare(client, &format!("COPY {SIFTED} ({ORDER}{chosen}) FROM STDIN")).await?;
        Ok(Filler { copy, target, is_chosen: names().map(is_chosen).collect() })
    }

    async fn fill<'a>(
        &self,
        client: &Client,
        rows: impl Iterator<Item = impl Values<'a>>,
    ) -> Result<(), Error> {
        let arrays: Vec<_> =
            self.chosen(self.target.columns.iter()).map(|it| it.elements).collect();
        let mut copy = pin!(client.copy_in(&self.copy).await?);
        for piece in pieces(rows.map(|row| self.chosen(row)), true, &arrays) {
            copy.feed(piece).await?;
        }
        copy.finish().await.map(drop)
    }

    fn chosen<T>(&self, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        all.zip(&self.is_chosen).filter_map(|(it, is_chosen)| is_chosen.then_some(it))
    }
}
