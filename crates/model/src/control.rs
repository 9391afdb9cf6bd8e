//! The metadata that says whether Fleetward may write for an instance. Each annotation goes on one
//! instance, or on a CRD for all of its instances.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Object, crd, managed_fields};

/// Fleetward manages it, though someone else installed the CRD.
pub const ADOPTED: &str = "fleetward.io/adopted";
/// Fleetward only observes it, whoever installed the CRD.
pub const RELEASED: &str = "fleetward.io/released";
/// The value of [`ADOPTED`] and of [`RELEASED`].
pub const FORMAT: &str = "v1";

/// `v1:` and a note of who paused it and why. People may set it to `true` or `false` themselves.
pub const PAUSED: &str = "fleetward.io/paused";
const MAX_NOTE_CHARS: usize = 500;

/// Chooses the releases that an instance runs. A change of it makes no new generation, so the instance
/// repeats the value that its status is about in `status.annotations`.
pub const VERSIONS: &str = "fleetward.io/versions";

/// What starts the name of a finalizer that is ours whoever wrote it, as after a restore.
const OUR_FINALIZERS: &str = "fleetward.io/";

/// Who runs the instances of a CRD, apart from those that were adopted or released one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    /// Fleetward, which installed or adopted the CRD.
    Managed,
    /// Perhaps the controller of whoever else installed it.
    #[default]
    Foreign,
    /// Whoever Fleetward was told to leave them to.
    Released,
}

impl Control {
    /// What `crd` says.
    pub fn of(crd: &Object) -> Self {
        if crd.annotation(RELEASED).is_some() {
            Self::Released
        } else if crd.annotation(ADOPTED).is_some() || crd::is_ours(crd) {
            Self::Managed
        } else {
            Self::Foreign
        }
    }
}

/// If `object` is paused, the note on that, which may be empty.
pub fn pause_note(object: &Object) -> Option<String> {
    let value = object.annotation(PAUSED).filter(|it| *it != "false")?;
    let note = value.strip_prefix("v1:").unwrap_or_default();
    Some(note.chars().take(MAX_NOTE_CHARS).collect())
}

/// The annotations of a merge patch that pauses an object with `note`, or resumes it.
pub fn pause_annotations(note: Option<&str>) -> Value {
    json!({ PAUSED: note.map(|note| format!("v1:{note}")) })
}

/// Changes to an object's metadata, with which Fleetward gives up its claims on it.
pub struct Withdrawal<'a> {
    object: &'a Object,
    metadata: Value,
    removed: Vec<String>,
}

impl<'a> Withdrawal<'a> {
    /// Removes our finalizers. Drivers also set the original controllers' finalizers, and only the
    /// managed fields tell those from the ones that such a controller set, and may still be serving.
    pub fn of_finalizers(object: &'a Object) -> Self {
        let mut withdrawal = Self {
            object,
            metadata: json!({ "resourceVersion": object.resource_version() }),
            removed: Vec::new(),
        };
        if object.finalizers().is_empty() {
            return withdrawal;
        }
        let entries = managed_fields::of(object);
        let (ours, theirs): (Vec<_>, Vec<_>) = object.finalizers().iter().partition(|name| {
            let path = ["f:metadata", "f:finalizers", &format!("v:{}", json!(name))];
            name.starts_with(OUR_FINALIZERS)
                || entries.iter().any(|it| it.is_ours() && it.has(&path))
        });
        if !ours.is_empty() {
            withdrawal.metadata["finalizers"] = json!(theirs);
            withdrawal.removed = ours.iter().map(|it| format!("finalizer {it}")).collect();
        }
        withdrawal
    }

    /// Also removes those of the labels in `claim` that name Fleetward.
    #[must_use]
    pub fn and_labels(mut self, claim: &BTreeMap<String, String>) -> Self {
        for (key, ours) in claim {
            if self.object.label(key) == Some(ours) {
                self.metadata["labels"][key] = Value::Null;
                self.removed.push(format!("label {key}"));
            }
        }
        self
    }

    /// Also removes these annotations.
    #[must_use]
    pub fn and_annotations(mut self, keys: &[&str]) -> Self {
        for key in keys {
            if self.object.annotation(key).is_some() {
                self.metadata["annotations"][key] = Value::Null;
                self.removed.push(format!("annotation {key}"));
            }
        }
        self
    }

    /// Names each thing that goes, for people.
    pub fn removed(&self) -> &[String] {
        &self.removed
    }

    /// The merge patch, with its precondition.
    pub fn patch(&self) -> Value {
        json!({ "metadata": self.metadata })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finalizer_named_like_the_operators_goes_only_if_we_set_it() {
        let withdrawn = |manager: &str| {
            let fields =
                json!({ "f:metadata": { "f:finalizers": { "v:\"sets.example.test\"": {} } } });
            let object = json!({ "metadata": {
                "finalizers": ["sets.example.test", "fleetward.io/cleanup", "orphan"],
                "managedFields": [{ "manager": manager, "fieldsV1": fields }],
            } });
            let object = Object::try_from(&object).unwrap();
            Withdrawal::of_finalizers(&object).patch()["metadata"]["finalizers"].take()
        };
        assert_eq!(withdrawn("fleetward"), json!(["orphan"]));
        assert_eq!(
            withdrawn("operator"),
            json!(["sets.example.test", "orphan"])
        );
    }
}
