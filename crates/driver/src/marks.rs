//! The labels and annotations that the engine stores, and the proof of ownership among them.
//!
//! These names and the mark's format are stored in clusters, so they never change.

use fleetward_model::{GroupKind, Object, ObjectRef, Resource, Slot, digest};

/// On a child: its owner's slot, by which workers select what they watch. It proves nothing.
pub const SLOT_LABEL: &str = "fleetward.io/slot";
/// On a child: `v1:<owner's kind>:<owner's UID>:<digest>`.
pub const MARK: &str = "fleetward.io/mark";
/// On a child: the digest of the manifest that was applied.
pub const HASH: &str = "fleetward.io/hash";
/// On a child: it stays when it is no longer wanted.
pub const KEEP: &str = "fleetward.io/keep";
/// On a child: other instances may claim it too.
pub const SHARED: &str = "fleetward.io/shared";
/// On a shared child: `v1:<digest of its manifest, apart from the metadata>`, by which a claimant
/// tells whether the owner wants the same.
pub const CONTENT: &str = "fleetward.io/content";
/// On a shared child, followed by a claimant's UID: a mark like [`MARK`], for that claimant.
pub const CLAIM_PREFIX: &str = "claim.fleetward.io/";
/// On a workload that was taken over: `v1:<digest of the rendered pod template>:<digest of the live
/// one, which is kept in its place>`.
pub const KEPT_TEMPLATE: &str = "fleetward.io/kept-template";
/// On a lenient child: `v1:`, and a line for each part of its manifest that was left out.
pub const LEFT_OUT: &str = "fleetward.io/left-out";
/// On an instance: its record.
pub const RECORD: &str = "fleetward.io/record";
/// On an instance: `v1:<digest of the lists of its record, as a ConfigMap holds them>`.
pub const RECORD_COPY: &str = "fleetward.io/record-copy";
/// On an instance: the span that wrote its spec, as a W3C `traceparent`.
pub const TRACEPARENT: &str = "fleetward.io/traceparent";
/// On an instance: it has children that garbage collection would miss.
pub const FINALIZER: &str = "fleetward.io/cleanup";

/// Whether a driver keeps its state in `secret`, going by its type.
pub fn is_state_secret(secret: &serde_json::Value) -> bool {
    is_own_format(secret) || secret["type"] == fleetward_model::release::TYPE
}

/// Whether that is in a format of Fleetward's own, which no other controller keeps up to date.
pub fn is_own_format(secret: &serde_json::Value) -> bool {
    (secret["type"].as_str()).is_some_and(|it| it.starts_with("fleetward.io/"))
}

/// The mark that ties `child` to its owner. It covers the child's own name, so a copy of it on
/// any other object is void.
pub fn mark(owner_kind: &str, owner_uid: &str, child: &ObjectRef) -> String {
    let proof = digest(format!("{owner_uid}/{}", String::from(child.clone())));
    format!("v1:{owner_kind}:{owner_uid}:{proof}")
}

/// What an object provably belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The name of its kind.
    pub kind: String,
    /// That kind's group. A mark does not say, and only drivers' kinds leave marks.
    pub group: Option<String>,
    /// Its UID.
    pub uid: String,
    /// Known from a controller reference, so garbage collection deletes the object with its owner.
    pub controller_name: Option<String>,
}

impl Owner {
    /// The object's controller or, if it has none, the owner in its mark. A kept object may have a
    /// controller that outlives its instance, and is never deleted on the strength of the mark.
    pub fn of(reference: &ObjectRef, object: &Object) -> Option<Self> {
        let marked = object
            .annotation(MARK)
            .and_then(|found| Self::in_mark(found, reference));
        let is_kept = object.annotation(KEEP).is_some();
        let controller = object
            .controller()
            // A Namespace controls nothing. Webhooks name theirs, so as to be deleted with it.
            .filter(|controller| {
                (&*controller.api_version, &*controller.kind) != ("v1", "Namespace")
            })
            .filter(|controller| {
                !is_kept
                    || marked
                        .as_ref()
                        .is_none_or(|marked| marked.kind == controller.kind)
            });
        let owner = controller.map(|it| Self {
            kind: it.kind.clone(),
            group: Some(
                GroupKind::from_api_version(&it.api_version, &it.kind)
                    .group
                    .into(),
            ),
            uid: it.uid.clone(),
            controller_name: Some(it.name.clone()),
        });
        owner.or(marked)
    }

    /// The owner that a mark of this kind and UID names.
    pub fn marked(kind: &str, uid: &str) -> Self {
        Self {
            kind: kind.into(),
            group: None,
            uid: uid.into(),
            controller_name: None,
        }
    }

    /// Whether it is of the kind `resource`, and not of another group's kind of the same name.
    pub fn is_a(&self, Resource { kind, .. }: &Resource) -> bool {
        self.kind == kind.kind && self.group.as_ref().is_none_or(|it| *it == kind.group)
    }

    /// The owner that the mark `found` names, if it was made for `reference`.
    pub fn in_mark(found: &str, reference: &ObjectRef) -> Option<Self> {
        let mut parts = found.split(':').skip(1);
        let (kind, uid) = (parts.next()?, parts.next()?);
        (found == mark(kind, uid, reference)).then(|| Self::marked(kind, uid))
    }
}

/// The slot that the label of `child` names.
pub fn slot_of(child: &Object) -> Option<Slot> {
    Slot::new(child.label(SLOT_LABEL)?.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use fleetward_model::GroupKind;
    use serde_json::{Value, json};

    use super::*;

    const RELEASED_MARK: &str = "v1:Jaeger:uid-1:4f1e239f0bd38fe8eb672dbd8d1762ca";

    fn owner_uid(name: &str, metadata: &Value) -> Option<String> {
        let reference = GroupKind::new("apps", "Deployment").object(Some("shop"), name);
        let object = Object::try_from(&json!({ "metadata": metadata })).unwrap();
        Owner::of(&reference, &object).map(|owner| owner.uid)
    }

    #[test]
    fn a_mark_proves_ownership_only_of_the_object_that_it_was_made_for() {
        let metadata = json!({ "annotations": { MARK: RELEASED_MARK } });
        assert_eq!(owner_uid("traces", &metadata).as_deref(), Some("uid-1"));
        assert_eq!(owner_uid("traces-copy", &metadata), None);
    }

    #[test]
    fn a_controller_of_another_group_is_not_taken_for_a_kind_of_the_same_name() {
        let kudo = Resource::namespaced(GroupKind::new("kudo.dev", "Instance"), "v1", "instances");
        let is_kudos = |api_version: &str| {
            let owner = json!({ "apiVersion": api_version, "kind": "Instance", "name": "a", "uid": "u", "controller": true });
            let object = Object::try_from(&json!({ "metadata": { "ownerReferences": [owner] } }));
            let reference = GroupKind::new("", "Secret").object(Some("shop"), "a");
            Owner::of(&reference, &object.unwrap()).unwrap().is_a(&kudo)
        };
        assert!(is_kudos("kudo.dev/v1beta1"));
        assert!(!is_kudos("ec2.aws.upbound.io/v1beta1"));
    }

    #[test]
    fn another_controller_outranks_a_mark() {
        let metadata = json!({
            "annotations": { MARK: RELEASED_MARK },
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Other", "name": "o", "uid": "uid-2", "controller": true }],
        });
        assert_eq!(owner_uid("traces", &metadata).as_deref(), Some("uid-2"));
    }
}
