//! Adds a chart's CRDs to what a cluster serves.
//!
//! `helm install` applies them before it renders. Here the render comes before any write, and must
//! see the same.

use fleetward_model::{Resource, crd, manifests};
use serde_json::{Value, json};

/// The kinds that the YAML stream `crds` defines, in each version that is served.
pub fn defined_in(crds: &str) -> Result<Vec<Resource>, String> {
    let mut resources = Vec::new();
    for manifest in manifests::parse("crds/", crds).map_err(|it| it.to_string())? {
        let object = manifest.object();
        let (Some((kind, namespaced)), Some(plural)) = (
            crd::defined_by(&object),
            object["spec"]["names"]["plural"].as_str(),
        ) else {
            continue;
        };
        let served = items(&object["spec"]["versions"]).filter(|it| it["served"] == true);
        resources.extend(
            served
                .filter_map(|it| it["name"].as_str())
                .map(|version| Resource {
                    kind: kind.clone(),
                    version: version.to_owned().into(),
                    plural: plural.to_owned().into(),
                    namespaced,
                }),
        );
    }
    Ok(resources)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The item of `list` whose `key` is as in `item`, which is added if there is none.
fn entry<'a>(list: &'a mut Value, key: &str, item: Value) -> &'a mut Value {
    if !list.is_array() {
        *list = json!([]);
    }
    let list = list.as_array_mut().expect("it is one by now");
    let position = list
        .iter()
        .position(|it| it[key] == item[key])
        .unwrap_or(list.len());
    list.extend((position == list.len()).then_some(item));
    &mut list[position]
}

/// The discovery `document` at `path`, as it would be if `resources` were served.
pub fn with(resources: &[Resource], path: &[&str], mut document: Option<Value>) -> Option<Value> {
    for resource in resources {
        let (group, api_version) = (&*resource.kind.group, resource.api_version());
        if path == ["apis"] {
            let version = json!({ "groupVersion": api_version, "version": resource.version });
            let group = entry(
                &mut document.as_mut()?["groups"],
                "name",
                json!({ "name": group, "preferredVersion": version }),
            );
            entry(&mut group["versions"], "version", version);
        } else if path == ["apis", group, &resource.version] {
            let list = document.get_or_insert_with(|| json!({ "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version }));
            let item = json!({ "name": resource.plural, "kind": resource.kind.kind, "namespaced": resource.namespaced, "verbs": ["get", "list"] });
            entry(&mut list["resources"], "name", item);
        }
    }
    document
}
