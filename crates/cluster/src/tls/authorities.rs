//! Verifies a server's certificate against a kubeconfig's authorities.
//!
//! rustls judges chains. It refuses a server's certificate that is marked as an authority, as
//! `openssl req -x509` marks each, or that is for any purpose. Go allows both. So where such a
//! certificate is one of the authorities, or is signed by one of them, the same checks are made here.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{
    asn1_rs::ToDer,
    certificate::X509Certificate,
    x509::{AlgorithmIdentifier, X509Version},
};

use super::{
    crypto::{parse, provider},
    problems::{Refusal, weakness},
};

#[derive(Debug)]
pub(super) struct Authorities {
    certificates: Vec<Vec<u8>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    /// Like kubectl, this passes over the certificates of a bundle that it cannot read.
    pub fn new(certificates: &[Vec<u8>]) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().map(|der| der[..].into()));
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        Ok(Self {
            certificates: certificates.into(),
            chains: chains.map_err(|_| "its certificate authority holds no valid certificate")?,
        })
    }

    fn parsed(&self) -> impl Iterator<Item = X509Certificate<'_>> {
        self.certificates.iter().filter_map(|der| parse(der))
    }

    fn vouch_for(&self, server: &X509Certificate<'_>, now: UnixTime) -> bool {
        self.parsed().any(|authority| {
            authority.as_raw() == server.as_raw()
                || (may_sign_any_server(&authority, now) && has_signed(&authority, server))
        })
    }

    /// rustls takes a signature by a weak key for a wrong one.
    fn weak_signer(&self, shown: &[X509Certificate<'_>]) -> Option<Refusal> {
        let weakness = |signer: &X509Certificate<'_>| {
            let is_in_chain = shown.iter().any(|it| it.issuer() == signer.subject());
            weakness("the server's certificate authority", signer).filter(|_| is_in_chain)
        };
        let among_shown = shown.iter().find_map(weakness);
        among_shown.or_else(|| self.parsed().find_map(|it| weakness(&it)))
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let server = parse(end_entity).ok_or(CertificateError::BadEncoding)?;
        if let Some(refusal) = weakness("the server's certificate", &server) {
            return Err(refusal.into());
        }
        let chain = (self.chains).verify_server_cert(end_entity, intermediates, name, ocsp, now);
        let Err(error) = chain else {
            return chain;
        };
        if server.version() == X509Version::V1 {
            return Err(CertificateError::NotValidForName.into());
        }
        if self.vouch_for(&server, now) {
            // Parsing refuses a critical extension that is not understood.
            verify_server_name(&ParsedCertificate::try_from(end_entity)?, name)?;
            check_for_serving(&server, now)?;
            return Ok(ServerCertVerified::assertion());
        }
        let is_authority = server.is_ca();
        let mut shown = vec![server];
        shown.extend(intermediates.iter().filter_map(|der| parse(der)));
        Err(match self.weak_signer(&shown) {
            Some(refusal) => refusal.into(),
            None if is_authority => CertificateError::UnknownIssuer.into(),
            None => error,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.chains).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.chains).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// Checks the dates and the purpose.
fn check_for_serving(it: &X509Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    let purposes = it.extended_key_usage();
    if now < it.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > it.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if purposes.is_ok_and(|it| it.is_none_or(|it| it.value.any || it.value.server_auth)) {
        Ok(())
    } else {
        Err(CertificateError::InvalidPurpose)
    }
}

/// Constraints on names are left to rustls, so an authority that has them vouches for nothing here.
fn may_sign_any_server(authority: &X509Certificate<'_>, now: UnixTime) -> bool {
    let usage = authority.key_usage();
    (authority.is_ca() || authority.version() == X509Version::V1)
        && usage.is_ok_and(|it| it.is_none_or(|it| it.value.key_cert_sign()))
        && matches!(authority.name_constraints(), Ok(None))
        && check_for_serving(authority, now).is_ok()
}

fn has_signed(authority: &X509Certificate<'_>, server: &X509Certificate<'_>) -> bool {
    let key = authority.public_key();
    let algorithms = provider().signature_verification_algorithms.all;
    authority.subject().as_raw() == server.issuer().as_raw()
        && algorithms.iter().any(|algorithm| {
            let (signed, signature) = (server.tbs_certificate.as_ref(), &server.signature_value);
            is_same(&key.algorithm, &algorithm.public_key_alg_id())
                && is_same(&server.signature_algorithm, &algorithm.signature_alg_id())
                && algorithm
                    .verify_signature(&key.subject_public_key.data, signed, &signature.data)
                    .is_ok()
        })
}

/// rustls names an algorithm by the DER of its identifier and parameters.
fn is_same(parsed: &AlgorithmIdentifier<'_>, der: &[u8]) -> bool {
    let parameters = parsed.parameters.iter().map(ToDer::to_der_vec);
    let parts = std::iter::once(parsed.algorithm.to_der_vec()).chain(parameters);
    (parts.collect::<Result<Vec<_>, _>>()).is_ok_and(|parts| parts.concat() == der)
}
