//! The libraries that do the cryptography and read certificates.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use x509_parser::certificate::X509Certificate;

/// The cryptography of every TLS connection.
#[allow(
    deprecated,
    reason = "ring is the only provider that the workspace compiles in"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Unlike rustls, this reads certificates of version 1 too.
pub(super) fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    Some(x509_parser::parse_x509_certificate(der).ok()?.1)
}
