//! Sets up TLS from the files that the settings name. They are read for each new connection, so
//! certificates can be renewed under a running process.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, version};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Verifier;
use super::failure::{Cause, Failure};
use super::settings::{Roots, SslMode, TlsSettings};

pub(super) fn connector(settings: &TlsSettings) -> Result<MakeRustlsConnect, Failure> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        roots: roots(settings)?,
        checks_name: settings.mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let versions = [(settings.allows_1_2, &version::TLS12), (settings.allows_1_3, &version::TLS13)];
    let versions: Vec<_> =
        versions.into_iter().filter_map(|(is_allowed, it)| is_allowed.then_some(it)).collect();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(Failure::tls)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match client_certificate(settings, &provider)? {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = settings.sends_name;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// As in libpq, a file of roots is used in every mode if it exists, and only `verify-*` needs one.
fn roots(settings: &TlsSettings) -> Result<Option<Vec<CertificateDer<'static>>>, Failure> {
    match &settings.roots {
        Roots::System => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        Roots::File(Some(path)) if path.exists() => {
            if let Some(list) = settings.revocations.as_ref().filter(|list| list.exists()) {
                let message = format!("revocation lists are not supported: {}", list.display());
                return Err(Failure::new(Cause::UnsupportedOption, message));
            }
            read_certificates(path).map(Some)
        }
        Roots::File(path) if settings.mode >= SslMode::VerifyCa => Err(unusable(
            path.as_deref().unwrap_or(Path::new("~/.postgresql/root.crt")),
            "it does not exist; set sslrootcert to the server's authority, or to `system`",
        )),
        Roots::File(_) => Ok(None),
    }
}

fn client_certificate(
    settings: &TlsSettings,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>, Failure> {
    let Some(path) = settings.certificate.as_ref().filter(|path| path.exists()) else {
        return Ok(None);
    };
    let key_path = settings.key.as_ref().ok_or_else(|| unusable(path, "sslkey is not set"))?;
    // The parser's own errors can quote the file.
    let key = PrivateKeyDer::from_pem_file(key_path)
        .map_err(|_| unusable(key_path, "no unencrypted PEM key can be read from it"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|it| unusable(key_path, it))?;
    Ok(Some(CertifiedKey::new(read_certificates(path)?, key)))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let pem = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let certificates = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    let certificates = certificates.filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| unusable(path, "it is not a file of PEM certificates"))
}

fn unusable(path: &Path, reason: impl Display) -> Failure {
    Failure::tls(format_args!("can't use {}: {reason}", path.display()))
}
