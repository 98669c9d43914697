//! One connection, and the statements that it runs.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use remand::Class;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage, Statement};

use super::Attempt;
use super::target::{Plan, Target};
use crate::postgres::{self, Server, quoted};
use crate::sink::{Mode, Saved, SinkFailure};

/// The server starts on one piece while the next is on its way.
const PIECE: usize = 128 << 10;
const STAGE: &str = "remand_stage";
/// Deleted rows slow each later scan, and each TRUNCATE keeps a file until the commit.
const STAGED_ROWS_TO_TRUNCATE: usize = 1000;
/// Changes when the table `$1` is created anew, truncated or rewritten, and takes no grant to read.
const INCARNATION: &str =
    "concat_ws(':', to_regclass($1::text)::oid, pg_relation_filenode(to_regclass($1::text)))";

pub(super) struct Session {
    client: Client,
    target: Target,
    copy: Statement,
    upsert: Option<Upsert>,
    in_transaction: bool,
}

/// COPY cannot upsert, so rows go through a temporary table.
struct Upsert {
    all_at_once: String,
    /// For rows that share a key, which one statement may not touch twice.
    one_by_one: String,
    /// Counts the staged rows whose key is not in the table, because a trigger discarded them.
    count_discarded: String,
    rows_since_truncate: usize,
}

pub(super) struct CheckpointRow {
    pub(super) saved: Saved,
    pub(super) commit_id: String,
}

impl Session {
    pub(super) async fn open(server: &Server, plan: &Plan, mode: Mode) -> Attempt<Session> {
        let client = server.connect().await?;
        let mut target = Target::inspect(&client, plan).await?;
        if mode == Mode::Write {
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {} (target text, key text, checkpoint text NOT NULL, \
                 commit_id text NOT NULL, committed timestamptz NOT NULL, incarnation text NOT NULL, \
                 PRIMARY KEY (target, key))",
                target.checkpoints
            );
            postgres::create_table(&client, &target.checkpoints, &create).await?;
            target.has_checkpoints = true;
        }

