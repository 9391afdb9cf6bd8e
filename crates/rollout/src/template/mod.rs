//! The content of a revision: all that decides what each cluster gets.

mod inventory;
mod substitute;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::Invalid;
use fleetward_manifests::{
    objects::Objects,
    spec::{self, MAX_INLINE_BYTES, OnDelete, Source},
};
use fleetward_model::{
    ObjectRef, Resource, digest,
    labels::{Labels, NAME_LABEL},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::inventory::Inventory;
use self::substitute::{Bindings, Uses, find, label_of, look_up, substitute, values_for};
use crate::spec::Declared;

/// Starts the name of each Secret that the hub writes for a set.
pub const COPY_PREFIX: &str = "fleetward-copy-";

/// The entries of a Secret or a ConfigMap, in base64.
pub type Entries = BTreeMap<String, String>;

/// The templates of a rollout's revisions, by their digests.
pub type Templates = BTreeMap<String, Arc<Template>>;

/// What is stored of a revision.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// Each `url` and `oci` source has its digest.
    pub declared: Declared,
    /// The Secrets that it names, each with its type.
    pub secrets: BTreeMap<String, (String, Entries)>,
    /// The ConfigMaps that it names.
    pub config_maps: BTreeMap<String, Entries>,
    /// The objects in each source.
    pub listed: Vec<Vec<ObjectRef>>,
}

/// Where a rollout is, and what it can list.
pub struct Setting {
    pub namespace: String,
    pub name: String,
    /// The kinds of instances.
    pub kinds: Arc<[Resource]>,
}

/// Content that has been checked.
pub struct Template {
    pub content: Content,
    pub digest: String,
    setting: Arc<Setting>,
    references: BTreeMap<String, Uses>,
    /// Of the labels that make a difference.
    keys: BTreeSet<String>,
    inline_bytes: usize,
}

/// What a template comes to in one cluster, without the objects themselves.
#[derive(Debug)]
pub struct Rendering {
    /// Two clusters with the same one get the same set.
    pub variant: String,
    pub inventory: Inventory,
}

/// What one cluster gets.
pub struct Delivery {
    /// The spec of its set.
    pub spec: Value,
    /// The Secrets that the set reads, by name. Each name is a digest.
    pub copies: BTreeMap<String, Entries>,
}

impl Template {
    pub fn new(content: Content, setting: Arc<Setting>) -> Result<Self, Invalid> {
        let (declared, mut references) = (&content.declared, BTreeMap::new());
        for (index, resource) in declared.resources.iter().enumerate() {
            find(
                resource,
                &mut format!("spec.resources[{index}]"),
                &mut references,
            )?;
        }
        let selected = declared
            .overrides
            .iter()
            .flat_map(|it| it.clusters.parsed.keys().cloned());
        let keys = references
            .keys()
            .filter_map(|it| label_of(it).map(String::from))
            .chain(selected)
            .collect();
        Ok(Self {
            digest: digest(json!(content).to_string()),
            inline_bytes: json!(declared.resources).to_string().len(),
            content,
            setting,
            references,
            keys,
        })
    }

    /// Those of `labels` that make a difference.
    pub fn relevant(&self, labels: &Labels) -> Labels {
        let known = self.keys.iter().filter_map(|key| labels.get_key_value(key));
        known
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// The labels with which a cluster that was given `earlier`, and now has `labels`, is to be
    /// rendered again, if they differ. It keeps its name, so that a new one reinstalls nothing.
    pub fn relabelled(&self, earlier: &Labels, labels: &Labels) -> Option<Labels> {
        let differs = |key: &String| key != NAME_LABEL && earlier.get(key) != labels.get(key);
        self.keys.iter().any(differs).then(|| {
            let mut relevant = self.relevant(labels);
            relevant.extend(
                earlier
                    .get(NAME_LABEL)
                    .map(|it| (NAME_LABEL.into(), it.clone())),
            );
            relevant
        })
    }

    /// The values of a cluster with `labels`.
    pub fn values(&self, labels: &Labels) -> Value {
        values_for(&self.content.declared, labels)
    }

    /// Whether the home, which has the Secrets already, would get nothing.
    pub fn has_only_secrets(&self) -> bool {
        self.content.declared.resources.is_empty() && self.content.declared.sources.is_empty()
    }

    fn bind(&self, labels: &Labels) -> Result<Bindings<'_>, Invalid> {
        let (values, mut bindings, mut bytes) =
            (self.values(labels), Bindings::new(), self.inline_bytes);
        for (reference, uses) in &self.references {
            let shown = format!("${{{}}}", reference.escape_debug());
            let value = look_up(reference, &values, labels);
            let value =
                value.ok_or_else(|| Invalid::new(&uses.field, format!("{shown} has no value")))?;
            if let Some(field) = uses
                .in_text
                .as_ref()
                .filter(|_| value.is_object() || value.is_array())
            {
                return Err(Invalid::new(
                    field,
                    format!("{shown} is a map or a list, so it cannot be part of a text"),
                ));
            }
            // Before anything is built, since a few bytes can ask for gigabytes.
            bytes += value.to_string().len() * uses.count;
            if bytes > MAX_INLINE_BYTES {
                return Err(Invalid::new(
                    &uses.field,
                    format!("with {shown}, the resources are larger than 1 MiB"),
                ));
            }
            bindings.insert(reference, value);
        }
        Ok(bindings)
    }

