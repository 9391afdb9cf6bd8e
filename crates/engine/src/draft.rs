//! A spec that is not stored, for a dry run of what storing it would do.

use fleetward_driver::{Child, Query, patch};
use fleetward_model::Object;
use serde_json::{Value, json};

/// The API server takes it in the owner references of a dry run.
const PLACEHOLDER_UID: &str = "00000000-0000-0000-0000-000000000000";

/// An instance as it would be, with the objects that it would read and that are not stored either.
pub struct Draft {
    pub(crate) instance: Object,
    pub(crate) inputs: Vec<(Query, Object)>,
}

impl Draft {
    /// The first of `objects` is the instance. `None` if one is malformed.
    pub fn new(objects: Vec<Value>) -> Option<Self> {
        let mut objects = objects.into_iter();
        let mut instance = objects.next()?;
        patch::merge(
            &mut instance,
            &json!({ "metadata": { "uid": PLACEHOLDER_UID, "generation": 1 } }),
        );
        let input = |it: Value| {
            Some((
                Child::reference_in(&it).ok()?.into(),
                Object::try_from(&it).ok()?,
            ))
        };
        Some(Self {
            instance: Object::try_from(&instance).ok()?,
            inputs: objects.map(input).collect::<Option<_>>()?,
        })
    }

    /// The instance `live`, with the draft's spec and annotations.
    pub(crate) fn over(&self, live: &Object) -> Option<Object> {
        let (mut draft, mut object): (Value, Value) =
            (self.instance.decode().ok()?, live.decode().ok()?);
        let generation = live.metadata.generation.unwrap_or_default() + 1;
        let metadata = json!({ "generation": generation, "annotations": self.instance.metadata.annotations.clone().unwrap_or_default() });
        patch::merge(&mut object, &json!({ "metadata": metadata }));
        object["spec"] = draft["spec"].take();
        Object::try_from(&object).ok()
    }
}
