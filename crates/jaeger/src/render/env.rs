//! A container's environment variables, in order.

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector, SecretKeySelector};

#[derive(Clone, Default)]
pub struct Env(Vec<EnvVar>);

impl Env {
    /// Adds a variable, even an empty one.
    pub fn set(self, name: &str, value: impl Into<String>) -> Self {
        self.add(name, Some(value.into()).filter(|it| !it.is_empty()), None)
    }

    /// Adds a variable if it has a value.
    pub fn given(self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.set(name, value.to_string()),
            None => self,
        }
    }

    /// Adds a variable that holds the entry `key` of the Secret `secret`, if it has one.
    pub fn secret_entry(self, name: &str, secret: &str, key: &str) -> Self {
        let entry = SecretKeySelector {
            name: secret.into(),
            key: key.into(),
            optional: Some(true),
        };
        let source = EnvVarSource {
            secret_key_ref: Some(entry),
            ..EnvVarSource::default()
        };
        self.add(name, None, Some(source))
    }

    /// Adds a variable that holds a field of the pod.
    pub fn pod_field(self, name: &str, path: &str) -> Self {
        // Server-side apply treats the reference as one value, so a default filled into it would
        // make every apply look like a change.
        let field = ObjectFieldSelector {
            api_version: Some("v1".into()),
            field_path: path.into(),
        };
        let source = EnvVarSource {
            field_ref: Some(field),
            ..EnvVarSource::default()
        };
        self.add(name, None, Some(source))
    }

    fn add(mut self, name: &str, value: Option<String>, value_from: Option<EnvVarSource>) -> Self {
        self.0.push(EnvVar {
            name: name.into(),
            value,
            value_from,
        });
        self
    }

    /// Adds `more`, which replaces variables of the same names: an apply refuses a name twice.
    pub fn then(mut self, more: &Self) -> Self {
        self.0
            .retain(|var| more.0.iter().all(|later| later.name != var.name));
        self.0.extend_from_slice(&more.0);
        self
    }

    pub fn into_vars(self) -> Vec<EnvVar> {
        self.0
    }
}
