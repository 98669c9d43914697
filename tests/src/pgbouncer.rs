//! A PgBouncer of one's own.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Finished, Postgres, Running, free_port, wait_until};

/// PgBouncer refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65534;

/// A pooler on loopback, in front of one server. It knows that server's superuser.
#[derive(Debug)]
pub struct PgBouncer {
    _process: Running,
    _dir: TempDir,
    /// Its port.
    pub port: u16,
}

impl PgBouncer {
    /// Starts one in the `session`, `transaction` or `statement` mode, and waits until it answers.
    /// `settings` are more lines for the `[pgbouncer]` section, such as `default_pool_size = 1`.
    pub fn new(server: &Postgres, mode: &str, settings: &str) -> PgBouncer {
        let (dir, port) = (TempDir::new().expect("a scratch directory"), free_port());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = plain\nauth_file = users\nadmin_users = postgres\n\
             pool_mode = {mode}\n{settings}\n",
            server.port
        );
        let users = format!("\"postgres\" \"{}\"\n", Postgres::PASSWORD);
        let mut command = Command::new("pgbouncer");
        command.arg("config").current_dir(dir.path()).stderr(Stdio::null());
        let as_nobody = rustix::process::geteuid().is_root();
        for (name, contents) in [("config", config), ("users", users)] {
            fs::write(dir.path().join(name), contents).expect("the directory can be written");
        }
        if as_nobody {
            chown(dir.path(), Some(NOBODY), Some(NOBODY)).expect("root may give files away");
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process = Running::start(&mut command);
        wait_until("PgBouncer answers", || {
            assert!(!process.has_ended(), "PgBouncer refused these settings: {settings}");
            Finished::of(psql(port, "pgbouncer").args(["-c", "SHOW VERSION"])).code == Some(0)
        });
        PgBouncer { _process: process, _dir: dir, port }
    }

    /// The superuser's URL, through the pooler.
    pub fn url(&self) -> String {
        url(self.port, "postgres")
    }

    /// `psql`, connected through the pooler and quiet.
    pub fn psql(&self) -> Command {
        psql(self.port, "postgres")
    }

    /// Runs a command of the pooler's console, such as `RECONNECT`, and returns its rows.
    #[track_caller]
    pub fn admin(&self, command: &str) -> String {
        let mut console = psql(self.port, "pgbouncer");
        Finished::of(console.args(["-c", command])).exits(0).out.trim_end().to_owned()
    }
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://postgres:{}@127.0.0.1:{port}/{database}", Postgres::PASSWORD)
}

fn psql(port: u16, database: &str) -> Command {
    let mut psql = Command::new("psql");
    psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", &url(port, database)]);
    psql
}
