//! Asking a server, through a second connection, what has become of a silent one.

use tokio::time::{Instant, timeout_at};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::connector::postgres::connection::handshake::Link;
use crate::connector::postgres::connection::options::Options;

/// The backends that may be ours, and have been as they are for `$3` seconds. `$1` and `$2` are the
/// process ids announced to the silent connection and to this one. If the latter is not true, there
/// is a pooler, and any backend with our names may be ours. PgBouncer can add to the last of those.
const OURS: &str = "FROM pg_stat_activity \
    WHERE usename = session_user AND datname = current_database() AND pid <> pg_backend_pid() \
    AND state_change < clock_timestamp() - make_interval(secs => $3) \
    AND CASE WHEN $2 = pg_backend_pid() THEN pid = $1 \
        ELSE state <> 'idle' AND split_part(application_name, ' - ', 1) = \
            split_part(current_setting('application_name'), ' - ', 1) END";

/// From the least hopeful to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Unreachable,
    /// The server lives, and nothing will come of our request.
    Stalled,
    Unclear,
    Working,
}

pub(super) struct Seen {
    pub(super) sign: Sign,
    pub(super) account: String,
    /// The backends that are to blame, if this wait is given up.
    pub(super) suspects: Vec<i32>,
}

/// Takes one `connect_timeout` at most.
pub(super) async fn look(options: &Options, silent: &Link, abandoned: &[i32]) -> Seen {
    let query = format!(
        "SELECT pid, state, coalesce(wait_event_type, ''), \
         CASE WHEN wait_event_type = 'Lock' THEN pg_blocking_pids(pid) ELSE '{{}}' END {OURS}"
    );
    let backends = match ask(options, silent, &query).await {
        Ok(rows) => rows,
        Err(seen) => return seen,
    };
    let seen = backends.iter().filter_map(|row| judge(row, abandoned).ok());
    seen.max_by_key(|seen| seen.sign)
        .unwrap_or_else(|| Seen::vague(Sign::Unclear, "no backend shows that it has the request"))
}

/// Frees the locks of a backend that lives, and waits for a connection that the network has lost.
/// Behind a pooler we cannot be sure which is ours, and leave this to the pooler.
pub(super) async fn end_idle_backend(options: &Options, silent: &Link) {
    let query = format!(
        "SELECT pg_terminate_backend(pid) {OURS} AND $2 = pg_backend_pid() \
         AND wait_event_type = 'Client' AND application_name = current_setting('application_name')"
    );
    let _it_may_not_be_listening = ask(options, silent, &query).await;
}

async fn ask(options: &Options, silent: &Link, query: &str) -> Result<Vec<Row>, Seen> {
    let deadline = Instant::now() + options.connect_timeout;
    let (client, link) = timeout_at(deadline, silent.route.connect(options))
        .await
        .map_err(|_| Seen::vague(Sign::Unreachable, "a new connection gets no answer either"))?
        .map_err(|_| Seen::vague(Sign::Unclear, "a new connection is refused"))?;
    let (ours, asker) = (silent.announced_pid(), link.announced_pid());
    let seconds = options.connect_timeout.as_secs_f64() / 2.0;
    let arguments: [(&(dyn ToSql + Sync), Type); 3] =
        [(&ours, Type::INT4), (&asker, Type::INT4), (&seconds, Type::FLOAT8)];
    // A pooler with no connection to spare is as silent as one whose server has stopped.
    timeout_at(deadline, link.while_answering(client.query_typed(query, &arguments)))
        .await
        .map_err(|_| {
            Seen::vague(Sign::Unclear, "a query on a new connection gets no answer either")
        })?
        .map_err(|_| Seen::vague(Sign::Unclear, "pg_stat_activity cannot be read"))
}

fn judge(backend: &Row, abandoned: &[i32]) -> Result<Seen, tokio_postgres::Error> {
    let (pid, state, waits_for): (i32, &str, &str) =
        (backend.try_get(0)?, backend.try_get(1)?, backend.try_get(2)?);
    let blockers: Vec<i32> = backend.try_get(3)?;
    let stuck_blocker = blockers.iter().find(|pid| abandoned.contains(pid));
    let (sign, doing) = match (waits_for, stuck_blocker, blockers.first()) {
        _ if state.starts_with("idle") => (Sign::Stalled, "is not working on the request".into()),
        (_, Some(blocker), _) => {
            (Sign::Stalled, format!("waits for a lock of backend {blocker}, which has stalled"))
        }
        (_, _, Some(blocker)) => (Sign::Working, format!("waits for a lock of backend {blocker}")),
        ("Lock", ..) => (Sign::Stalled, "has not woken from a wait for a lock".into()),
        // Our bytes may still be on their way.
        ("Client", ..) => (Sign::Unclear, "waits for the network".into()),
        _ => (Sign::Working, "is busy".into()),
    };
    let suspects = stuck_blocker.copied().into_iter().chain([pid]).collect();
    Ok(Seen { sign, account: format!("backend {pid} {doing}"), suspects })
}

impl Seen {
    fn vague(sign: Sign, account: &str) -> Seen {
        Seen { sign, account: account.to_owned(), suspects: Vec::new() }
    }
}
