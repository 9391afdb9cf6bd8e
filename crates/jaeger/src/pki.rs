//! Keys and X.509 certificates, as PEM text.

use std::{net::IpAddr, time::Duration};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, SerialNumber,
};
use rsa::{
    pkcs1::DecodeRsaPrivateKey,
    pkcs8::{EncodePrivateKey, LineEnding},
};
use sha2::{Digest, Sha256};
use x509_parser::{extensions::ParsedExtension, prelude::X509Certificate};
use yasna::{Tag, models::ObjectIdentifier};

const KEY_BITS: usize = 4096;
const AUTHORITY_NAME: &str = "openshift-cluster-logging-signer";
const AUTHORITY_LIFETIME: Duration = Duration::from_hours(1825 * 24);
const LEAF_LIFETIME: Duration = Duration::from_hours(730 * 24);
/// Certificates are backdated by this much, since the cluster's clocks are not ours.
const CLOCK_SKEW: Duration = Duration::from_mins(10);
const LEAST_NOTICE_SECONDS: i64 = 7 * 24 * 3600;

/// Whom a certificate is for.
pub struct Subject {
    pub common_name: &'static str,
    pub alternative_names: Vec<AlternativeName>,
}

pub enum AlternativeName {
    Dns(String),
    Ip(IpAddr),
    RegisteredId(&'static [u64]),
}

/// Makes an RSA key, which takes seconds. The `rsa` crate only finds its primes; signing is ring's.
pub fn generate_key() -> String {
    let key = rsa::PrivateKey::new(&mut rand::rng(), KEY_BITS).expect("the size is valid");
    to_pkcs8(&key).expect("a new key can be encoded")
}

/// When `certificate` should be replaced: a tenth of its life before it expires, and at least a
/// week. `None` if it is no certificate.
pub fn renewal_time(certificate: &str) -> Option<Timestamp> {
    inspect(certificate, |certificate| {
        let validity = certificate.validity();
        let [start, end] = [validity.not_before, validity.not_after].map(|time| time.timestamp());
        let notice = ((end - start) / 10).max(LEAST_NOTICE_SECONDS);
        Timestamp::from_second(end - notice).ok()
    })
}

/// The certificate of the authority that holds `key`. Whatever `previous` has signed is valid
/// under it too, and the other way round. `None` if the key cannot be read.
pub fn self_sign(now: Timestamp, key: &str, previous: Option<&str>) -> Option<String> {
    let key = key_pair(key)?;
    let name = [(DnType::CommonName, AUTHORITY_NAME)];
    let mut params = params(now, &key, AUTHORITY_LIFETIME, &name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    if let Some(identifier) = previous.and_then(key_identifier) {
        params.key_identifier_method = KeyIdMethod::PreSpecified(identifier);
    }
    Some(params.self_signed(&key).ok()?.pem())
}

/// The certificate of the `subject` that holds `key`, from the authority with this
/// certificate and key. `None` if one of them cannot be read.
pub fn issue(
    now: Timestamp,
    (authority, authority_key): (&str, &str),
    subject: &Subject,
    key: &str,
) -> Option<String> {
    // Elasticsearch grants rights by the whole name, so its order matters.
    let name = [
        (DnType::OrganizationName, "Logging"),
        (DnType::OrganizationalUnitName, "OpenShift"),
        (DnType::CommonName, subject.common_name),
    ];
    let key = key_pair(key)?;
    let mut params = params(now, &key, LEAF_LIFETIME, &name);
    params.is_ca = IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![
        KeyUsagePurpose::DigitalSignature,
        KeyUsagePurpose::KeyEncipherment,
    ];
    params.extended_key_usages = vec![
        ExtendedKeyUsagePurpose::ServerAuth,
        ExtendedKeyUsagePurpose::ClientAuth,
    ];
    if !subject.alternative_names.is_empty() {
        params.custom_extensions = vec![alternative_names(&subject.alternative_names)];
    }
    let issuer = Issuer::from_ca_cert_pem(authority, key_pair(authority_key)?).ok()?;
    Some(params.signed_by(&key, &issuer).ok()?.pem())
}

fn params(
    now: Timestamp,
    key: &KeyPair,
    lifetime: Duration,
    name: &[(DnType, &str)],
) -> CertificateParams {
    // The time is part of it, because an authority is renewed with the same key.
    let serial = Sha256::digest([key.public_key_raw(), &now.as_second().to_be_bytes()].concat());
    let since_epoch = Duration::from_secs(now.as_second().unsigned_abs());
    let mut params = CertificateParams::default();
    params.serial_number = Some(SerialNumber::from_slice(&serial[..16]));
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_epoch - CLOCK_SKEW;
    params.not_after = params.not_before + lifetime;
    params.distinguished_name = DistinguishedName::new();
    for (part, value) in name {
        params.distinguished_name.push(part.clone(), *value);
    }
    params
}

/// The `subjectAltName` extension of RFC 5280, spelled out because rcgen's has no registered IDs.
fn alternative_names(names: &[AlternativeName]) -> CustomExtension {
    let content = yasna::construct_der(|writer| {
        writer.write_sequence(|writer| {
            for name in names {
                let choice = match name {
                    AlternativeName::Dns(_) => 2,
                    AlternativeName::Ip(_) => 7,
                    AlternativeName::RegisteredId(_) => 8,
                };
                let tag = Tag::context(choice);
                writer
                    .next()
                    .write_tagged_implicit(tag, |writer| match name {
                        AlternativeName::Dns(name) => writer.write_bytes(name.as_bytes()),
                        AlternativeName::Ip(IpAddr::V4(ip)) => writer.write_bytes(&ip.octets()),
                        AlternativeName::Ip(IpAddr::V6(ip)) => writer.write_bytes(&ip.octets()),
                        AlternativeName::RegisteredId(id) => {
                            writer.write_oid(&ObjectIdentifier::from_slice(id));
                        }
                    });
            }
        });
    });
    CustomExtension::from_oid_content(&[2, 5, 29, 17], content)
}

/// Reads a key in PKCS #8, or an RSA key in the older PKCS #1.
fn key_pair(key: &str) -> Option<KeyPair> {
    KeyPair::from_pem(key).ok().or_else(|| {
        let key = rsa::PrivateKey::from_pkcs1_pem(key).ok()?;
        KeyPair::from_pem(&to_pkcs8(&key)?).ok()
    })
}

fn to_pkcs8(key: &rsa::PrivateKey) -> Option<String> {
    Some(key.to_pkcs8_pem(LineEnding::LF).ok()?.as_str().into())
}

fn key_identifier(certificate: &str) -> Option<Vec<u8>> {
    inspect(certificate, |certificate| {
        let mut extensions = certificate.iter_extensions();
        extensions.find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(identifier) => Some(identifier.0.to_vec()),
            _ => None,
        })
    })
}

fn inspect<T>(certificate: &str, read: impl Fn(&X509Certificate<'_>) -> Option<T>) -> Option<T> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).ok()?;
    read(&pem.parse_x509().ok()?)
}

#[cfg(test)]
mod tests {
    use rsa::{pkcs1::EncodeRsaPrivateKey, pkcs8::DecodePrivateKey};

    use super::*;

    #[test]
    fn an_authority_with_an_rsa_key_signs_in_either_encoding() {
        let key = generate_key();
        let older = rsa::PrivateKey::from_pkcs8_pem(&key).unwrap();
        let older = older.to_pkcs1_pem(LineEnding::LF).unwrap();
        let sign = |key: &str| {
            let now = Timestamp::UNIX_EPOCH;
            self_sign(now, key, None).unwrap()
        };
        assert_eq!(sign(&key), sign(&older));
        let size = inspect(&sign(&key), |certificate| {
            certificate.verify_signature(None).unwrap();
            Some(certificate.public_key().parsed().unwrap().key_size())
        });
        assert_eq!(size, Some(4096));
    }
}
