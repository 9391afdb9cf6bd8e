//! An instance, as a driver sees it.

use std::{ops::Deref, sync::Arc};

use fleetward_model::{Object, ObjectRef, Resource, Slot, decode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::Invalid;

/// One custom resource that Fleetward reconciles. It dereferences to its [`Object`].
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its kind.
    pub resource: Resource,
    object: Arc<Object>,
}

impl Instance {
    /// `object`, which is a `resource`.
    pub fn new(resource: Resource, object: Object) -> Self {
        Self {
            resource,
            object: object.into(),
        }
    }

    /// Decodes the spec. An absent spec is the default one.
    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, Invalid> {
        #[derive(Deserialize)]
        struct WithSpec<T> {
            spec: Option<T>,
        }
        let decoded: WithSpec<T> =
            decode(self.json()).map_err(|error| Invalid::new(error.field, error.problem))?;
        Ok(decoded.spec.unwrap_or_default())
    }

    /// The status that the instance has now, or null.
    pub fn status(&self) -> Value {
        #[derive(Deserialize)]
        struct WithStatus {
            status: Value,
        }
        decode::<WithStatus>(self.json()).map_or(Value::Null, |decoded| decoded.status)
    }

    /// Whether a status has been written to it. Some CRDs give one by default, of the generation -1.
    pub fn has_status(&self) -> bool {
        let status = self.status();
        !status.is_null() && status["observedGeneration"] != -1
    }

    /// Counts the changes to the spec.
    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// Names the instance.
    pub fn reference(&self) -> ObjectRef {
        let kind = self.resource.kind.clone();
        kind.object(self.namespace(), self.name())
    }

    /// An owner reference to it, which does not make it the controller.
    pub fn owner_reference(&self) -> Value {
        let (api_version, kind) = (self.resource.api_version(), self.kind());
        json!({ "apiVersion": api_version, "kind": kind, "name": self.name(), "uid": self.uid() })
    }

    /// Whether the object with this UID is one of its owners.
    pub fn has_owner(&self, uid: &str) -> bool {
        self.owners().iter().any(|owner| owner.uid == uid)
    }

    /// The name of its kind.
    pub fn kind(&self) -> &str {
        &self.resource.kind.kind
    }

    /// The slot that it is in.
    pub fn slot(&self) -> Slot {
        let namespace = self.namespace().unwrap_or_default();
        Slot::of(self.kind(), namespace, self.name())
    }
}

impl Deref for Instance {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}
