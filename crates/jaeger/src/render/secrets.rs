//! The Secrets whose entries become a container's variables.

use std::collections::BTreeSet;

use fleetward_engine::{Halt, ObjectRef};
use k8s_openapi::api::core::v1::{EnvFromSource, SecretEnvSource};
use serde_json::Value;

use super::{Blueprint, digests};
use crate::{
    kinds,
    spec::{Role, Strategy},
};

/// What the Secrets of one Deployment hold.
#[derive(Default)]
pub struct Credentials {
    pub env_from: Vec<EnvFromSource>,
    /// The names of the variables.
    pub variables: BTreeSet<String>,
    /// Changes with their values. `None` if there is no Secret, or one is missing.
    pub digest: Option<String>,
    pub missing: Option<ObjectRef>,
}

impl Credentials {
    pub fn of(blueprint: &Blueprint<'_>, role: Role) -> Result<Self, Halt> {
        let spec = blueprint.spec;
        let kafka = spec
            .scalable(role)
            .filter(|_| spec.strategy() == Strategy::Streaming);
        let kafka = kafka.and_then(|block| block.kafka_secret_name.get());

        let mut credentials = Self::default();
        // The salt keeps equal passwords from having equal digests, and defeats lookup tables.
        let mut content = vec![blueprint.context.first_uid()];
        for name in spec.storage.secret_name.get().into_iter().chain(kafka) {
            credentials.env_from.push(source(name));
            let reference = kinds::SECRET.kind.object(Some(blueprint.namespace), name);
            let secret = blueprint.context.input(reference.clone())?;
            let Some(secret) = secret.and_then(|secret| secret.decode::<Value>().ok()) else {
                credentials.missing = Some(reference);
                continue;
            };
            content.push(secret["data"].to_string());
            // Only a manifest given to `render` still has `stringData`.
            let entries = ["data", "stringData"]
                .into_iter()
                .filter_map(|field| secret[field].as_object());
            credentials
                .variables
                .extend(entries.flat_map(|entries| entries.keys().cloned()));
        }
        if credentials.missing.is_none() && !credentials.env_from.is_empty() {
            credentials.digest = Some(digests::of(&content.join("/")));
        }
        Ok(credentials)
    }
}

/// Makes variables of the entries of the Secret `name`.
pub fn source(name: &str) -> EnvFromSource {
    EnvFromSource {
        secret_ref: Some(SecretEnvSource {
            name: name.into(),
            optional: None,
        }),
        ..EnvFromSource::default()
    }
}
