//! Recognises an instance's child that no longer says so.
//!
//! A restore from backup gives the instance a new UID, and leaves its children marked with the old
//! one. `kubectl replace` of a child takes its marks off altogether.

use fleetward_model::Object;
use serde_json::{Value, json};

use crate::{
    Context, Instance, MetadataMatches, Observed, fields,
    marks::{CLAIM_PREFIX, MARK, SLOT_LABEL},
};

impl Context<'_> {
    /// The UIDs that the instance had before it was restored from a backup, the earliest first.
    /// If it came back without its record, its children tell the latest.
    pub fn predecessors(&self) -> Vec<String> {
        if !self.record.predecessors.is_empty() {
            return self.record.predecessors.clone();
        }
        let children = self.snapshot.children.values().flatten();
        // What is kept outlives its instance, so it is no sign of a restore.
        let latest = children
            .filter(|it| !it.keep)
            .find_map(|it| it.predecessor());
        latest.into_iter().map(Into::into).collect()
    }

    /// The UID that the instance had first. Unlike the present one, it can go into a pod template.
    pub fn first_uid(&self) -> String {
        let earliest = self.predecessors().into_iter().next();
        earliest.unwrap_or_else(|| self.instance.uid().into())
    }
}

/// The UID of the instance that `object` is marked for, if `instance` succeeds it should it be gone.
/// An object with a controller reference is left to garbage collection.
pub fn possible_predecessor<'a>(
    instance: &Instance,
    object: &Object,
    live: &'a Observed,
) -> Option<&'a str> {
    let owner = live.owner.as_deref()?;
    let is_namesakes = owner.is_a(&instance.resource)
        && owner.uid != instance.uid()
        && !live.is_collected()
        && (object.label(SLOT_LABEL)).is_none_or(|slot| slot == instance.slot().to_string());
    is_namesakes.then_some(&owner.uid)
}

/// Whether `object` has a mark of the instance `uid`, even one that was made for another namespace.
pub fn was_marked_for(object: &Object, uid: &str) -> bool {
    (object.annotation(MARK)).is_some_and(|mark| mark.split(':').nth(2) == Some(uid))
}

/// Whether any of `instances` has this UID.
pub fn exists(instances: &MetadataMatches, uid: &str) -> bool {
    instances.values().any(|instance| instance.uid == uid)
}

/// Whether Fleetward has ever applied `object`. A replacement keeps what says so.
pub fn was_applied(object: &Object) -> bool {
    (object.decode::<Value>()).is_ok_and(|object| fields::entries(&object).any(fields::is_ours))
}

/// The merge patch that takes off a restored object what an apply could not: the claims of
/// instances that are gone, and the restoring tool's share in every field.
pub fn leavings_of_restore(object: &Value, instances: &MetadataMatches) -> Option<Value> {
    let mut metadata = Value::Null;
    let annotations = object["metadata"]["annotations"].as_object();
    for key in annotations.into_iter().flat_map(serde_json::Map::keys) {
        if (key.strip_prefix(CLAIM_PREFIX)).is_some_and(|uid| !exists(instances, uid)) {
            metadata["annotations"][key] = Value::Null;
        }
    }
    if !fields::entries(object).any(fields::is_ours) {
        // The tool's fields become nobody's, so the apply that follows removes none of them. Were no
        // entry left, the server would make one up that owns everything.
        let label = format!("f:{SLOT_LABEL}");
        let ours = fields::our_entry(
            object,
            json!({ "f:metadata": { "f:labels": { &label: {} } } }),
        );
        let others = fields::entries(object)
            .filter(|entry| entry["fieldsV1"]["f:metadata"]["f:labels"][&label].is_null());
        metadata["managedFields"] = others.cloned().chain([ours]).collect();
    }
    (!metadata.is_null()).then(|| json!({ "metadata": metadata }))
}
