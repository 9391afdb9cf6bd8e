//! An instance between its reconciles.

use fleetward_model::Object;
use serde_json::value::RawValue;

/// Decoded, an instance's metadata takes as much again as all its JSON. So only what a watch event is
/// compared with is kept that way.
pub(crate) struct Kept {
    json: Box<RawValue>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub generation: Option<i64>,
    pub is_terminating: bool,
}

impl From<Object> for Kept {
    fn from(object: Object) -> Self {
        Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            generation: object.metadata.generation,
            is_terminating: object.is_terminating(),
            json: object.into(),
        }
    }
}

impl Kept {
    pub fn object(&self) -> Object {
        self.json
            .clone()
            .try_into()
            .expect("it was an object before")
    }
}