        let (table, names) =
            (&target.table, plan.settings.columns.iter().map(|column| quoted(&column.name)));
        let columns = names.collect::<Vec<_>>().join(", ");
        let upsert = (!plan.key.is_empty()).then(|| Upsert::new(plan, &target, &columns));
        let copy = if upsert.is_some() {
            let stage = format!(
                "CREATE TEMPORARY TABLE {STAGE} AS SELECT {columns} FROM {table} WITH NO DATA; \
                 ALTER TABLE pg_temp.{STAGE} ADD remand_order bigserial"
            );
            client.batch_execute(&stage).await?;
            format!("COPY pg_temp.{STAGE} ({columns}) FROM STDIN")
        } else {
            format!("COPY {table} ({columns}) FROM STDIN")
        };
        Ok(Session {
            copy: client.prepare(&copy).await?,
            client,
            target,
            upsert,
            in_transaction: false,
        })
    }

    /// Waits for any other transaction under `key`, such as one of a process that was killed during
    /// COMMIT, and then reads the checkpoint.
    pub(super) async fn begin(&mut self, key: &str) -> Attempt<Option<CheckpointRow>> {
        let (target, checkpoints) = (self.target.table.to_string(), &self.target.checkpoints);
        if !self.in_transaction {
            let lock = xxhash_rust::xxh3::xxh3_64(format!("{target}\0{key}").as_bytes()) >> 1;
            // A deferred constraint would fail at COMMIT, where no row can be blamed.
            let begin = format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
                 SELECT pg_advisory_xact_lock({lock}); SAVEPOINT write"
            );
            self.client.batch_execute(&begin).await?;
            self.in_transaction = true;
        }
        if !self.target.has_checkpoints {
            return Ok(None);
        }
        let select = format!(
            "SELECT checkpoint, incarnation <> {INCARNATION}, commit_id FROM {checkpoints} \
             WHERE target = $1 AND key = $2"
        );
        let Some(row) = self.client.query_opt(&select, &[&target, &key]).await? else {
            return Ok(None);
        };
        let saved = Saved { checkpoint: row.try_get(0)?, is_detached: row.try_get(1)? };
        Ok(Some(CheckpointRow { saved, commit_id: row.try_get(2)? }))
    }

    pub(super) async fn saved_under(&self, prefix: &str) -> Attempt<Vec<(String, Saved)>> {
        if !self.target.has_checkpoints {
            return Ok(Vec::new());
        }
        let select = format!(
            "SELECT key, checkpoint, incarnation <> {INCARNATION} FROM {} \
             WHERE target = $1 AND starts_with(key, $2)",
            self.target.checkpoints
        );
        let rows = self.client.query(&select, &[&self.target.table.to_string(), &prefix]).await?;
        let saved = |row: tokio_postgres::Row| {
            Ok((
                row.try_get(0)?,
                Saved { checkpoint: row.try_get(1)?, is_detached: row.try_get(2)? },
            ))
        };
        rows.into_iter().map(saved).collect()
    }

    pub(super) async fn end(&mut self) -> Attempt<()> {
        self.in_transaction = false;
        Ok(self.client.batch_execute("ROLLBACK").await?)
    }

    pub(super) async fn write(&mut self, rows: &[u8], count: usize) -> Attempt<()> {
        if let Some(failure) = self.target.find_rounded_time(rows) {
            return Err(failure.into());
        }
        let failure = match self.send(rows).await {
            Ok(taken) if taken == count as u64 => None,
            Ok(_) => {
                Some(SinkFailure::new(Class::Data, "sink.rejected", "a trigger discarded the row"))
            }
            Err(error) => Some(self.describe(&error)),
        };
        if failure.as_ref().is_none_or(|failure| failure.class == Class::Data) {
            let undo = if failure.is_some() { "ROLLBACK TO write;" } else { "" };
            let clear = self.upsert.as_mut().map(|it| it.clear(count)).unwrap_or_default();
            self.client
                .batch_execute(&format!("{undo}{clear}RELEASE write; SAVEPOINT write"))
                .await?;
        }
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Returns how many of the rows the table has taken.
    async fn send(&self, rows: &[u8]) -> Result<u64, tokio_postgres::Error> {
        let mut copy = pin!(self.client.copy_in(&self.copy).await?);
        for piece in rows.chunks(PIECE) {
            copy.feed(Bytes::copy_from_slice(piece)).await?;
        }
        let copied = copy.finish().await?;
        let Some(upsert) = &self.upsert else { return Ok(copied) };
        match self.client.simple_query(&upsert.all_at_once).await {
            Ok(replies) if matches!(replies[..], [.., SimpleQueryMessage::CommandComplete(rows)] if rows == copied) =>
            {
                return Ok(copied);
            }
            Err(error) if error.code() == Some(&SqlState::CARDINALITY_VIOLATION) => {
                self.client.batch_execute(&upsert.one_by_one).await?;
            }
            result => _ = result?,
        }
        let discarded: i64 =
            self.client.query_one(&upsert.count_discarded, &[]).await?.try_get(0)?;
        Ok(copied.saturating_sub(discarded.unsigned_abs()))
    }

    pub(super) async fn commit(&mut self, key: &str, checkpoint: &str, id: &str) -> Attempt<()> {
        let upsert = format!(
            "INSERT INTO {} VALUES ($1, $2, $3, $4, now(), {INCARNATION}) ON CONFLICT (target, key) \
             DO UPDATE SET checkpoint = $3, commit_id = $4, committed = now(), incarnation = {INCARNATION}",
            self.target.checkpoints
        );
        self.client
            .execute(&upsert, &[&self.target.table.to_string(), &key, &checkpoint, &id])
            .await?;
        self.in_transaction = false;
        Ok(self.client.batch_execute("COMMIT").await?)
    }

    fn describe(&self, error: &tokio_postgres::Error) -> SinkFailure {
        let mut failure = postgres::failure(error);
        let Some(reported) = error.as_db_error() else { return failure };
        if let Some(columns) =
            reported.constraint().and_then(|name| self.target.constraints.get(name))
        {
            failure.columns.clone_from(columns);
        }
        // "COPY orders, line 7, column amount: …", if the server speaks English. Without it, the search
        // only takes longer.
        let copied = if self.upsert.is_some() { STAGE } else { &self.target.table.name };
        let lead = format!("COPY {copied}, line ");
        if let Some(place) = reported
            .where_()
            .and_then(|text| text.lines().find_map(|line| line.strip_prefix(&lead)))
        {
            let (line, rest) = place.split_at(place.bytes().take_while(u8::is_ascii_digit).count());
            failure.row = line.parse::<usize>().ok().and_then(|line| line.checked_sub(1));
            let column = rest.strip_prefix(", column ").and_then(|rest| rest.split_once(": "));
            if let Some((column, _)) = column.filter(|_| failure.columns.is_empty()) {
                failure.columns.push(column.to_owned());
            }
        }
        failure
    }
}

