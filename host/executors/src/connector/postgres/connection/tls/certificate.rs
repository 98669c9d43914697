//! A certificate of any version, and the signatures that its key can check.

use std::time::Duration;

use der::asn1::{AnyRef, BitString};
use der::oid::AssociatedOid;
use der::{Decode, Encode};
use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::TbsCertificate;

pub(super) type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

/// The envelope that certificates and revocation lists share.
#[derive(Debug, PartialEq)]
pub(super) struct Signed {
    /// The very bytes that were signed.
    pub(super) content: Vec<u8>,
    algorithm: Vec<u8>,
    signature: BitString,
}

#[derive(Debug, PartialEq)]
pub(super) struct Certificate {
    pub(super) signed: Signed,
    pub(super) fields: TbsCertificate,
}

impl Signed {
    pub(super) fn parse(bytes: &[u8]) -> der::Result<Signed> {
        let [content, algorithm, signature] = <[AnyRef<'_>; 3]>::from_der(bytes)?;
        Ok(Signed {
            content: content.to_der()?,
            algorithm: algorithm.value().to_vec(),
            signature: signature.decode_as()?,
        })
    }
}

impl Certificate {
    pub(super) fn parse(bytes: &[u8]) -> Result<Certificate, CertificateError> {
        let signed = Signed::parse(bytes).map_err(bad_encoding)?;
        let fields = TbsCertificate::from_der(&signed.content).map_err(bad_encoding)?;
        Ok(Certificate { signed, fields })
    }

    pub(super) fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        Ok(self.fields.subject_public_key_info.to_der().map_err(bad_encoding)?.into())
    }

    pub(super) fn extension<'a, T: Decode<'a> + AssociatedOid>(
        &'a self,
    ) -> Result<Option<T>, CertificateError> {
        Ok(self.fields.get().map_err(bad_encoding)?.map(|(_is_critical, value)| value))
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let (now, validity) = (Duration::from_secs(now.as_secs()), self.fields.validity);
        if now < validity.not_before.to_unix_duration() {
            return Err(CertificateError::NotValidYet);
        }
        if now > validity.not_after.to_unix_duration() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    pub(super) fn has_signed(&self, signed: &Signed, algorithms: Algorithms) -> bool {
        let named = algorithms.iter().filter(|it| *it.signature_alg_id() == *signed.algorithm);
        signed.signature.as_bytes().is_some_and(|it| self.verifies(named, &signed.content, it))
    }

    /// Whether this key made the signature, by one of these algorithms.
    pub(super) fn verifies<'a>(
        &self,
        algorithms: impl IntoIterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let key = &self.fields.subject_public_key_info;
        let Ok(kind) = der::Any::encode_from(&key.algorithm) else { return false };
        let Some(key) = key.subject_public_key.as_bytes() else { return false };
        algorithms.into_iter().any(|algorithm| {
            *algorithm.public_key_alg_id() == *kind.value()
                && algorithm.verify_signature(key, message, signature).is_ok()
        })
    }
}

fn bad_encoding(_: der::Error) -> CertificateError {
    CertificateError::BadEncoding
}
