//! TLS as libpq's parameters ask for it.

mod certificate;
mod chain;
mod files;
mod name;
mod revocation;
mod verifier;

use std::path::PathBuf;
use std::sync::Arc;

use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{CertificateError, ClientConfig, SupportedProtocolVersion};

use self::verifier::{Trust, Verifier};
use super::parameters::Parameters;
use super::socket::Host;

/// `sslmode`, from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct Tls {
    pub(super) mode: Mode,
    /// Whether the handshake starts without asking first.
    pub(super) is_direct: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
    roots: Roots,
    revocation_file: Option<PathBuf>,
    revocation_directory: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

enum Roots {
    /// Encrypts, and trusts whoever answers.
    None,
    File(PathBuf),
    System,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters, hosts: &[Host]) -> Result<Tls, String> {
        let mode = mode(parameters)?;
        let negotiations = [("postgres", false), ("direct", true)];
        let is_direct = parameters.choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if is_direct && mode < Mode::Require {
            return Err(parameters.invalid("sslmode", "require or more, for sslnegotiation=direct"));
        }
        let certificate_modes =
            [("disable", Some(false)), ("allow", Some(true)), ("require", None)];
        let sends_certificate = (parameters.choice("sslcertmode", &certificate_modes)?)
            .unwrap_or(Some(true))
            .ok_or_else(|| parameters.unsupported("sslcertmode", "use allow or disable"))?;

        // A Unix socket is never encrypted.
        let mut remote = hosts.iter().filter(|host| !host.is_socket()).peekable();
        let is_used = mode > Mode::Disable && remote.peek().is_some();
        if mode == Mode::VerifyFull && !remote.all(|host| host.is_named) {
            return Err("has a hostaddr and no host, which sslmode=verify-full must check".into());
        }
        let file = |name, default| parameters.path(name).or_else(|| parameters.in_home(default));
        let revocation_directory = parameters.path("sslcrldir");
        let tls = Tls {
            mode,
            is_direct,
            versions: versions(parameters)?,
            sends_name: parameters.integer("sslsni")? != Some(0),
            roots: if is_used { roots(parameters, mode)? } else { Roots::None },
            revocation_file: match revocation_directory {
                Some(_) => parameters.path("sslcrl"),
                None => file("sslcrl", ".postgresql/root.crl"),
            },
            revocation_directory,
            certificate: file("sslcert", ".postgresql/postgresql.crt")
                .filter(|_| sends_certificate),
            key: file("sslkey", ".postgresql/postgresql.key"),
        };
        // The weaker modes may never need the files.
        if is_used && mode >= Mode::Require {
            tls.client_config()?;
        }
        Ok(tls)
    }

    /// Reads the files each time, as certificates are rotated.
    pub(super) fn client_config(&self) -> Result<ClientConfig, String> {
        #[allow(
            deprecated,
            reason = "the other provider needs CMake to install, for post-quantum key exchange"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier {
            trust: self.trust()?,
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let identity = (self.certificate.as_deref().filter(|path| path.exists()))
            .map(|certificate| files::identity(certificate, self.key.as_deref(), &provider))
            .transpose()?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|cause| format!("asks for TLS that cannot be had: {cause}"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols.extend(self.is_direct.then(|| b"postgresql".to_vec()));
        Ok(config)
    }

    fn trust(&self) -> Result<Option<Trust>, String> {
        let (file, directory) = (&self.revocation_file, &self.revocation_directory);
        Ok(match &self.roots {
            Roots::None => None,
            Roots::System => Some(Trust::public(rustls_native_certs::load_native_certs().certs)),
            Roots::File(path) => Some(Trust::private(
                files::certificates("sslrootcert", path)?,
                files::revocation_lists(file.as_deref(), directory.as_deref())?,
            )),
        })
    }
}

fn mode(parameters: &Parameters) -> Result<Mode, String> {
    let modes = [
        ("disable", Mode::Disable),
        ("allow", Mode::Allow),
        ("prefer", Mode::Prefer),
        ("require", Mode::Require),
        ("verify-ca", Mode::VerifyCa),
        ("verify-full", Mode::VerifyFull),
    ];
    let default = if wants_system_roots(parameters) { Mode::VerifyFull } else { Mode::Prefer };
    Ok(parameters.choice("sslmode", &modes)?.unwrap_or(default))
}

fn wants_system_roots(parameters: &Parameters) -> bool {
    parameters.bytes("sslrootcert").is_some_and(|value| value == "system")
}

fn roots(parameters: &Parameters, mode: Mode) -> Result<Roots, String> {
    let file =
        parameters.path("sslrootcert").or_else(|| parameters.in_home(".postgresql/root.crt"));
    match file.filter(|_| !wants_system_roots(parameters)) {
        Some(path) if mode >= Mode::Require || path.exists() => Ok(Roots::File(path)),
        None if mode == Mode::VerifyFull => {
            match ["sslcrl", "sslcrldir"].into_iter().find(|it| parameters.bytes(it).is_some()) {
                Some(name) => Err(parameters.unsupported(name, "it needs a file in sslrootcert")),
                None => Ok(Roots::System),
            }
        }
        // Anyone can get a certificate from the system's authorities, for some name.
        None if wants_system_roots(parameters) => {
            Err(parameters.invalid("sslmode", "verify-full, for sslrootcert=system"))
        }
        None if mode == Mode::VerifyCa => {
            Err("has sslmode=verify-ca and no root certificate; name \
            one in sslrootcert, put one in ~/.postgresql/root.crt, or use verify-full"
                .into())
        }
        _ => Ok(Roots::None),
    }
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |name, default| {
        let known = [("", default), ("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        parameters.choice(name, &known).map(|given| given.unwrap_or(default))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let ours = [(2, &TLS12), (3, &TLS13)].into_iter();
    let versions: Vec<_> = ours.filter(|it| allowed.contains(&it.0)).map(|it| it.1).collect();
    if versions.is_empty() {
        let expected = "TLSv1.2 or later, and no earlier than ssl_min_protocol_version";
        return Err(parameters.invalid("ssl_max_protocol_version", expected));
    }
    Ok(versions)
}

/// Why a handshake failed, and the way out.
pub(super) fn explain(error: &rustls::Error) -> String {
    use CertificateError as Cause;
    const KINDS: &str =
        "RSA of 2,048 bits or more, ECDSA on P-256 or P-384, or Ed25519, with SHA-2";
    let rustls::Error::InvalidCertificate(cause) = error else {
        return format!("{error}; Remand speaks TLS 1.2 and 1.3, and knows {KINDS}");
    };
    let problem = match cause {
        Cause::UnknownIssuer => "is from no trusted authority; name its own in sslrootcert",
        Cause::Expired | Cause::ExpiredContext { .. } => "has expired, or its authority's has",
        Cause::Revoked => "is revoked",
        Cause::UnknownRevocationStatus => "has an authority with no current list in sslcrl",
        Cause::BadSignature
        | Cause::UnsupportedSignatureAlgorithmContext { .. }
        | Cause::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            &format!("has a signature that is wrong, or of another kind than {KINDS}")
        }
        Cause::Other(other) if other.0.is::<chain::LimitedNames>() => {
            &format!("is refused: {other}")
        }
        Cause::Other(other) => {
            &format!("is not as the system's roots need it ({other}); name its root in sslrootcert")
        }
        other => &format!("is refused: {other}"),
    };
    format!("the server's certificate {problem}")
}
