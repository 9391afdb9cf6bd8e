//! A child: an object that an instance asks for, and the rules for keeping it.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_model::{GroupKind, ObjectRef, Resource, digest, to_json};
use serde_json::{Value, json};

use crate::{Instance, Invalid, Link, Ownership, Policy, Removal, Update, marks};

const SECRET: GroupKind = GroupKind::new("", "Secret");

/// Whether objects of `kind` stand for stored data. Whatever its policy says, such a child is
/// kept, and has no owner reference by which garbage collection would take it.
pub fn is_volume(kind: &GroupKind) -> bool {
    kind.group.is_empty() && ["PersistentVolume", "PersistentVolumeClaim"].contains(&&*kind.kind)
}

/// An object that an instance asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    reference: ObjectRef,
    manifest: Arc<Value>,
    policy: Policy,
    /// An autoscaler has its replica count, so the manifest's is neither compared nor applied.
    pub is_autoscaled: bool,
}

impl Child {
    /// A child with the default policy.
    ///
    /// The manifest needs `apiVersion`, `kind` and `metadata.name`, and `metadata.namespace` if
    /// its kind is namespaced. Errors name fields relative to the manifest.
    pub fn new(manifest: Value) -> Result<Self, Invalid> {
        let child = Self {
            reference: Self::reference_in(&manifest)?,
            manifest: manifest.into(),
            policy: Policy::default(),
            is_autoscaled: false,
        };
        Ok(child.with_policy(Policy::default()))
    }

    /// The object that `manifest` names, if it could be a child's.
    pub fn reference_in(manifest: &Value) -> Result<ObjectRef, Invalid> {
        let text = |field: &str| {
            let value = field.split('.').fold(manifest, |value, key| &value[key]);
            value.as_str().filter(|text| !text.is_empty())
        };
        let required =
            |field| text(field).ok_or_else(|| Invalid::new(field, "must be a non-empty string"));
        let kind = GroupKind::from_api_version(required("apiVersion")?, required("kind")?);
        let reference = kind.object(text("metadata.namespace"), required("metadata.name")?);
        for field in ["kind", "metadata.namespace", "metadata.name"] {
            if text(field).is_some_and(|text| text.contains('/')) {
                return Err(Invalid::new(field, "must not contain a slash"));
            }
        }
        for field in ["labels", "annotations"] {
            if !matches!(manifest["metadata"][field], Value::Null | Value::Object(_)) {
                return Err(Invalid::new(format!("metadata.{field}"), "must be a map"));
            }
        }
        Ok(reference)
    }

    /// The same child under another policy.
    #[must_use]
    pub fn with_policy(self, mut policy: Policy) -> Self {
        if is_volume(&self.reference.kind) {
            (policy.removal, policy.link) = (Removal::Release, Link::None);
            if matches!(policy.update, Update::Replace(_)) {
                policy.update = Update::Merge;
            }
        }
        Self { policy, ..self }
    }

    /// The same child, which takes over an object of its name that has no owner.
    #[must_use]
    pub fn adopting(mut self) -> Self {
        if self.policy.ownership == Ownership::Own {
            self.policy.ownership = Ownership::Adopt;
        }
        self
    }

    /// Whether it is a Secret in which a driver keeps its own state.
    pub fn holds_state(&self) -> bool {
        self.reference.kind == SECRET && marks::is_state_secret(&self.manifest)
    }

    /// Names the child.
    pub fn reference(&self) -> &ObjectRef {
        &self.reference
    }

    /// The manifest as the driver rendered it, without the engine's marks.
    pub fn manifest(&self) -> &Value {
        &self.manifest
    }

    /// How the engine treats it.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// `resource`, in the API version that the manifest is written in.
    pub fn in_its_version(&self, resource: Resource) -> Resource {
        let api_version = self.manifest["apiVersion"].as_str().unwrap_or_default();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        Resource {
            version: version.to_owned().into(),
            ..resource
        }
    }

    /// Whether garbage collection deletes the child with `owner`.
    pub fn is_collected_with(&self, owner: &Instance) -> bool {
        // A namespaced owner can only be referred to from its own namespace.
        let reachable = owner
            .namespace()
            .is_none_or(|namespace| self.reference.namespace.as_deref() == Some(namespace));
        reachable && self.policy.link != Link::None
    }

    /// The value of [`marks::CONTENT`].
    pub(crate) fn content(&self) -> String {
        let fields = self.manifest.as_object().into_iter().flatten();
        let content: BTreeMap<_, _> = fields
            .filter(|(name, _)| !["apiVersion", "metadata", "status"].contains(&name.as_str()))
            .collect();
        let json = serde_json::to_string(&content).expect("JSON values serialize");
        format!("v1:{}", digest(json))
    }

    /// The manifest as it is applied for `owner`, but for its initial field, and its hash.
    pub fn stamp(&self, owner: &Instance) -> Stamped {
        let mut manifest = Value::clone(&self.manifest);
        if let (Some(field), Some(fields)) = (self.policy.initial, manifest.as_object_mut()) {
            fields.remove(field);
        }
        let metadata = &mut manifest["metadata"];
        metadata["labels"][marks::SLOT_LABEL] = owner.slot().to_string().into();
        metadata["annotations"][marks::MARK] =
            marks::mark(owner.kind(), owner.uid(), &self.reference).into();
        if self.policy.removal == Removal::Release {
            metadata["annotations"][marks::KEEP] = "true".into();
        }
        if self.policy.ownership == Ownership::Share {
            metadata["annotations"][marks::SHARED] = "true".into();
            metadata["annotations"][marks::CONTENT] = self.content().into();
        }
        if self.is_collected_with(owner) {
            let mut reference = owner.owner_reference();
            if self.policy.link != Link::Owner {
                reference["controller"] = true.into();
            }
            if self.policy.link == Link::BlockingController {
                reference["blockOwnerDeletion"] = true.into();
            }
            metadata["ownerReferences"] = json!([reference]);
        }
        if self.reference.kind == SECRET {
            encode_string_data(&mut manifest);
        }
        let hash = digest(to_json(&manifest));
        manifest["metadata"]["annotations"][marks::HASH] = hash.clone().into();
        Stamped { manifest, hash }
    }
}

/// The server moves `stringData` into `data`, but leaves it recorded as ours whoever edits that.
pub fn encode_string_data(secret: &mut Value) {
    // Anything but a map is left for the server to refuse.
    let fields = secret.as_object_mut().filter(|it| {
        it.get("stringData")
            .is_some_and(|it| it.is_object() || it.is_null())
    });
    let Some(Value::Object(entries)) = fields.and_then(|it| it.remove("stringData")) else {
        return;
    };
    for (key, value) in entries {
        // Anything that is not text is left for the server to refuse.
        if secret["data"].is_object() || secret["data"].is_null() {
            secret["data"][key] = value
                .as_str()
                .map_or(value.clone(), |text| STANDARD.encode(text).into());
        }
    }
}

/// A manifest that is ready to be applied.
pub struct Stamped {
    pub manifest: Value,
    pub hash: String,
}
