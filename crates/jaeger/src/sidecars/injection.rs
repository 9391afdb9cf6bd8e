//! The edits that put a sidecar into someone else's Deployment, and that take it out.
//!
//! They are made on its JSON, so that fields which this release does not know survive.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::{Context, Halt, Invalid, ObjectRef};
use serde_json::{Value, json};

use super::mark::{FullName, MARK, Mark, ORIGIN};
use crate::{
    json::items,
    kinds, names,
    render::{
        Blueprint,
        agent::{self, Host, INJECTED_LABEL, SIDECAR, Sidecar},
        digests, manifest,
        openshift::trust::Bundle,
    },
};

/// Each Deployment gets a copy, so the spec's own limits do not bound the work.
const MAX_SIDECAR_BYTES: usize = 64 << 10;

/// The sidecar that `blueprint` gives other people's Deployments.
pub fn sidecar(blueprint: &Blueprint<'_>) -> Result<Sidecar, Invalid> {
    let sidecar = Sidecar::of(blueprint)?;
    let size = json!(sidecar).to_string().len();
    if size > MAX_SIDECAR_BYTES {
        let problem = format!(
            "gives a sidecar of {} KiB, and the limit is {} KiB: use fewer options or volumes",
            size.div_ceil(1 << 10),
            MAX_SIDECAR_BYTES >> 10
        );
        return Err(Invalid::new("spec.agent", problem));
    }
    Ok(sidecar)
}

/// A Deployment as it should be.
pub struct Injection {
    pub wanted: Value,
    /// Tells this change from those that other settings would make.
    pub digest: String,
}

impl Injection {
    /// `live` with `sidecar`. `None` if it is to stay as it is.
    pub fn of(
        blueprint: &Blueprint<'_>,
        sidecar: &Sidecar,
        deployment: &ObjectRef,
        live: &Value,
    ) -> Result<Option<Self>, Halt> {
        let (metadata, pod) = (&live["metadata"], &live["spec"]["template"]["spec"]);
        if metadata["labels"]["name"] == "jaeger-operator" {
            // The operator's webhook passes over its own Deployment by this label.
            return Ok(None);
        }
        let running = items(&pod["containers"]).find(|it| it["name"] == SIDECAR);
        if running.is_some() && metadata["labels"][INJECTED_LABEL].is_null() {
            // Its author wrote this agent in.
            return Ok(None);
        }
        let rendered = render(sidecar, deployment, pod, running);
        let digest = digests::of(&rendered.to_string());
        let generation = metadata["generation"].as_i64().unwrap_or_default();
        let old = metadata["annotations"][MARK].as_str().and_then(Mark::parse);
        let current = old.filter(|old| old.digest == digest);
        let mut mark = Mark {
            injector: blueprint.context.instance.uid(),
            digest: &digest,
            generation: Some(generation),
        };
        // Nobody has touched it since, so any difference is an admission webhook's doing.
        let is_untouched = old == Some(mark);
        let origin = FullName::of(blueprint.context.instance).to_origin();
        if is_untouched && metadata["annotations"][ORIGIN] == origin {
            return Ok(None);
        }

        let mut wanted = live.clone();
        wanted["metadata"]["annotations"][ORIGIN] = origin.into();
        let is_operators = old.is_none() || current.is_some_and(|it| it.generation.is_none());
        if running.is_some() && is_operators {
            mark.generation = None;
        } else {
            let is_intact =
                is_untouched || running.is_some_and(|it| covers(it, &rendered["container"]));
            if !(is_intact && current.is_some()) {
                put_container(&mut wanted, &rendered["container"]);
            }
            complete(blueprint, deployment, &mut wanted, &rendered)?;
            // A change to a Deployment's annotations counts as one to its spec.
            mark.generation = Some(generation + 1);
        }
        if wanted == *live && current.is_some_and(|old| old.injector == mark.injector) {
            return Ok(None);
        }
        wanted["metadata"]["annotations"][MARK] = mark.to_string().into();
        Ok(Some(Self { wanted, digest }))
    }

    /// `live` without the sidecar of the Jaeger `instance`. As with the operator, what the
    /// application may have come to use stays: variables, annotations and the agent's own volumes.
    pub fn removed(instance: &str, live: &Value) -> Self {
        let mut wanted = live.clone();
        wanted["metadata"]["labels"][INJECTED_LABEL].take();
        for key in [MARK, ORIGIN] {
            if !live["metadata"]["annotations"][key].is_null() {
                wanted["metadata"]["annotations"][key].take();
            }
        }
        let pod = &mut wanted["spec"]["template"]["spec"];
        drop_named(pod, "containers", SIDECAR);
        for volume in Bundle::ALL.map(|bundle| bundle.volume_name(instance)) {
            let is_mounted = (items(&pod["containers"]).chain(items(&pod["initContainers"])))
                .flat_map(|container| items(&container["volumeMounts"]))
                .any(|mount| mount["name"] == *volume);
            if !is_mounted {
                drop_named(pod, "volumes", &volume);
            }
        }
        let digest = "removed".into();
        Self { wanted, digest }
    }
}

