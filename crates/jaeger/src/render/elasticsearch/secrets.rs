//! The Secrets that hold the clients' certificates, and how pods mount them.

use super::{Client, DIRECTORY, Elasticsearch};
use crate::{
    names::CERTIFICATE_VOLUME,
    render::{Blueprint, volumes::Mount},
};

impl Elasticsearch {
    pub fn mount(&self, blueprint: &Blueprint<'_>, client: Client) -> Mount {
        Mount::secret(
            CERTIFICATE_VOLUME.into(),
            self.secret(blueprint, client),
            DIRECTORY,
        )
    }

    /// The name of the Secret with the certificate of `client`.
    pub(super) fn secret(&self, blueprint: &Blueprint<'_>, client: Client) -> String {
        let name = &self.name;
        match (client, self.operator_certifies) {
            (Client::Jaeger, true) => format!("jaeger-{name}"),
            (Client::Curator, true) => format!("curator-{name}"),
            (Client::Jaeger, false) => blueprint.suffixed(&format!("jaeger-{name}")),
            (Client::Curator, false) => blueprint.suffixed("curator"),
        }
    }
}
