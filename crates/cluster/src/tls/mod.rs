//! TLS towards API servers. It takes the certificates and keys that kubectl takes, unless they are
//! too weak, where rustls by itself takes only those of the public web.

mod authorities;
mod crypto;
mod identity;
mod problems;

use std::sync::{Arc, OnceLock};

use kube::{Config, client::ConfigExt};
use rustls::{ClientConfig, client::Resumption};

use self::authorities::Authorities;
pub use self::crypto::provider;
pub(crate) use self::{identity::Identity, problems::explain};
use crate::error::describe;

pub(crate) fn client_config(config: &Config) -> Result<ClientConfig, String> {
    let mut tls = match &config.root_cert {
        Some(authorities) if !config.accept_invalid_certs => {
            ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .expect("the provider has ciphers for both versions")
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Authorities::new(authorities)?))
                .with_no_client_auth()
        }
        _ => without_own_authorities(config)?,
    };
    if let Some(identity) = Identity::of(&config.auth_info)? {
        identity.show_in(&mut tls);
    }
    // A connection lasts for days, and a hub would keep a cache of sessions for each cluster.
    tls.resumption = Resumption::disabled();
    Ok(tls)
}

/// With the system's authorities, or no check at all. Those are read once, as Go reads them: they
/// take milliseconds to load, and a cluster that is down gets a new client for each attempt.
fn without_own_authorities(config: &Config) -> Result<ClientConfig, String> {
    static LOADED: [OnceLock<ClientConfig>; 2] = [const { OnceLock::new() }; 2];
    let loaded = &LOADED[usize::from(config.accept_invalid_certs)];
    if let Some(tls) = loaded.get() {
        return Ok(tls.clone());
    }
    let mut bare = Config::new(config.cluster_url.clone());
    bare.accept_invalid_certs = config.accept_invalid_certs;
    let tls = bare.rustls_client_config().map_err(|error| {
        let cause = describe(&error);
        format!("it has no certificate-authority, nor has this system any ({cause})")
    })?;
    Ok(loaded.get_or_init(|| tls).clone())
}