    /// Checks that a cluster with `labels` can be given a valid set, and sums that up.
    pub fn render(&self, labels: &Labels) -> Result<Rendering, Invalid> {
        let (
            bindings,
            Content {
                declared, listed, ..
            },
        ) = (self.bind(labels)?, &self.content);
        // All that names an object, or places it in a stage, is in these.
        let head = |it: &Value| {
            substitute(
                &json!({ "apiVersion": it["apiVersion"], "kind": it["kind"], "metadata": it["metadata"] }),
                &bindings,
            )
        };
        let mut inline = Objects::default();
        inline.add_inline(declared.resources.iter().map(head).collect())?;
        let all = inline.references.iter().chain(listed.iter().flatten());
        let mut places = BTreeMap::new();
        for ((place, _), object) in inline.listed.iter().zip(&inline.references) {
            let namespace = object
                .namespace
                .as_deref()
                .unwrap_or(&self.setting.namespace);
            if let Some(earlier) = places.insert((&object.kind, namespace, &object.name), place) {
                return Err(Invalid::new(
                    place,
                    format!("{object} is also at {earlier}"),
                ));
            }
        }
        Ok(Rendering {
            variant: digest(json!([self.digest, bindings]).to_string()),
            inventory: Inventory::new(all, &self.setting.namespace, &self.setting.kinds),
        })
    }

    /// What a cluster with `labels` gets. The home is given none of `spec.secrets`, since the originals
    /// have their names.
    pub fn deliver(&self, labels: &Labels, is_home: bool) -> Result<Delivery, Invalid> {
        let (
            bindings,
            Content {
                declared,
                secrets,
                config_maps,
                ..
            },
        ) = (self.bind(labels)?, &self.content);
        let mut copies = BTreeMap::new();
        let mut copy = |entries: &Entries| {
            let name = format!(
                "{COPY_PREFIX}{}",
                digest(json!([self.setting.name, entries]).to_string())
            );
            copies.insert(name.clone(), entries.clone());
            name
        };
        let of_secret = |name: &String| secrets.get(name).map(|(_, entries)| entries);
        let mut sources = declared.sources.clone();
        for source in &mut sources {
            let config_map = source.config_map.take().and_then(|it| config_maps.get(&it));
            source.secret = config_map
                .or(source.secret.as_ref().and_then(of_secret))
                .map(&mut copy);
            if let Some(login) = &mut source.secret_ref {
                login.name = of_secret(&login.name).map(&mut copy).unwrap_or_default();
            }
        }
        for (name, (kind, data)) in secrets
            .iter()
            .filter(|(name, _)| !is_home && declared.secrets.contains(name))
        {
            let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "type": kind, "data": data });
            let entries =
                Entries::from([("secret.json".into(), STANDARD.encode(secret.to_string()))]);
            sources.push(Source {
                secret: Some(copy(&entries)),
                ..Source::default()
            });
        }
        let spec = spec::Spec {
            resources: declared
                .resources
                .iter()
                .map(|it| substitute(it, &bindings))
                .collect(),
            sources,
            rules: declared.rules.clone(),
            // So the workloads stay if someone deletes the set. The hub changes this to remove them.
            on_delete: OnDelete::Keep,
        };
        Ok(Delivery {
            spec: json!(spec),
            copies,
        })
    }
}
