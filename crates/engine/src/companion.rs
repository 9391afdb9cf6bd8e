//! A ConfigMap beside an instance, which holds what `kubectl replace` would take off the instance.

use fleetward_cluster::ApiServer;
use fleetward_driver::Instance;
use fleetward_model::{ApiError, GroupKind, NAMESPACE, Object, ObjectRef, Patch, Resource};
use serde_json::{Value, json};

static CONFIG_MAPS: Resource =
    Resource::namespaced(GroupKind::new("", "ConfigMap"), "v1", "configmaps");

/// A ConfigMap with one entry, which garbage collection takes with its instance.
pub(crate) struct Companion<'a> {
    pub api: &'a ApiServer,
    pub instance: &'a Instance,
    pub name: String,
    pub key: &'static str,
}

/// What a companion held when it was read.
#[derive(Default)]
pub(crate) struct Stored {
    pub text: Option<String>,
    /// `None` if it does not exist.
    pub version: Option<String>,
}

impl Companion<'_> {
    pub fn reference(&self) -> ObjectRef {
        (CONFIG_MAPS.kind.clone()).object(self.namespace(), &self.name)
    }

    pub async fn read(&self) -> Result<Stored, ApiError> {
        let found = self.api.get(&CONFIG_MAPS, self.namespace(), &self.name);
        Ok(found.await?.map_or_else(Stored::default, |it: Object| {
            let body: Value = it.decode().unwrap_or_default();
            Stored {
                text: body["data"][self.key].as_str().map(Into::into),
                version: Some(it.resource_version().into()),
            }
        }))
    }

    /// Stores `text` in place of what was read, or deletes the ConfigMap.
    pub async fn write(&self, over: &Stored, text: Option<String>) -> Result<(), ApiError> {
        let (api, namespace, name) = (self.api, self.namespace(), &self.name);
        let version = over.version.as_deref().unwrap_or(Patch::CREATE_ONLY);
        let mut metadata = json!({ "resourceVersion": version });
        let Some(text) = text else {
            return api.delete(&CONFIG_MAPS, namespace, name, &metadata).await;
        };
        metadata["name"] = name.as_str().into();
        metadata["ownerReferences"] = json!([self.instance.owner_reference()]);
        let data = json!({ self.key: text });
        let manifest =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        let applied = api.patch(&CONFIG_MAPS, namespace, name, Patch::Apply(&manifest));
        applied.await.map(drop)
    }

    fn namespace(&self) -> Option<&str> {
        self.instance.namespace().or(Some(NAMESPACE))
    }
}
