//! What the parameters mean. Each one works, has no bearing on us, or is refused by name.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::authentication::AllowedMethods;
use super::parameters::{Parameters, stored_password};
use super::socket::{Host, TcpOptions};
use super::tls::Tls;

const DEFAULT_CONNECT_TIMEOUT: u32 = 10;

/// A parameter, the values of it that we can honour, and the way out for the others.
const RESTRICTED: [(&str, &[&str], &str); 12] = [
    ("client_encoding", &["UTF8", "UTF-8", "unicode", "auto"], "remove it, as all text is UTF-8"),
    ("gssencmode", &["disable", "prefer"], "use disable, and encrypt with sslmode"),
    ("max_protocol_version", &["3.0", "3.2", "latest"], "use 3.0"),
    ("min_protocol_version", &["3.0"], "use 3.0"),
    ("oauth_client_id", &[], "log in with a password or a certificate"),
    ("oauth_client_secret", &[], "log in with a password or a certificate"),
    ("oauth_issuer", &[], "log in with a password or a certificate"),
    ("oauth_scope", &[], "log in with a password or a certificate"),
    ("replication", &["0", "false", "no", "off"], "remove it"),
    ("scram_client_key", &[], "give the password"),
    ("scram_server_key", &[], "give the password"),
    ("sslkeylogfile", &[], "remove it"),
];

pub(super) struct Options {
    pub(super) hosts: Vec<Host>,
    pub(super) shuffles_hosts: bool,
    pub(super) wanted: Wanted,
    pub(super) connect_timeout: Duration,
    pub(super) tcp: TcpOptions,
    pub(super) tls: Tls,
    pub(super) methods: AllowedMethods,
    login: Config,
    passfile: Option<PathBuf>,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Options {
    pub(super) fn new(parameters: &Parameters) -> Result<Options, String> {
        for (name, honoured, way_out) in RESTRICTED {
            let is_honoured = |value| honoured.iter().any(|it| it.eq_ignore_ascii_case(value));
            if !parameters.text(name)?.is_none_or(is_honoured) {
                return Err(parameters.unsupported(name, way_out));
            }
        }
        let hosts = Host::all(parameters)?;
        if parameters.bytes("requirepeer").is_some() && hosts.iter().any(Host::is_socket) {
            let way_out = "keep the socket in a directory that only the server's user can write";
            return Err(parameters.unsupported("requirepeer", way_out));
        }
        let wanted = [
            ("any", Wanted::Any),
            ("read-write", Wanted::ReadWrite),
            ("read-only", Wanted::ReadOnly),
            ("primary", Wanted::Primary),
            ("standby", Wanted::Standby),
            ("prefer-standby", Wanted::PreferStandby),
        ];
        let shuffles = [("disable", false), ("random", true)];
        let seconds = parameters.positive("connect_timeout")?.unwrap_or(DEFAULT_CONNECT_TIMEOUT);
        Ok(Options {
            shuffles_hosts: parameters.choice("load_balance_hosts", &shuffles)?.unwrap_or(false),
            wanted: parameters.choice("target_session_attrs", &wanted)?.unwrap_or(Wanted::Any),
            connect_timeout: Duration::from_secs(seconds.into()),
            tcp: TcpOptions::new(parameters)?,
            tls: Tls::new(parameters, &hosts)?,
            methods: AllowedMethods::new(parameters)?,
            login: login(parameters)?,
            passfile: parameters.path("passfile").or_else(|| parameters.in_home(".pgpass")),
            hosts,
        })
    }

    /// What to log in with. The password file is read each time, as passwords are rotated.
    pub(super) fn login(&self, host: &Host) -> Config {
        let mut login = self.login.clone();
        if let (None, Some(path)) = (login.get_password(), &self.passfile) {
            let (port, user) = (host.port.to_string(), login.get_user().unwrap_or_default());
            let database = login.get_dbname().unwrap_or(user);
            let wanted = [host.name_in_password_file(), &port, database, user];
            if let Some(password) = stored_password(path, wanted) {
                login.password(password);
            }
        }
        login
    }
}

fn login(parameters: &Parameters) -> Result<Config, String> {
    let mut login = Config::new();
    match parameters.text("user")? {
        Some(user) => login.user(user),
        None => login.user(whoami::username().map_err(|_| "names no user; add one")?),
    };
    if let Some(password) = parameters.bytes("password") {
        login.password(password.as_bytes());
    }
    if let Some(database) = parameters.text("dbname")? {
        login.dbname(database);
    }
    if let Some(options) = parameters.text("options")? {
        login.options(options);
    }
    let fallback = parameters.text("fallback_application_name")?;
    login.application_name(parameters.text("application_name")?.or(fallback).unwrap_or("remand"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.choice("channel_binding", &bindings)? {
        login.channel_binding(binding);
    }
    Ok(login)
}
