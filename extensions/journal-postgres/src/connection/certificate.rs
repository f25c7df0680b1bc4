//! Checks a server's certificate by libpq's rules, which are older than the web's.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, TbsCertificate};

#[derive(Debug)]
pub(super) struct Verifier {
    /// With no roots, any certificate is accepted whose key the server holds.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let fields = parse(certificate)?;
        if fields.issuer == fields.subject && roots.contains(certificate) {
            // PostgreSQL's manual makes such a certificate, which is its own authority.
            check_dates(&fields, now)?;
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, all)?;
        }
        if self.checks_name && !is_for_host(&fields, &host.to_str())? {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // Given the whole certificate, rustls would refuse one of X.509's first version.
        let key = parse(certificate)?.subject_public_key_info.to_der().map_err(bad_encoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(certificate: &[u8]) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(bad_encoding)?.tbs_certificate)
}

fn bad_encoding(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}

fn check_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// The common name counts only if there is no alternative name of the host's kind.
fn is_for_host(fields: &TbsCertificate, host: &str) -> Result<bool, Error> {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let names = fields.get::<SubjectAltName>().map_err(bad_encoding)?;
    let mut has_name_of_kind = false;
    for name in names.map(|(_, names)| names.0).unwrap_or_default() {
        let (is_match, is_address) = match name {
            GeneralName::DnsName(name) => (matches_pattern(host, name.as_bytes()), false),
            GeneralName::IpAddress(bytes) => (address.as_deref() == Some(bytes.as_bytes()), true),
            _ => continue,
        };
        if is_match {
            return Ok(true);
        }
        has_name_of_kind |= is_address == address.is_some();
    }
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    Ok(!has_name_of_kind && common_name.is_some_and(|it| matches_pattern(host, it.value.value())))
}

/// A `*` at the start of a pattern stands for exactly one label.
fn matches_pattern(host: &str, pattern: &[u8]) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => rest.as_bytes().eq_ignore_ascii_case(domain),
        _ => host.as_bytes().eq_ignore_ascii_case(pattern),
    }
}

#[cfg(test)]
mod tests {
    use super::matches_pattern;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(matches_pattern("DB.example.com", b"*.Example.com"));
        assert!(!matches_pattern("a.db.example.com", b"*.example.com"));
        assert!(!matches_pattern("example.com", b"*.example.com"));
        assert!(!matches_pattern("db.example.com", b"d*.example.com"));
    }
}
