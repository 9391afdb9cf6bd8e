//! The authority and the certificates of an installation.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rsa::{pkcs1::DecodeRsaPrivateKey, pkcs8::EncodePrivateKey};

/// Certificates are backdated by this much, since other nodes' clocks may be behind.
const CLOCK_SKEW: Duration = Duration::from_mins(10);

/// A certificate and its key, in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn authority(name: &str, lifetime: Duration) -> Result<Self> {
        let (mut params, key) = (params(name, Vec::new(), lifetime)?, KeyPair::generate()?);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// A server's identity for `hosts`, under this authority.
    pub fn issue(&self, name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, self.key_pair()?)?;
        let (mut params, key) = (params(name, hosts, lifetime)?, KeyPair::generate()?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Self {
            certificate: params.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// An authority that Helm made has its key in PKCS #1, which rcgen does not read.
    fn key_pair(&self) -> Result<KeyPair> {
        Ok(match rsa::PrivateKey::from_pkcs1_pem(&self.key) {
            Ok(key) => {
                let pkcs8 = key.to_pkcs8_der().ok().context("its key is malformed")?;
                KeyPair::try_from(pkcs8.as_bytes())?
            }
            Err(_) => KeyPair::from_pem(&self.key)?,
        })
    }
}

fn params(name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams> {
    let (mut params, now) = (CertificateParams::new(hosts)?, SystemTime::now());
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = (now + lifetime).into();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
