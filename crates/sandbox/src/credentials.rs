//! The certificate and the users that all of a sandbox's clusters share.
//!
//! Sharing them lets a test swap one cluster for another behind a proxy, as when a cluster is
//! rebuilt at the same address.

use std::collections::BTreeMap;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::PrivateKeyDer,
};

use crate::Result;

/// The user of [`Sandbox::kubeconfig`](crate::Sandbox::kubeconfig) and
/// [`Cluster::client`](crate::Cluster::client).
pub const ADMIN_USER: &str = "admin";
/// The user of the files in [`Sandbox::kubeconfig_dir`](crate::Sandbox::kubeconfig_dir).
pub const HUB_USER: &str = "fleetward-hub";
/// The user that the simulated node writes status as.
pub const NODE_USER: &str = "simulated-node";
/// The user that collects garbage and empties namespaces.
pub(crate) const CONTROLLER_MANAGER_USER: &str = "system:kube-controller-manager";
/// Each is an administrator. There are several only so that the audit log tells them apart.
const USERS: [&str; 4] = [ADMIN_USER, HUB_USER, NODE_USER, CONTROLLER_MANAGER_USER];

pub(crate) struct Credentials {
    pub(crate) authority: Certificate,
    pub(crate) serving_certificate: Certificate,
    pub(crate) serving_key: KeyPair,
    /// By user.
    pub(crate) tokens: BTreeMap<&'static str, String>,
}

impl Credentials {
    pub(crate) fn generate() -> Result<Self> {
        // A separate authority, because rustls refuses a CA certificate as the server's own.
        let mut authority = CertificateParams::default();
        authority
            .distinguished_name
            .push(DnType::CommonName, "Fleetward sandbox");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut serving = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
        serving
            .distinguished_name
            .push(DnType::CommonName, "kube-apiserver");
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        serving.use_authority_key_identifier_extension = true;
        let serving_key = KeyPair::generate()?;
        let token = || format!("{:032x}", rand::random::<u128>());

        Ok(Self {
            serving_certificate: serving.signed_by(&serving_key, &authority)?,
            serving_key,
            authority: AsRef::<Certificate>::as_ref(&authority).clone(),
            tokens: USERS.map(|user| (user, token())).into(),
        })
    }

    /// The contents of the API server's `--token-auth-file`.
    pub(crate) fn token_file(&self) -> String {
        let line = |(user, token)| format!("{token},{user},{user},system:masters\n");
        self.tokens.iter().map(line).collect()
    }

    /// TLS for a server that passes for one of the API servers.
    pub(crate) fn server_tls(&self) -> Result<ServerConfig> {
        let chain = vec![self.serving_certificate.der().clone()];
        let key = PrivateKeyDer::Pkcs8(self.serving_key.serialize_der().into());
        Ok(ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?)
    }

    /// TLS for a client of the API servers.
    pub(crate) fn client_tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone())?;
        Ok(ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which loopback does not need"
)]
pub(crate) fn provider() -> CryptoProvider {
    ring::default_provider()
}
