//! A PostgreSQL server of one's own.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::{Finished, Running, Signal, free_port, wait_until};

/// PostgreSQL refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65534;

/// A server on loopback, in a scratch directory. Its superuser is `postgres`.
#[derive(Debug)]
pub struct Postgres {
    server: Option<Running>,
    dir: TempDir,
    as_nobody: bool,
    /// Its port.
    pub port: u16,
}

impl Postgres {
    /// The superuser's password, which tests look for in places where it must not be.
    pub const PASSWORD: &str = "pa55w0rd-marker";

    /// Creates and starts one.
    pub fn new() -> Postgres {
        let dir = TempDir::new().expect("a scratch directory");
        let as_nobody = rustix::process::geteuid().is_root();
        let mut postgres = Postgres { server: None, dir, as_nobody, port: free_port() };
        postgres.hand_over(postgres.dir.path());
        postgres.create_cluster();
        postgres.start();
        postgres
    }

    /// `initdb` takes longer than most tests, so the later servers get a copy of the first one's files.
    fn create_cluster(&self) {
        static ARCHIVE: OnceLock<Vec<u8>> = OnceLock::new();
        let tar = || {
            let mut tar = Command::new("tar");
            tar.current_dir(self.dir.path());
            tar
        };
        let archive = ARCHIVE.get_or_init(|| {
            self.add_file("password", Postgres::PASSWORD.as_bytes());
            let options =
                "-D data -U postgres -A password --pwfile password -E UTF8 --no-locale --no-sync";
            Finished::of(self.program("initdb").args(options.split(' '))).exits(0);
            tar().args(["-cS", "data"]).output().expect("tar runs").stdout
        });
        let mut unpacking = Running::start(tar().arg("-x").stdin(Stdio::piped()));
        unpacking.0.stdin.take().expect("it is piped").write_all(archive).expect("tar reads");
        assert!(unpacking.wait().success());
    }

    /// Its tables as SQL, which `psql` restores.
    pub fn dump(&self) -> String {
        let mut dump = Command::new(programs().join("pg_dump"));
        let sql = Finished::of(dump.args(["--no-owner", &self.url()])).exits(0).out;
        let is_kept = |line: &&str| {
            !["--", "\\restrict", "\\unrestrict"].iter().any(|it| line.starts_with(it))
                && !line.is_empty()
        };
        sql.lines().filter(is_kept).map(|line| format!("{line}\n")).collect()
    }

    /// A new one with the tables of a [`dump`](Self::dump), whose checkpoints fit them.
    pub fn restored(dump: &Path) -> Postgres {
        let server = Postgres::new();
        Finished::of(server.psql().arg("-f").arg(dump)).exits(0);
        // The restored tables have other OIDs. This is what a load would have noted for them.
        if server.sql("SELECT to_regclass('remand_checkpoints')") == "remand_checkpoints" {
            server.sql(
                "UPDATE remand_checkpoints SET incarnation = \
                 concat_ws(':', to_regclass(target)::oid, pg_relation_filenode(to_regclass(target)))",
            );
        }
        server
    }

    /// The superuser's URL.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", Postgres::PASSWORD, self.port)
    }

    /// `psql`, connected and quiet.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(programs().join("psql"));
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", &self.url()]).env("PGCLIENTENCODING", "UTF8");
        psql
    }

    /// Runs SQL that must succeed, and returns its rows with `|` between the fields.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        Finished::of(self.psql().args(["-c", sql])).exits(0).out.trim_end().to_owned()
    }

    /// Gives the server a private file, and returns its path.
    pub fn add_file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::write(&path, contents).expect("the scratch directory can be written");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("it is ours");
        self.hand_over(&path);
        path
    }

    /// Starts it, and waits until it answers.
    pub fn start(&mut self) {
        let options = format!("-D data -h 127.0.0.1 -p {} -k", self.port);
        let mut command = self.program("postgres");
        command.args(options.split(' ')).arg(self.socket_directory()).stderr(Stdio::null());
        self.server = Some(Running::start(&mut command));
        wait_until("PostgreSQL answers", || {
            Finished::of(self.psql().args(["-c", "SELECT 1"])).code == Some(0)
        });
    }

    /// Where its Unix socket is.
    pub fn socket_directory(&self) -> &Path {
        self.dir.path()
    }

    /// Has it read its settings, its certificate and `pg_hba.conf` again, and waits until it has.
    pub fn reload(&self) {
        let loaded = || Finished::of(self.psql().args(["-c", "SELECT pg_conf_load_time()"])).out;
        let before = loaded();
        self.server.as_ref().expect("it is running").signal(Signal::HUP);
        wait_until("PostgreSQL reloads", || ![before.as_str(), ""].contains(&loaded().as_str()));
    }

    /// Suspends all of its processes.
    pub fn freeze(&self) -> Frozen {
        // Once suspended, it starts no more children.
        let mut frozen = Frozen::new(vec![self.pid()]);
        frozen.0.append(&mut Frozen::new(self.children()).0);
        frozen
    }

    /// Suspends one of its backends.
    pub fn freeze_backend(&self, pid: &str) -> Frozen {
        let backend = self.children().into_iter().find(|child| child.to_string() == pid);
        Frozen::new(vec![backend.expect("it is a backend of this server")])
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.server.as_ref().expect("it is running").0)
    }

    fn children(&self) -> Vec<Pid> {
        let parent = format!("\nPPid:\t{}\n", self.pid());
        let child = |process: fs::DirEntry| {
            let status = fs::read_to_string(process.path().join("status")).ok()?;
            let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?);
            pid.filter(|_| status.contains(&parent))
        };
        fs::read_dir("/proc").expect("Linux has /proc").flatten().filter_map(child).collect()
    }

    /// Stops it as a crash would: at once, and with recovery to come.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::QUIT);
            server.wait();
        }
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(programs().join(name));
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.dir.path());
        command
    }

    fn hand_over(&self, path: &Path) {
        if self.as_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("root may give files away");
        }
    }
}

/// Processes that are suspended until this is dropped.
#[derive(Debug)]
#[must_use = "they go on when this is dropped"]
pub struct Frozen(Vec<Pid>);

impl Frozen {
    fn new(mut pids: Vec<Pid>) -> Frozen {
        pids.retain(|pid| kill_process(*pid, Signal::STOP).is_ok());
        Frozen(pids)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for pid in &self.0 {
            let _ = kill_process(*pid, Signal::CONT);
        }
    }
}

impl Default for Postgres {
    fn default() -> Postgres {
        Postgres::new()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

/// Debian keeps the server's programs off the path.
fn programs() -> PathBuf {
    let on_path =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let debians = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let found = on_path
        .into_iter()
        .chain(debians)
        .find(|dir| dir.join("initdb").exists() && dir.join("psql").exists());
    found.expect("PostgreSQL is installed; tests/run does that")
}
