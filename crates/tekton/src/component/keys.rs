//! Generates the keys of Chains and Results.

use std::{collections::BTreeMap, time::Duration};

use crypto_secretbox::{KeyInit, XSalsa20Poly1305, aead::Aead};
use data_encoding::{BASE64, BASE64URL_NOPAD};
use jiff::Timestamp;
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use serde_json::json;

/// Nothing renews it, since its clients keep a copy.
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(3650 * 24);
/// The cluster's clocks are not ours.
const CLOCK_SKEW: Duration = Duration::from_mins(10);
/// As a power of two. Cosign takes only its own few sets of parameters.
const SCRYPT_COST: u8 = 16;

/// A Secret's entries.
pub type Entries = BTreeMap<String, String>;

fn key_pair() -> KeyPair {
    KeyPair::generate().expect("the system has random numbers")
}

fn to_pem(label: &str, bytes: impl Into<Vec<u8>>) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, bytes), config)
}

pub fn password(random: [u8; 24]) -> String {
    BASE64URL_NOPAD.encode(&random)
}

/// A new P-256 key, as PEM.
pub fn private_key() -> String {
    key_pair().serialize_pem()
}

/// The entries of a TLS Secret for `host`, with a certificate that [`key`](private_key) signs itself.
pub fn self_signed(key: &str, host: &str, now: Timestamp) -> Result<Entries, rcgen::Error> {
    let mut params = CertificateParams::new([host.into()])?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, "tekton-results-api-service");
    let since_epoch = Duration::from_secs(now.as_second().unsigned_abs());
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_epoch - CLOCK_SKEW;
    params.not_after = params.not_before + CERTIFICATE_LIFETIME;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = params.self_signed(&KeyPair::from_pem(key)?)?;
    Ok([
        ("tls.crt".into(), certificate.pem()),
        ("tls.key".into(), key.into()),
    ]
    .into())
}

/// The [`Entries`] that `cosign generate-key-pair` would store, as JSON.
pub fn cosign_key_pair() -> String {
    let (key, password) = (key_pair(), password(rand::random()));
    let (salt, nonce, mut secret): ([u8; 32], [u8; 24], _) =
        (rand::random(), rand::random(), [0; 32]);
    let params = scrypt::Params::new(SCRYPT_COST, 8, 1, secret.len()).expect("they are in range");
    scrypt::scrypt(password.as_bytes(), &salt, &params, &mut secret)
        .expect("its length is in range");
    let sealed = XSalsa20Poly1305::new(&secret.into()).encrypt(&nonce.into(), key.serialized_der());
    let envelope = json!({
        "kdf": { "name": "scrypt", "params": { "N": 1 << SCRYPT_COST, "r": params.r(), "p": params.p() }, "salt": BASE64.encode(&salt) },
        "cipher": { "name": "nacl/secretbox", "nonce": BASE64.encode(&nonce) },
        "ciphertext": BASE64.encode(&sealed.expect("a key is short")),
    });
    let entries = json!({
        "cosign.key": to_pem("ENCRYPTED SIGSTORE PRIVATE KEY", envelope.to_string()),
        "cosign.password": password,
        "cosign.pub": to_pem("PUBLIC KEY", key.subject_public_key_info()),
    });
    entries.to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_password_opens_the_private_key_of_the_public_one() {
        let entries: Entries = serde_json::from_str(&cosign_key_pair()).unwrap();
        let envelope = pem::parse(&entries["cosign.key"]).unwrap();
        let envelope: Value = serde_json::from_slice(envelope.contents()).unwrap();
        let bytes = |pointer| {
            BASE64
                .decode(
                    envelope
                        .pointer(pointer)
                        .unwrap()
                        .as_str()
                        .unwrap()
                        .as_bytes(),
                )
                .unwrap()
        };
        assert_eq!(
            envelope["kdf"]["params"],
            json!({ "N": 65536, "r": 8, "p": 1 })
        );

        let (params, mut secret) = (scrypt::Params::new(16, 8, 1, 32).unwrap(), [0; 32]);
        scrypt::scrypt(
            entries["cosign.password"].as_bytes(),
            &bytes("/kdf/salt"),
            &params,
            &mut secret,
        )
        .unwrap();
        let nonce: [u8; 24] = bytes("/cipher/nonce").try_into().unwrap();
        let opened =
            XSalsa20Poly1305::new(&secret.into()).decrypt(&nonce.into(), &*bytes("/ciphertext"));
        let key = KeyPair::try_from(opened.unwrap()).unwrap();
        assert_eq!(
            key.subject_public_key_info(),
            pem::parse(&entries["cosign.pub"]).unwrap().contents()
        );
    }
}
