//! Assembles a manifest that the API server accepts and that server-side apply can track.

use fleetward_driver::{Child, Invalid, ObjectRef, Resource};
use serde_json::{Value, json};

use crate::{StringMap, kinds, names, spec::Common};

/// A child's kind and metadata.
#[derive(Clone)]
pub struct Head {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl Head {
    pub fn reference(&self) -> ObjectRef {
        self.resource
            .kind
            .clone()
            .object(self.namespace.as_deref(), &self.name)
    }

    /// Adds the user's labels and annotations, which outrank those already there.
    pub fn decorated(mut self, common: &Common) -> Self {
        self.labels.extend(common.labels.clone());
        self.annotations.extend(common.annotations.clone());
        self
    }

    /// Completes the child with the fields of `body`, which may hold nulls for what is unset.
    pub fn child(self, mut body: Value) -> Result<Child, Invalid> {
        self.check_name()?;
        body["apiVersion"] = self.resource.api_version().into();
        body["kind"] = json!(self.resource.kind.kind);
        body["metadata"] = json!({
            "namespace": self.namespace,
            "name": self.name,
            "labels": self.labels,
            "annotations": self.annotations,
        });
        drop_unset(&mut body);
        Child::new(body)
    }

    fn check_name(&self) -> Result<(), Invalid> {
        let rule = if !names::is_subdomain(&self.name) {
            "is not a DNS name of at most 253 characters"
        } else if self.resource == kinds::SERVICE && !names::is_service_name(&self.name) {
            "does not start with a letter"
        } else {
            return Ok(());
        };
        let (kind, name) = (&self.resource.kind.kind, &self.name);
        let problem = format!("it gives a {kind} the name {name}, which {rule}");
        Err(Invalid::new("metadata.name", problem))
    }
}

pub fn string_map<const N: usize>(entries: [(&str, &str); N]) -> StringMap {
    let owned = entries.map(|(key, value)| (key.into(), value.into()));
    owned.into()
}

/// Removes nulls and empty collections. Other empty objects stay: `emptyDir: {}` says something.
pub fn drop_unset(json: &mut Value) {
    const MAPS: [&str; 7] = [
        "metadata",
        "labels",
        "annotations",
        "nodeSelector",
        "resources",
        "limits",
        "requests",
    ];
    match json {
        Value::Object(fields) => fields.retain(|name, value| {
            drop_unset(value);
            match value {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(entries) => !entries.is_empty() || !MAPS.contains(&name.as_str()),
                _ => true,
            }
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
