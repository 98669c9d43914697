//! libpq's parameters: from the connection string, or else its service, or else the environment.
//!
//! A problem completes a sentence that starts with the name of the URL's variable. It repeats no
//! part of the string that could be a password.

mod files;
mod syntax;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub(super) use files::stored_password;

/// Each parameter of libpq 18, and its variable.
const KNOWN: [(&str, Option<&str>); 51] = [
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    // PGCLIENTENCODING tells of the user's terminal, and not of our text.
    ("client_encoding", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssdelegation", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("gsslib", None),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    // The driver's name for `keepalives_count`.
    ("keepalives_retries", None),
    ("krbsrvname", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION")),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION")),
    ("oauth_client_id", None),
    ("oauth_client_secret", None),
    ("oauth_issuer", None),
    ("oauth_scope", None),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("replication", None),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("scram_client_key", None),
    ("scram_server_key", None),
    ("service", Some("PGSERVICE")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslcompression", None),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslkeylogfile", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslpassword", None),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
];

pub(super) struct Parameters {
    given: HashMap<&'static str, Given>,
    home: Option<PathBuf>,
}

struct Given {
    value: OsString,
    /// Where it is from, unless that is the string.
    origin: Option<&'static str>,
}

impl Parameters {
    pub(super) fn gather(text: &str) -> Result<Parameters, String> {
        let mut parameters = Parameters { given: HashMap::new(), home: std::env::home_dir() };
        // Of two values, the string's last stands, and a service's first.
        for (name, value) in syntax::parse(text)?.into_iter().rev() {
            parameters.offer(&name, value, None)?;
        }
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let service = parameters.bytes("service").map(OsStr::to_owned);
        if let Some(service) = service.or_else(|| variable("PGSERVICE")) {
            let own = variable("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| parameters.in_home(".pg_service.conf"));
            let shared =
                variable("PGSYSCONFDIR").map(|it| PathBuf::from(it).join("pg_service.conf"));
            let files: Vec<_> = own.into_iter().chain(shared.filter(|it| it.exists())).collect();
            for (name, value) in files::service(&service.to_string_lossy(), &files)? {
                parameters.offer(&name, value.into(), Some("its service"))?;
            }
        }
        for (name, origin) in KNOWN {
            if let Some(value) = origin.and_then(std::env::var_os) {
                // An empty `sslmode` is refused, where a default could weaken what was meant.
                if !value.is_empty() || name == "sslmode" {
                    parameters.offer(name, value, origin)?;
                }
            }
        }
        if let Some(value) = variable("PGREQUIRESSL").filter(|value| value == "1") {
            parameters.offer("requiressl", value, Some("PGREQUIRESSL"))?;
        }
        Ok(parameters)
    }

    /// Takes the value, unless the parameter has one.
    fn offer(
        &mut self,
        name: &str,
        value: OsString,
        origin: Option<&'static str>,
    ) -> Result<(), String> {
        let (name, value) = match name {
            "requiressl" if value == "0" => ("sslmode", "prefer".into()),
            "requiressl" if value == "1" => ("sslmode", "require".into()),
            "requiressl" => return Err("has an invalid requiressl; expected 0 or 1".into()),
            _ => (name, value),
        };
        let (name, _) =
            KNOWN.iter().find(|it| it.0 == name).ok_or_else(|| unknown(name, origin))?;
        self.given.entry(name).or_insert(Given { value, origin });
        Ok(())
    }

    /// An empty value asks for the default.
    pub(super) fn bytes(&self, name: &str) -> Option<&OsStr> {
        self.given.get(name).map(|given| given.value.as_os_str()).filter(|it| !it.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>, String> {
        let text = self.bytes(name).map(OsStr::to_str);
        text.map(|text| text.ok_or_else(|| self.invalid(name, "UTF-8"))).transpose()
    }

    pub(super) fn list(&self, name: &str) -> Result<Vec<&str>, String> {
        Ok(self.text(name)?.map_or_else(Vec::new, |text| text.split(',').collect()))
    }

    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.bytes(name).map(PathBuf::from)
    }

    pub(super) fn integer(&self, name: &str) -> Result<Option<i32>, String> {
        let parse = |text: &str| text.trim().parse().map_err(|_| self.invalid(name, "an integer"));
        self.text(name)?.map(parse).transpose()
    }

    /// Zero and less ask for the default.
    pub(super) fn positive(&self, name: &str) -> Result<Option<u32>, String> {
        Ok(self.integer(name)?.filter(|it| *it > 0).map(i32::unsigned_abs))
    }

    pub(super) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(given) = self.given.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| given.value.eq_ignore_ascii_case(word));
        chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|it| it.0).filter(|it| !it.is_empty()).collect();
            self.invalid(name, &format!("one of {}", words.join(", ")))
        })
    }

    /// A file below the home directory, if it is there.
    pub(super) fn in_home(&self, name: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(name)).filter(|path| path.exists())
    }

    pub(super) fn invalid(&self, name: &str, expected: &str) -> String {
        format!("has an invalid {}; expected {expected}", self.describe(name))
    }

    pub(super) fn unsupported(&self, name: &str, way_out: &str) -> String {
        format!("sets {} in a way that is not supported; {way_out}", self.describe(name))
    }

    fn describe(&self, name: &str) -> String {
        with_origin(name, self.given.get(name).and_then(|given| given.origin))
    }
}

fn with_origin(name: &str, origin: Option<&str>) -> String {
    origin.map_or_else(|| name.to_owned(), |origin| format!("{name} (from {origin})"))
}

fn unknown(name: &str, origin: Option<&str>) -> String {
    // Anything else is part of a malformed string, such as its password.
    if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphabetic() || b"_- ".contains(&it)) {
        return match origin {
            Some(origin) => format!("has a malformed parameter in {origin}"),
            None => syntax::MALFORMED.to_owned(),
        };
    }
    let distances = KNOWN.iter().map(|(known, _)| (strsim::osa_distance(name, known), known));
    let way_out = match distances.min().filter(|(distance, _)| *distance <= 2) {
        Some((_, known)) => format!("did you mean {known}?"),
        None => "remove it".to_owned(),
    };
    format!("has the unknown parameter {}; {way_out}", with_origin(&format!("`{name}`"), origin))
}
