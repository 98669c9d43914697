//! `sslcrl`: each certificate below the root must be absent from a current list of its authority.

use std::time::Duration;

use der::{Decode, Sequence};
use rustls::CertificateError;
use rustls::pki_types::UnixTime;
use x509_cert::Version;
use x509_cert::crl::RevokedCert;
use x509_cert::ext::Extensions;
use x509_cert::name::Name;
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::time::Time;

use super::certificate::{Algorithms, Certificate, Signed};

#[derive(Debug)]
pub(super) struct RevocationList {
    signed: Signed,
    fields: Fields,
}

/// As in `x509_cert`, but with the version optional: `openssl ca` leaves it out by default.
#[derive(Debug, Sequence)]
struct Fields {
    version: Option<Version>,
    algorithm: AlgorithmIdentifierOwned,
    issuer: Name,
    this_update: Time,
    next_update: Option<Time>,
    revoked: Option<Vec<RevokedCert>>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    extensions: Option<Extensions>,
}

impl RevocationList {
    pub(super) fn parse(bytes: &[u8]) -> Result<RevocationList, String> {
        let signed = Signed::parse(bytes).map_err(|cause| cause.to_string())?;
        let fields = Fields::from_der(&signed.content).map_err(|cause| cause.to_string())?;
        // Such an extension makes it a list of some revocations only.
        if fields.extensions.iter().flatten().any(|extension| extension.critical) {
            return Err("partial and delta lists are not supported; use a whole one".into());
        }
        Ok(RevocationList { signed, fields })
    }

    fn is_current(&self, now: UnixTime) -> bool {
        let now = Duration::from_secs(now.as_secs());
        self.fields.this_update.to_unix_duration() <= now
            && self.fields.next_update.is_none_or(|next| now <= next.to_unix_duration())
    }

    fn holds(&self, certificate: &Certificate) -> bool {
        let mut revoked = self.fields.revoked.iter().flatten();
        revoked.any(|entry| entry.serial_number == certificate.fields.serial_number)
    }
}

pub(super) fn check(
    chain: &[&Certificate],
    lists: &[RevocationList],
    now: UnixTime,
    algorithms: Algorithms,
) -> Result<(), CertificateError> {
    // A certificate that stands alone is its own authority.
    let issuers = chain.iter().skip(usize::from(chain.len() > 1));
    for (certificate, issuer) in chain.iter().zip(issuers) {
        let applies = |list: &&RevocationList| {
            list.fields.issuer == issuer.fields.subject
                && list.is_current(now)
                && issuer.has_signed(&list.signed, algorithms)
        };
        let mut lists = lists.iter().filter(applies).peekable();
        lists.peek().ok_or(CertificateError::UnknownRevocationStatus)?;
        if lists.any(|list| list.holds(certificate)) {
            return Err(CertificateError::Revoked);
        }
    }
    Ok(())
}
