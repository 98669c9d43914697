//! Gives one connection string to `remand` and to `psql`, and compares what becomes of each.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use remand_tests::support::{assert_has, loader_into, orders};
use remand_tests::{Finished, Postgres, Project};

use crate::postgres::server_with;

/// Each row says how its connection looked to the server.
const SETUP: &str = "
    CREATE FUNCTION seen() RETURNS text LANGUAGE sql AS $$
      SELECT concat_ws(' ', session_user,
        coalesce(version, CASE WHEN inet_server_addr() IS NULL THEN 'socket' ELSE 'plain' END),
        current_setting('test.mark', true),
        nullif(nullif(current_setting('application_name'), 'psql'), 'remand'))
      FROM pg_stat_ssl WHERE pid = pg_backend_pid() $$;
    CREATE TABLE orders (id int, name text, amount numeric(10,2), seen text DEFAULT seen())";

pub(super) struct Bench {
    pub(super) server: Postgres,
    /// It is also the home directory.
    pub(super) project: Project,
}

impl Bench {
    /// Each rule is a connection type, a role and a method. Each role's password is `secret`.
    pub(super) fn new(rules: &[(&str, &str, &str)]) -> Bench {
        let server = server_with(SETUP);
        let mut hba = "host all postgres all password\n".to_owned();
        for (kind, role, method) in rules {
            let hash = if *method == "md5" { "md5" } else { "scram-sha-256" };
            server.sql(&format!(
                "SET password_encryption = '{hash}'; DROP ROLE IF EXISTS {role}; \
                 CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'secret'"
            ));
            let from = if *kind == "local" { "" } else { "all" };
            hba += &format!("{kind} all {role} {from} {method}\n");
        }
        server.add_file("data/pg_hba.conf", hba.as_bytes());
        server.reload();
        let project = loader_into(&server, "", "");
        project.write("in.csv", orders(1, |_| false));
        fs::create_dir(project.path(".postgresql")).unwrap();
        Bench { server, project }
    }

    /// In a case, `PORT` and `SOCKET` are the server's. `NAME=value; ` in front sets a variable.
    fn prepare(&self, command: &mut Command, case: &str) -> String {
        let case = (case.replace("=PORT", &format!("={}", self.server.port)))
            .replace(":PORT", &format!(":{}", self.server.port))
            .replace(",PORT", &format!(",{}", self.server.port))
            .replace("SOCKET", self.server.socket_directory().to_str().unwrap());
        let mut parts: Vec<&str> = case.split("; ").collect();
        let string = parts.pop().unwrap();
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
            command.env_remove(name);
        }
        command.env("HOME", self.project.path("")).env("LC_ALL", "C").env("PG", string);
        command.envs([("PGHOST", "localhost"), ("PGDATABASE", "postgres")]);
        command.env("PGPORT", self.server.port.to_string());
        command.envs(parts.iter().map(|variable| variable.split_once('=').unwrap()));
        string.to_owned()
    }

    pub(super) fn psql(&self, case: &str) -> Finished {
        let mut psql = self.project.program(self.server.psql().get_program());
        let string = self.prepare(&mut psql, case);
        Finished::of(psql.args(["-XAtqw", "-c", "SELECT seen()", &string]))
    }

    pub(super) fn remand(&self, arguments: &str, case: &str) -> Finished {
        let mut remand = self.project.command(arguments);
        self.prepare(&mut remand, case);
        let done = Finished::of(remand.stdin(File::open(self.project.path("in.csv")).unwrap()));
        assert!(!done.err.contains("secret"), "{case}: {}", done.err);
        done
    }

    #[track_caller]
    pub(super) fn both_connect(&self, case: &str, seen: &str) {
        let psql = self.psql(case);
        assert_eq!(psql.out.trim(), seen, "psql, {case}: {}", psql.err);
        self.we_connect(case, seen);
    }

    #[track_caller]
    pub(super) fn both_refuse(&self, case: &str, psql_says: &str, we_say: &str) {
        let psql = self.psql(case);
        assert_ne!(psql.code, Some(0), "psql, {case}");
        assert_has(psql.err, psql_says);
        self.we_refuse(case, we_say);
    }

    #[track_caller]
    pub(super) fn only_psql_connects(&self, case: &str, we_say: &str) {
        self.psql(case).exits(0);
        self.we_refuse(case, we_say);
    }

    /// For where we differ, and for parameters that the installed `psql` may be too old for.
    #[track_caller]
    pub(super) fn we_connect(&self, case: &str, seen: &str) {
        self.remand("load t", case).exits(0);
        assert_eq!(self.server.sql("DELETE FROM orders RETURNING seen"), seen, "{case}");
    }

    /// No retry would help, so it is a fault of the config.
    #[track_caller]
    pub(super) fn we_refuse(&self, case: &str, we_say: &str) {
        self.remand("check", case).exits(2).says(we_say);
    }

    pub(super) fn write_private(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.project.write(name, contents);
        self.set_mode(name, 0o600);
    }

    pub(super) fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.project.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
}