impl Upsert {
    fn new(plan: &Plan, target: &Target, columns: &str) -> Upsert {
        let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        let names = || plan.settings.columns.iter().map(|column| &column.name);
        let key = list(&mut plan.key.iter().map(|name| quoted(name)));
        let changed = names().filter(|name| !plan.key.contains(name));
        let changes = list(&mut changed.map(|name| format!("{0} = excluded.{0}", quoted(name))));
        let action = match plan.version.as_deref().map(quoted) {
            _ if changes.is_empty() => "NOTHING".to_owned(),
            Some(version) => format!(
                "UPDATE SET {changes} WHERE remand_old.{version} IS NULL OR remand_old.{version} <= excluded.{version}"
            ),
            None => format!("UPDATE SET {changes}"),
        };
        let insert = |rows: &str| {
            let table = &target.table;
            format!(
                "INSERT INTO {table} AS remand_old ({columns}) OVERRIDING SYSTEM VALUE {rows} ON CONFLICT ({key}) DO {action}"
            )
        };
        let staged = format!("SELECT {columns} FROM pg_temp.{STAGE} ORDER BY remand_order");
        let fields = list(&mut names().map(|name| format!("remand_row.{}", quoted(name))));
        let each = format!(
            "#variable_conflict use_column\nDECLARE remand_row record; BEGIN FOR remand_row IN {staged} LOOP {}; END LOOP; END",
            insert(&format!("VALUES ({fields})"))
        );
        let each = each.replace('\\', "\\\\").replace('\'', "''");
        let on_key = |condition: fn(&str) -> String| {
            plan.key.iter().map(|name| condition(&quoted(name))).collect::<Vec<_>>().join(" AND ")
        };
        Upsert {
            all_at_once: format!("SAVEPOINT upsert; {}", insert(&staged)),
            one_by_one: format!("ROLLBACK TO upsert; DO E'{each}'"),
            count_discarded: format!(
                "SELECT count(*) FROM pg_temp.{STAGE} s WHERE {} AND NOT EXISTS (SELECT FROM {} t WHERE {})",
                on_key(|name| format!("s.{name} IS NOT NULL")),
                target.table,
                on_key(|name| format!("t.{name} = s.{name}")),
            ),
            rows_since_truncate: 0,
        }
    }

    /// The statement that empties the stage after a write of `rows`.
    fn clear(&mut self, rows: usize) -> String {
        self.rows_since_truncate += rows;
        if self.rows_since_truncate < STAGED_ROWS_TO_TRUNCATE {
            return format!("DELETE FROM pg_temp.{STAGE};");
        }
        self.rows_since_truncate = 0;
        format!("TRUNCATE pg_temp.{STAGE};")
    }
}
