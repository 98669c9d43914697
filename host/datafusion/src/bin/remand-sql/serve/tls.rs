//! Reading the server's certificate and key.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use datafusion_postgres::pgwire::tokio::TlsAcceptor;
use datafusion_postgres::pgwire::tokio::tokio_rustls::rustls::pki_types::pem::PemObject;
use datafusion_postgres::pgwire::tokio::tokio_rustls::rustls::pki_types::{
    CertificateDer, PrivateKeyDer,
};
use datafusion_postgres::pgwire::tokio::tokio_rustls::rustls::{ServerConfig, crypto};
use remand_terminal::command::{Exit, Result};

pub(super) fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| unusable(cert, "a certificate chain in PEM", cause))?;
    let private_key = PrivateKeyDer::from_pem_file(key)
        .map_err(|cause| unusable(key, "an unencrypted private key in PEM", cause))?;

    #[expect(deprecated, reason = "the other provider needs CMake to install")]
    let provider = Arc::new(crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
        .map_err(|cause| unusable(cert, "a certificate that matches --tls-key", cause))?;
    // Clients that open with TLS, and not with a request for it, insist on this.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(Arc::new(config).into())
}

fn unusable(file: &Path, expected: &str, cause: impl Display) -> Exit {
    Exit::Usage(format!("{}: expected {expected} ({cause})", file.display()))
}
