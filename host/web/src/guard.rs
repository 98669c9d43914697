//! Who may ask, and what a browser may do with the answer.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::problem::{Problem, Result};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Guard {
    pub(crate) token: String,
    pub(crate) address: SocketAddr,
    /// The names by which it is reached, beside its address.
    pub(crate) hosts: Vec<String>,
}

impl Guard {
    /// Another site can point its own name at this address, so an unknown name is refused. The
    /// port is not looked at, as a tunnel changes it.
    fn knows(&self, host: &str) -> bool {
        let listening = self.address.ip();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            _ if self.hosts.iter().any(|it| it.eq_ignore_ascii_case(host)) => true,
            Ok(ip) => ip.is_loopback() || ip == listening || listening.is_unspecified(),
            Err(_) => host.eq_ignore_ascii_case("localhost"),
        }
    }

    fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let refuse = |why| Err(Problem::new(StatusCode::FORBIDDEN, why));
        let authority = |text: &str| text.parse::<Authority>().ok().filter(|_| !text.contains('@'));
        let host = text(headers, HOST).and_then(authority);
        let Some(host) = host.filter(|it| self.knows(it.host())) else {
            return refuse("this server does not go by that name; add it with --allow-host");
        };
        if !headers.contains_key(ORIGIN) {
            return Ok(());
        }
        let origin = text(headers, ORIGIN).and_then(|it| authority(it.split_once("://")?.1));
        // A proxy may put our own address in `Host`.
        let is_named =
            |it: &Authority| self.hosts.iter().any(|name| name.eq_ignore_ascii_case(it.host()));
        match origin {
            Some(origin) if origin == host || is_named(&origin) => Ok(()),
            _ => refuse(
                "a page of another origin may not ask; for a proxy, name it with --allow-host",
            ),
        }
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// For every request.
pub(crate) async fn same_site(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let headers = HEADERS
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

/// For all but the page's own files.
pub(crate) async fn with_token(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let given = text(request.headers(), AUTHORIZATION).and_then(|it| it.split_once(' '));
    let is_right = |(scheme, token): (&str, &str)| {
        scheme.eq_ignore_ascii_case("bearer")
            && token.as_bytes().ct_eq(guard.token.as_bytes()).into()
    };
    if given.is_some_and(is_right) {
        return next.run(request).await;
    }
    let why = "send the token that `remand ui` printed, as `Authorization: Bearer TOKEN`";
    ([(WWW_AUTHENTICATE, "Bearer")], Problem::new(StatusCode::UNAUTHORIZED, why)).into_response()
}
