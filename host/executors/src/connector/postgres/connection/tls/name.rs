//! Whether a certificate is for a host, by libpq's rules.

use std::net::IpAddr;

use der::oid::db::rfc4519::COMMON_NAME;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::certificate::Certificate;

/// The common name counts unless there is an alternative name of the host's kind.
pub(super) fn check(server: &Certificate, host: &ServerName<'_>) -> Result<(), CertificateError> {
    let wanted = host.to_str();
    let is_address = wanted.parse::<IpAddr>().is_ok();
    let (mut presented, mut has_hosts_kind) = (Vec::new(), false);
    for name in server.extension::<SubjectAltName>()?.into_iter().flat_map(|names| names.0) {
        match name {
            GeneralName::DnsName(name) => {
                has_hosts_kind |= !is_address;
                presented.push(name.to_string());
            }
            GeneralName::IpAddress(octets) => {
                has_hosts_kind |= is_address;
                presented.extend(address(octets.as_bytes()).map(|it| it.to_string()));
            }
            _ => {}
        }
    }
    if !has_hosts_kind {
        let mut parts = server.fields.subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = parts.find(|part| part.oid == COMMON_NAME);
        presented.extend(common_name.map(|it| String::from_utf8_lossy(it.value.value()).into()));
    }
    if presented.iter().any(|name| matches(name, &wanted)) {
        return Ok(());
    }
    let presented = presented.iter().map(|name| name.escape_debug().to_string()).collect();
    Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented })
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// A leading `*` stands for one label.
fn matches(name: &str, host: &str) -> bool {
    match name.strip_prefix("*.").zip(host.split_once('.')) {
        Some((domain, (_, hosts_domain))) => domain.eq_ignore_ascii_case(hosts_domain),
        None => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_wildcard_is_one_whole_label() {
        assert!(matches("DB.example", "db.Example") && matches("*.example", "db.example"));
        for host in ["example", "a.db.example", "db.example.org"] {
            assert!(!matches("*.example", host), "{host}");
        }
        assert!(!matches("d*.example", "db.example") && !matches("*", "db"));
    }
}
