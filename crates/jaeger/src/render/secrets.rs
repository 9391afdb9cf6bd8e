//! The Secrets whose entries become a container's variables.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_driver::{Context, Halt, ObjectRef};
use k8s_openapi::api::core::v1::{EnvFromSource, SecretEnvSource};
use serde_json::Value;

use super::digests;
use crate::{
    kinds,
    spec::{Role, Spec, Strategy},
};

/// What the Secrets of one Deployment hold.
#[derive(Default)]
pub struct Credentials {
    pub env_from: Vec<EnvFromSource>,
    /// The variables, by their names.
    pub entries: BTreeMap<String, Entry>,
    /// Changes with their values. `None` if there is no Secret, or one is missing.
    pub digest: Option<String>,
    pub missing: Option<ObjectRef>,
}

/// A variable. Its value can be a password, hence no `Debug`.
pub struct Entry {
    /// The Secret that gives it: the last that has it.
    pub secret: String,
    pub value: String,
}

impl Credentials {
    pub fn of(context: &Context<'_>, spec: &Spec, role: Role) -> Result<Self, Halt> {
        let kafka = spec
            .scalable(role)
            .and_then(|it| it.kafka_secret_name.get());
        let kafka = kafka.filter(|_| spec.strategy() == Strategy::Streaming);

        let mut credentials = Self::default();
        // The salt keeps equal passwords from having equal digests, and defeats lookup tables.
        let mut content = vec![context.first_uid()];
        for name in spec.storage.secret_name.get().into_iter().chain(kafka) {
            credentials.env_from.push(source(name));
            let reference = kinds::SECRET
                .kind
                .object(context.instance.namespace(), name);
            let secret = context.input(reference.clone())?;
            let Some(secret) = secret.and_then(|secret| secret.decode::<Value>().ok()) else {
                credentials.missing = Some(reference);
                continue;
            };
            content.push(secret["data"].to_string());
            // Only a manifest given to `render` still has `stringData`.
            for field in ["data", "stringData"] {
                for (key, value) in secret[field].as_object().into_iter().flatten() {
                    let text = value.as_str().unwrap_or_default();
                    let bytes = match field {
                        "data" => BASE64_STANDARD.decode(text).unwrap_or_default(),
                        _ => text.into(),
                    };
                    let (secret, value) = (name.into(), String::from_utf8_lossy(&bytes).into());
                    credentials
                        .entries
                        .insert(key.clone(), Entry { secret, value });
                }
            }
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
