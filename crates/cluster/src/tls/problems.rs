//! What went wrong with TLS, in words that say what to change.

use std::sync::Arc;

use rustls::{AlertDescription, CertificateError, Error, OtherError};
use x509_parser::{certificate::X509Certificate, public_key::PublicKey};

const MIN_RSA_BITS: usize = 2048;
const MIN_CURVE_BITS: usize = 256;

/// Why a certificate is not used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refusal(String);

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        CertificateError::Other(OtherError(Arc::new(refusal))).into()
    }
}

/// The refusal of `certificate`, which is `what`, if its key is too short to be safe.
pub(super) fn weakness(what: &str, certificate: &X509Certificate<'_>) -> Option<Refusal> {
    let (kind, bits, least) = match certificate.public_key().parsed().ok()? {
        PublicKey::RSA(key) => ("RSA", bit_length(key.modulus), MIN_RSA_BITS),
        PublicKey::EC(point) => ("ECDSA", point.key_size(), MIN_CURVE_BITS),
        _ => return None,
    };
    (bits < least).then(|| {
        Refusal(format!(
            "{what} has an {kind} key of {bits} bits, which is too weak; \
             issue one with at least {least}"
        ))
    })
}

fn bit_length(number: &[u8]) -> usize {
    match number {
        [] => 0,
        [0, rest @ ..] => bit_length(rest),
        [first, ..] => number.len() * 8 - first.leading_zeros() as usize,
    }
}

pub(crate) fn explain(error: &Error) -> String {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, HandshakeFailure,
        InsufficientSecurity, ProtocolVersion, UnknownCA,
    };
    match error {
        Error::InvalidCertificate(error) => return explain_certificate(error),
        Error::AlertReceived(CertificateRequired) => "the server demands a client certificate",
        Error::AlertReceived(CertificateExpired) => "the client certificate has expired",
        Error::AlertReceived(BadCertificate | UnknownCA) => {
            "the server refuses the client certificate, or demands one"
        }
        Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
        | Error::PeerIncompatible(_) => {
            "the server agrees to no safe form of TLS; it must offer TLS 1.3, or 1.2 with ECDHE \
             and either AES-GCM or ChaCha20"
        }
        Error::InvalidMessage(_) => "the server does not speak TLS; check its address and port",
        other => return format!("TLS failed: {other}"),
    }
    .into()
}

fn explain_certificate(error: &CertificateError) -> String {
    use CertificateError as E;
    let problem = match error {
        E::UnknownIssuer | E::BadSignature => {
            "is from an unknown authority; give the one that signed it as certificate-authority"
        }
        E::Expired | E::ExpiredContext { .. } => "has expired; renew it",
        E::NotValidYet | E::NotValidYetContext { .. } => "is not valid yet; check the clocks",
        E::NotValidForNameContext { expected, .. } => &format!(
            "is not for {}; use one of its names as the server, or as tls-server-name",
            expected.to_str()
        ),
        E::NotValidForName => "names no host; issue one with subject alternative names",
        E::InvalidPurpose | E::InvalidPurposeContext { .. } => {
            "is not meant for a server; issue one with the usage serverAuth"
        }
        E::UnsupportedSignatureAlgorithmContext { .. }
        | E::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "is signed with a weak or unknown algorithm, such as SHA-1; issue one with SHA-256"
        }
        E::Other(OtherError(cause)) if cause.is::<Refusal>() => return cause.to_string(),
        E::Other(OtherError(cause)) => &format!("breaks a rule of X.509 ({cause}); issue another"),
        other => &format!("is malformed ({other}); issue another"),
    };
    format!("the server's certificate {problem}")
}
