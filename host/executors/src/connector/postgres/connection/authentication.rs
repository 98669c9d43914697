//! `require_auth`: the ways in which a server may have us log in.

use super::parameters::Parameters;

const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

/// The server asked for a login that we do not give.
#[derive(Debug, thiserror::Error)]
pub(super) enum Declined {
    #[error(
        "the server's way to log in is `{0}`, which require_auth does not allow; change one of the two"
    )]
    Forbidden(&'static str),
    #[error("the server's way to log in is `{0}`, which is not supported; use scram-sha-256")]
    Unsupported(&'static str),
    #[error("the server asks for a password; put it in the URL, in PGPASSWORD or in ~/.pgpass")]
    NoPassword,
}

#[derive(Clone)]
pub(super) struct AllowedMethods(Vec<&'static str>);

impl AllowedMethods {
    pub(super) fn new(parameters: &Parameters) -> Result<AllowedMethods, String> {
        let listed = parameters.list("require_auth")?;
        let excluded: Option<Vec<&str>> = listed.iter().map(|it| it.strip_prefix('!')).collect();
        let (names, are_allowed) = excluded.map_or((listed, true), |names| (names, false));
        if !names.iter().all(|name| METHODS.contains(name)) {
            let expected = format!("some of {}, all with `!` or all without", METHODS.join(", "));
            return Err(parameters.invalid("require_auth", &expected));
        }
        let allowed = METHODS.into_iter().filter(|method| names.contains(method) == are_allowed);
        Ok(AllowedMethods(allowed.collect()))
    }

    /// Judges the body of the server's first authentication message.
    pub(super) fn judge(&self, request: &[u8], has_password: bool) -> Result<(), Declined> {
        let method = match request {
            [0, 0, 0, 0, ..] => "none",
            [0, 0, 0, 3, ..] => "password",
            [0, 0, 0, 5, ..] => "md5",
            [0, 0, 0, 7, ..] => return Err(Declined::Unsupported("gss")),
            [0, 0, 0, 9, ..] => return Err(Declined::Unsupported("sspi")),
            [0, 0, 0, 10, mechanisms @ ..] if mechanisms.starts_with(b"OAUTHBEARER\0") => {
                return Err(Declined::Unsupported("oauth"));
            }
            [0, 0, 0, 10, ..] => "scram-sha-256",
            _ => return Err(Declined::Unsupported("unknown")),
        };
        if !self.0.contains(&method) {
            return Err(Declined::Forbidden(method));
        }
        if method == "none" || has_password { Ok(()) } else { Err(Declined::NoPassword) }
    }
}
