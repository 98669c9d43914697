//! The PostgreSQL sink, as an append and as an upsert. A `Relay` holds its commits.

use std::process::Command;

use remand_tests::{Postgres, Project};

use super::relay::Relay;
use crate::conformance::record::Written;
use crate::conformance::sink::{Keeps, Point, Sink};

/// `taken` commits and rolls back with `orders`, and remembers what an upsert replaces.
const TABLES: &str = "
    CREATE TABLE orders (id int, key int, amount int, remark text CHECK (remark IS NULL));
    CREATE TABLE taken (turn serial, id int, amount int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO taken (id, amount) VALUES (NEW.id, NEW.amount); RETURN NULL; END $$;
    CREATE TRIGGER note AFTER INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note()";

pub(crate) struct Table {
    relay: Option<Relay>,
    server: Postgres,
    keeps: Keeps,
}

impl Table {
    pub(crate) fn append() -> Table {
        let server = Postgres::new();
        server.sql(TABLES);
        Table { relay: None, server, keeps: Keeps::All }
    }

    pub(crate) fn upsert() -> Table {
        let table = Table { keeps: Keeps::LastWritten, ..Table::append() };
        table.server.sql("ALTER TABLE orders ADD PRIMARY KEY (key)");
        table
    }
}

impl Sink for Table {
    fn empty(&mut self, project: &mut Project, may_repeat: bool) -> String {
        self.server
            .sql("DELETE FROM orders; DELETE FROM taken; DROP TABLE IF EXISTS remand_checkpoints");
        project.set_env("PG", self.server.url());
        let upsert;
        (self.keeps, upsert) = match self.keeps {
            Keeps::All => (Keeps::All, ""),
            // Only with a version does an upsert promise anything of repeats.
            _ if may_repeat => (Keeps::HighestVersion, ", key = ['key'], version = 'id'"),
            _ => (Keeps::LastWritten, ", key = ['key']"),
        };
        format!("{{ type = 'postgres', url_env = 'PG', table = 'orders'{upsert} }}")
    }

    fn keeps(&self) -> Keeps {
        self.keeps
    }

    fn refuses(&self) -> bool {
        true
    }

    fn taken(&self, _: &Project) -> Vec<Written> {
        let rows = self.server.sql("SELECT id, amount FROM taken ORDER BY turn");
        (rows.lines().map(|row| row.split_once('|').unwrap()))
            .map(|(id, amount)| Written { id: id.parse().unwrap(), amount: amount.parse().ok() })
            .collect()
    }

    fn hold_at(&mut self, point: Point, command: &mut Command) {
        let relay = self.relay.insert(Relay::start(self.server.port, point));
        let [direct, relayed] = [self.server.port, relay.port].map(|port| format!(":{port}/"));
        command.env("PG", self.server.url().replace(&direct, &relayed) + "?sslmode=disable");
    }

    fn is_holding(&self, _: &Project) -> bool {
        self.relay.as_ref().is_some_and(Relay::is_holding)
    }

    fn let_go(&mut self, _: &Project) {
        self.relay.as_ref().unwrap().let_go();
    }

    fn go_down(&mut self, _: &Project) {
        self.server.crash();
    }

    fn come_back(&mut self) {
        self.server.start();
    }

    fn is_waited_for(&self) -> bool {
        true
    }
}
