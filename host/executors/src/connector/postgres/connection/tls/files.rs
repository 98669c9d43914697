//! Reading certificates, keys and revocation lists.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::revocation::RevocationList;

pub(super) fn certificates(
    name: &str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, String> {
    pem_items(name, path)
}

/// The client's certificate and key.
pub(super) fn identity(
    certificate: &Path,
    key: Option<&Path>,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, String> {
    let chain = certificates("sslcert", certificate)?;
    let path = key.ok_or_else(|| unusable("sslcert", certificate, "no sslkey goes with it"))?;
    let bytes = fs::read(path).map_err(|cause| unusable("sslkey", path, cause))?;
    if memchr::memmem::find(&bytes, b"ENCRYPTED").is_some() {
        let cause =
            "it is encrypted, and sslpassword is not supported; decrypt it with `openssl pkey`";
        return Err(unusable("sslkey", path, cause));
    }
    let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
    let key = key.map_err(|_| unusable("sslkey", path, "it holds no key, in PEM or DER"))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|cause| unusable("sslkey", path, cause))?;

    // rustls would compare them itself, but only for a certificate of version 3.
    let certified = chain.first().and_then(|it| Certificate::parse(it).ok()?.public_key().ok());
    if certified.zip(key.public_key()).is_some_and(|(certified, held)| certified != held) {
        return Err(unusable("sslkey", path, "it is not the key of sslcert"));
    }
    Ok(CertifiedKey::new(chain, key))
}

/// `None` if revocation is not to be checked.
pub(super) fn revocation_lists(
    file: Option<&Path>,
    directory: Option<&Path>,
) -> Result<Option<Vec<RevocationList>>, String> {
    let mut paths = Vec::from_iter(file.map(|path| ("sslcrl", path.to_owned())));
    if let Some(directory) = directory {
        let unreadable = |cause| unusable("sslcrldir", directory, cause);
        for entry in fs::read_dir(directory).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            // `openssl rehash` names them HASH.r0, HASH.r1 and so on.
            let number = path.extension().and_then(|it| it.to_str()?.strip_prefix('r'));
            if number.is_some_and(|number| number.parse::<u32>().is_ok()) {
                paths.push(("sslcrldir", path));
            }
        }
    }
    let mut lists = Vec::new();
    for (name, path) in paths {
        for list in pem_items::<CertificateRevocationListDer<'_>>(name, &path)? {
            lists.push(RevocationList::parse(&list).map_err(|it| unusable(name, &path, it))?);
        }
    }
    Ok(file.or(directory).map(|_| lists))
}

fn pem_items<T: PemObject>(name: &str, path: &Path) -> Result<Vec<T>, String> {
    let items = T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match items.map_err(|cause| unusable(name, path, cause))? {
        items if items.is_empty() => Err(unusable(name, path, "it holds none in PEM")),
        items => Ok(items),
    }
}

fn unusable(name: &str, path: &Path, cause: impl Display) -> String {
    format!("has an {name} that cannot be used, {}: {cause}", path.display())
}