/// The sidecar's `container`, with the `volumes` and `imagePullSecrets` that it needs.
fn render(
    sidecar: &Sidecar,
    deployment: &ObjectRef,
    pod: &Value,
    running: Option<&Value>,
) -> Value {
    let applications = || items(&pod["containers"]).filter(|it| it["name"] != SIDECAR);
    let ports = applications().flat_map(|container| items(&container["ports"]));
    let flags = running.into_iter().flat_map(|it| items(&it["args"]));
    let mut tags = flags.filter_map(|flag| flag.as_str()?.strip_prefix("--agent.tags="));
    let names = applications().filter_map(|it| it["name"].as_str());
    let ports = ports.filter_map(|it| it["containerPort"].as_i64());
    let host = Host {
        namespace: deployment.namespace.as_deref().unwrap_or_default(),
        name: &deployment.name,
        containers: names.collect(),
        ports: ports.collect(),
        tags: tags.next().unwrap_or_default(),
    };
    let mut rendered = json!({
        "container": sidecar.container_for(&host),
        "volumes": sidecar.volumes,
        "imagePullSecrets": sidecar.pull_secrets,
    });
    manifest::drop_unset(&mut rendered);
    rendered
}

fn put_container(deployment: &mut Value, sidecar: &Value) {
    let containers = &mut deployment["spec"]["template"]["spec"]["containers"];
    let position = items(containers).position(|it| it["name"] == SIDECAR);
    match position {
        Some(index) => containers[index] = sidecar.clone(),
        None => add_missing(containers, [sidecar]),
    }
}

/// Adds all that goes with the container, where the Deployment lacks it.
fn complete(
    blueprint: &Blueprint<'_>,
    deployment: &ObjectRef,
    wanted: &mut Value,
    rendered: &Value,
) -> Result<(), Halt> {
    let metadata = &mut wanted["metadata"];
    metadata["labels"][INJECTED_LABEL] = names::label_value(blueprint.name).into();
    for (key, value) in [
        ("prometheus.io/scrape", "true"),
        ("prometheus.io/port", "14271"),
    ] {
        if metadata["annotations"][key].is_null() {
            metadata["annotations"][key] = value.into();
        }
    }

    let template = &mut wanted["spec"]["template"];
    let namespace = deployment.namespace.as_deref().unwrap_or_default();
    let service = [
        "app.kubernetes.io/instance",
        "app.kubernetes.io/name",
        "app",
    ]
    .iter()
    .find_map(|key| template.get("metadata")?["labels"][key].as_str());
    let variables = service.map(|service| agent::client_env(service, namespace));
    let pod = &mut template["spec"];
    for list in ["volumes", "imagePullSecrets"] {
        if !rendered[list].is_null() {
            add_missing(&mut pod[list], items(&rendered[list]));
        }
    }
    let containers = pod["containers"].as_array_mut().into_iter().flatten();
    for container in containers.filter(|it| it["name"] != SIDECAR) {
        for variable in variables.iter().flatten() {
            if !has_variable(blueprint.context, namespace, container, &variable.name)? {
                add_missing(&mut container["env"], [&json!(variable)]);
            }
        }
    }
    Ok(())
}

fn has_variable(
    context: &Context<'_>,
    namespace: &str,
    container: &Value,
    name: &str,
) -> Result<bool, Halt> {
    if items(&container["env"]).any(|variable| variable["name"] == name) {
        return Ok(true);
    }
    for source in items(&container["envFrom"]) {
        let key = name.strip_prefix(source["prefix"].as_str().unwrap_or_default());
        if let (Some(key), Some(map)) = (key, source["configMapRef"]["name"].as_str())
            && let Some(map) = context.input(kinds::CONFIG_MAP.kind.object(Some(namespace), map))?
            && map
                .decode()
                .is_ok_and(|map: Value| map["data"][key].is_string())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `live` has all that `wanted` has. The server adds defaults, leaves out zero values and
/// rewrites quantities, and other tools tune resources, so none of that is a difference.
fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields
            .iter()
            .all(|(name, field)| name == "resources" || covers(&live[name], field)),
        Value::Array(all) => {
            let mut by_name = BTreeMap::<_, Vec<_>>::new();
            for item in items(live) {
                by_name.entry(name_of(item)).or_default().push(item);
            }
            all.iter().all(|one| {
                let mut namesakes = by_name.get(name_of(one)).into_iter().flatten();
                namesakes.any(|it| covers(it, one))
            })
        }
        _ => live == wanted || (live.is_null() && (wanted == false || wanted == 0 || wanted == "")),
    }
}

/// What tells an item of a pod's list from the others. A flag is its own name.
fn name_of(item: &Value) -> &str {
    item.as_str().or(item["name"].as_str()).unwrap_or_default()
}

fn add_missing<'a>(list: &mut Value, more: impl IntoIterator<Item = &'a Value>) {
    let present: BTreeSet<&str> = items(list).map(name_of).collect();
    let is_missing = |item: &&Value| !present.contains(name_of(item));
    let missing = more.into_iter().filter(is_missing).cloned();
    *list = items(list).cloned().chain(missing).collect();
}

fn drop_named(pod: &mut Value, list: &str, name: &str) {
    if let Some(Value::Array(all)) = pod.get_mut(list) {
        all.retain(|item| item["name"] != name);
    }
}
