//! The chain from a server's certificate to one in `sslrootcert`.
//!
//! PostgreSQL's manual makes certificates that the web's rules refuse: of version 1, or their own
//! authority. This takes those, and refuses each extension whose demands it does not check.

use std::sync::Arc;

use der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use der::oid::{AssociatedOid, ObjectIdentifier};
use rustls::pki_types::UnixTime;
use rustls::{CertificateError, OtherError};
use x509_cert::Version;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};

use super::certificate::{Algorithms, Certificate};

const MAX_LENGTH: usize = 8;
const UNDERSTOOD: [ObjectIdentifier; 4] =
    [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];

#[derive(Debug, thiserror::Error)]
#[error("its authority limits names, so it must be of version 3 with the host in subjectAltName")]
pub(super) struct LimitedNames;

/// From the server's certificate to a root. Each has signed the one before.
pub(super) fn build<'a>(
    server: &'a Certificate,
    intermediates: &'a [Certificate],
    roots: &'a [Certificate],
    now: UnixTime,
    algorithms: Algorithms,
) -> Result<Vec<&'a Certificate>, CertificateError> {
    server.check_dates(now)?;
    let mut chain = vec![server];
    if roots.contains(server) && server.fields.issuer == server.fields.subject {
        return Ok(chain);
    }
    let mut last = server;
    while chain.len() < MAX_LENGTH {
        let candidates = roots.iter().map(|it| (it, true));
        let candidates =
            candidates.chain(intermediates.iter().take(MAX_LENGTH).map(|it| (it, false)));
        let mut issuer = Err(CertificateError::UnknownIssuer);
        for (candidate, is_root) in candidates {
            if candidate.fields.subject != last.fields.issuer || chain.contains(&candidate) {
                continue;
            }
            issuer = match candidate.has_signed(&last.signed, algorithms) {
                true => check_authority(candidate, is_root, chain.len() - 1)
                    .and_then(|()| candidate.check_dates(now))
                    .map(|()| (candidate, is_root)),
                false => Err(CertificateError::BadSignature),
            };
            if issuer.is_ok() {
                break;
            }
        }
        let (issuer, is_root) = issuer?;
        chain.push(issuer);
        if is_root {
            return Ok(chain);
        }
        last = issuer;
    }
    Err(CertificateError::UnknownIssuer)
}

fn check_authority(
    issuer: &Certificate,
    is_root: bool,
    authorities_below: usize,
) -> Result<(), CertificateError> {
    let may_issue = match issuer.extension::<BasicConstraints>()? {
        Some(BasicConstraints { ca, path_len_constraint: most }) => {
            ca && most.is_none_or(|most| authorities_below <= most.into())
        }
        None => is_root && issuer.fields.version == Version::V1,
    };
    let may_sign = issuer.extension::<KeyUsage>()?.is_none_or(|usage| usage.key_cert_sign());
    if may_issue && may_sign { Ok(()) } else { Err(CertificateError::UnknownIssuer) }
}

/// For a chain that the web's rules have not passed.
pub(super) fn check_extensions(chain: &[&Certificate]) -> Result<(), CertificateError> {
    for certificate in chain {
        for extension in certificate.fields.extensions.iter().flatten() {
            if extension.extn_id == NameConstraints::OID {
                return Err(CertificateError::Other(OtherError(Arc::new(LimitedNames))));
            }
            if extension.critical && !UNDERSTOOD.contains(&extension.extn_id) {
                return Err(CertificateError::UnhandledCriticalExtension);
            }
        }
        let purposes = certificate.extension::<ExtendedKeyUsage>()?;
        if purposes.is_some_and(|purposes| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose);
        }
    }
    Ok(())
}
