//! Getting a run's error rows to the fleet's table.
//!
//! The connection to PostgreSQL belongs to the executors, which this program does not link. So
//! `remand errors forward` does the work, once the run has closed its writer.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use remand_terminal::command::{Exit, Result, StopSignals};
use remand_terminal::tell;
use tokio::runtime;

const PROGRAM: &str = "remand";

/// Rows that cannot be forwarded wait in the store, and the run has still succeeded.
pub(crate) fn forward(config: &Path, writer: &str) -> Result {
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    let forwarded = runtime.and_then(|runtime| runtime.block_on(supervise(config, writer)));
    let cause = match forwarded {
        Ok(Ended::Done) => return Ok(()),
        Ok(Ended::Signalled(signal)) => {
            return Err(Exit::Signalled(signal, "interrupted while forwarding error rows"));
        }
        Ok(Ended::Failed(said)) => said,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            format!("`{PROGRAM}` is neither beside remand-sql nor in the PATH")
        }
        Err(cause) => format!("{PROGRAM}: {cause}"),
    };
    tell(format_args!(
        "note: error rows stay in the store until the next run or `remand errors forward`: {cause}"
    ));
    Ok(())
}

enum Ended {
    Done,
    /// With the command's last words.
    Failed(String),
    Signalled(u8),
}

async fn supervise(config: &Path, writer: &str) -> io::Result<Ended> {
    let mut stop = StopSignals::listen()?;
    let (mut errors, their_end) = io::pipe()?;
    let mut child = start(config, writer, their_end.into())?;
    let said = tokio::task::spawn_blocking(move || {
        let mut said = Vec::new();
        errors.read_to_end(&mut said).map(|_| String::from_utf8_lossy(&said).into_owned())
    });
    tokio::select! {
        said = said => {
            let (status, said) = (child.wait()?, said??);
            let complaint = said.lines().rev().find_map(|line| line.strip_prefix("error: "));
            Ok(match status.success() {
                true => Ended::Done,
                false => Ended::Failed(complaint.map_or_else(|| status.to_string(), str::to_owned)),
            })
        }
        signal = stop.recv() => {
            child.kill()?;
            child.wait().map(|_| Ended::Signalled(signal))
        }
    }
}

fn start(config: &Path, writer: &str, errors: Stdio) -> io::Result<Child> {
    let beside_us = std::env::current_exe().map(|us| us.with_file_name(PROGRAM));
    let program = beside_us.ok().filter(|it| it.is_file()).unwrap_or(PathBuf::from(PROGRAM));
    Command::new(program)
        .arg("--config")
        .arg(config)
        .args(["errors", "forward", "--writer", writer])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(errors)
        .spawn()
}
