//! The digest of the ConfigMaps and Secrets that a pod mounts, which rolls it when they change.
//!
//! It equals the KUDO manager's, byte for byte: any other value would restart pods at takeover.

use data_encoding::HEXLOWER;
use fleetward_driver::ObjectRef;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::{kinds, yaml};

const SKIP_ANNOTATION: &str = "kudo.dev/skip-hash-calculation";
const VOLATILE_METADATA: [&str; 7] = [
    "creationTimestamp",
    "generateName",
    "generation",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The pull secrets and the ConfigMap and Secret volumes of a pod, with duplicates kept, in the
/// order in which they are hashed: by kind, and then by name.
pub fn dependencies(pod_spec: &Value, namespace: Option<&str>) -> Vec<ObjectRef> {
    let references = [
        (kinds::SECRET, "imagePullSecrets", "/name"),
        (kinds::CONFIG_MAP, "volumes", "/configMap/name"),
        (kinds::SECRET, "volumes", "/secret/secretName"),
    ];
    let mut found = Vec::new();
    for (kind, list, pointer) in references {
        let items = pod_spec[list].as_array().into_iter().flatten();
        let names = items.filter_map(|item| item.pointer(pointer)?.as_str());
        found.extend(names.map(|name| kind.clone().object(namespace, name)));
    }
    found.sort();
    found
}

/// The annotation's value, from the object of each of [`dependencies`], or `None` if it is missing.
pub fn hash(objects: &[Option<Value>]) -> String {
    let mut total = Md5::new();
    for object in objects {
        total.update(object.as_ref().and_then(digest).unwrap_or_default());
    }
    HEXLOWER.encode(&total.finalize())
}

fn digest(object: &Value) -> Option<[u8; 16]> {
    if object["metadata"]["annotations"][SKIP_ANNOTATION].is_string() {
        return None;
    }
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|field, _| !VOLATILE_METADATA.contains(&field.as_str()));
    for (field, blank) in [
        ("annotations", json!({})),
        ("deletionGracePeriodSeconds", json!(0)),
        ("finalizers", json!([])),
        ("managedFields", json!([])),
        ("ownerReferences", json!([])),
        ("remainingItemCount", json!(0)),
    ] {
        metadata.insert(field.into(), blank);
    }
    let mut stable = object.as_object()?.clone();
    stable.insert("apiVersion".into(), "".into());
    stable.insert("kind".into(), "".into());
    stable.insert("metadata".into(), metadata.into());
    Some(Md5::digest(yaml::to_yaml(&json!({ "object": stable }))).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_map() -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": "configdata",
                "namespace": "anywhere",
                "uid": "1234",
                "annotations": {"kudo.dev/plan": "deploy"},
                "ownerReferences": [{"name": "depop"}],
                "labels": {
                    "heritage": "kudo",
                    "kudo.dev/operator": "dep-operator",
                    "kudo.dev/instance": "depop",
                },
            },
            "data": {"valueA": "FancyValue", "valueB": "OtherFancyValue"},
        })
    }

    #[test]
    fn the_hash_is_the_one_that_the_kudo_manager_writes() {
        assert_eq!(
            hash(&[Some(config_map())]),
            "6fa812afe527bdb6c9a5fbfcba8193bb"
        );
    }

    #[test]
    fn a_missing_or_skipped_object_counts_as_sixteen_zeros() {
        let mut skipped = config_map();
        skipped["metadata"]["annotations"][SKIP_ANNOTATION] = "".into();
        let zeros = HEXLOWER.encode(&Md5::digest([0; 16]));
        assert_eq!(hash(&[None]), zeros);
        assert_eq!(hash(&[Some(skipped)]), zeros);
    }

    #[test]
    fn only_volumes_and_pull_secrets_are_dependencies() {
        let pod = json!({
            "imagePullSecrets": [{"name": "b"}],
            "containers": [{"envFrom": [{"secretRef": {"name": "env"}}]}],
            "volumes": [
                {"secret": {"secretName": "b"}},
                {"secret": {"secretName": "a"}},
                {"projected": {"sources": [{"configMap": {"name": "projected"}}]}},
                {"configMap": {"name": "z"}},
            ],
        });
        let found: Vec<_> = dependencies(&pod, None)
            .iter()
            .map(|it| format!("{} {}", it.kind.kind, it.name))
            .collect();
        assert_eq!(found, ["ConfigMap z", "Secret a", "Secret b", "Secret b"]);
    }
}
