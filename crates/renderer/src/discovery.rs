//! What a cluster serves, as `helm` is to see it.
//!
//! `helm install` applies a chart's CRDs before it renders. Here the render comes before any write,
//! and must see the same.

use fleetward_cluster::ApiServer;
use fleetward_model::{ApiError, Cause, GroupKind, Resource, crd, manifests};
use serde_json::{Value, json};

/// The content type of a document that lists every resource of every group.
pub const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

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

/// The aggregated documents of a cluster.
pub struct Discovery {
    /// At `/api`.
    pub core: Value,
    /// At `/apis`.
    pub groups: Value,
}

impl Discovery {
    /// As they would be if the kinds `defined` were served too.
    pub async fn read(api: &ApiServer, defined: &[Resource]) -> Result<Self, ApiError> {
        let (core, mut groups) = tokio::try_join!(
            api.aggregated_discovery("api"),
            api.aggregated_discovery("apis")
        )?;
        for group in items(&groups["items"]) {
            for version in items(&group["versions"]).filter(|it| it["freshness"] == "Stale") {
                check_is_extension(
                    api,
                    text(&group["metadata"]["name"]),
                    text(&version["version"]),
                )
                .await?;
            }
        }
        for Resource {
            kind,
            version,
            plural,
            namespaced,
        } in defined
        {
            let group = entry(
                &mut groups["items"],
                "/metadata/name",
                json!({ "metadata": { "name": kind.group } }),
            );
            let served = entry(
                &mut group["versions"],
                "/version",
                json!({ "version": version }),
            );
            let resource = json!({
                "resource": plural,
                "responseKind": { "group": kind.group, "version": version, "kind": kind.kind },
                "scope": if *namespaced { "Namespaced" } else { "Cluster" },
                "verbs": ["get", "list"],
            });
            entry(&mut served["resources"], "/resource", resource);
        }
        Ok(Self { core, groups })
    }

    /// Those of one version of a group, unless that is not served.
    pub fn resources(&self, group: &str, version: &str) -> Option<Vec<Resource>> {
        let mut groups = items(&self.core["items"]).chain(items(&self.groups["items"]));
        let versions = &groups.find(|it| text(&it["metadata"]["name"]) == group)?["versions"];
        let served =
            items(versions).find(|it| it["version"] == version && it["freshness"] != "Stale")?;
        let resource = |it: &Value| Resource {
            kind: GroupKind::named(group, text(&it["responseKind"]["kind"])),
            version: version.to_owned().into(),
            plural: text(&it["resource"]).to_owned().into(),
            namespaced: it["scope"] == "Namespaced",
        };
        Some(items(&served["resources"]).map(resource).collect())
    }
}

/// The document of one version of a group, which is what `lookup` asks for.
pub fn resource_list(api_version: &str, resources: &[Resource]) -> Value {
    let item = |it: &Resource| json!({ "name": it.plural, "kind": it.kind.kind, "namespaced": it.namespaced, "verbs": ["get", "list"] });
    let resources: Vec<_> = resources.iter().map(item).collect();
    json!({ "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources })
}

/// An API with a server of its own may be down, as a chart's is before its pods run. Any other is
/// missing only for a moment, and a render without it would be stored for good.
async fn check_is_extension(api: &ApiServer, group: &str, version: &str) -> Result<(), ApiError> {
    let name = format!("{version}.{group}");
    let service = api
        .document::<Value>(&["apis", "apiregistration.k8s.io", "v1", "apiservices", &name])
        .await?;
    if service.is_some_and(|it| !it["spec"]["service"].is_object()) {
        let cause = Cause::Unreachable("the API server has yet to list its kinds".into());
        return Err(ApiError::new(format!("discover {group}/{version}"), cause));
    }
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The item of `list` that has the same at `key` as `item`, which is added if there is none.
fn entry<'a>(list: &'a mut Value, key: &str, item: Value) -> &'a mut Value {
    if !list.is_array() {
        *list = json!([]);
    }
    let list = list.as_array_mut().expect("it is one by now");
    let position = list
        .iter()
        .position(|it| it.pointer(key) == item.pointer(key))
        .unwrap_or(list.len());
    list.extend((position == list.len()).then_some(item));
    &mut list[position]
}
