//! `spec.options`.

use fleetward_driver::adoption::drop_nulls;
use serde_json::{Value, json};

use super::{
    objects::{copy, entries, is_set, items, items_at, merge, name_of, named, pod_of, put},
    pods::add_args,
};

const POD_FIELDS: [&str; 6] = [
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
];

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
const CONTAINER_FIELDS: [&str; 5] = ["name", "resources", "env", "volumeMounts", "args"];

type Change = fn(&mut Value, &Value);

/// The warning for the option at `path`.
pub fn names_nothing(path: &str) -> String {
    format!("spec.options.{path} names nothing that this component installs")
}

/// Returns a warning for each option that has no effect.
pub fn apply(objects: &mut Vec<Value>, options: &Value, namespace: &str) -> Vec<String> {
    let (mut options, mut unused) = (options.clone(), Vec::new());
    if options["disabled"] == true {
        return unused;
    }
    drop_nulls(&mut options);
    // With the API version in which one is added, if the release has none of that name.
    let sections: [(_, _, Change, _); 4] = [
        (
            "configMaps",
            "ConfigMap",
            |it, changes| merge(it, changes, "data"),
            Some("v1"),
        ),
        ("deployments", "Deployment", change_deployment, None),
        ("statefulSets", "StatefulSet", change_stateful_set, None),
        (
            "horizontalPodAutoscalers",
            "HorizontalPodAutoscaler",
            change_autoscaler,
            Some("autoscaling/v2"),
        ),
    ];
    for (section, kind, change, api_version) in sections {
        for (name, changes) in entries(&options[section]) {
            match (named(objects, kind, name), api_version) {
                (Some(object), _) => {
                    unused.extend(ignored_in_pod(
                        object,
                        changes,
                        &format!("{section}.{name}"),
                    ));
                    merge_metadata(object, changes);
                    change(object, changes);
                }
                (None, Some(api_version)) => {
                    let metadata = json!({ "namespace": namespace, "name": name });
                    let mut object =
                        json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata });
                    merge_metadata(&mut object, changes);
                    copy(
                        &mut object,
                        changes,
                        &["data", "binaryData", "immutable", "spec"],
                    );
                    objects.push(object);
                }
                (None, None) => unused.push(names_nothing(&format!("{section}.{name}"))),
            }
        }
    }
    for (name, changes) in entries(&options["webhookConfigurationOptions"]) {
        let configurations = objects.iter_mut().filter(|it| name_of(it) == name);
        let mut webhooks: Vec<_> = (configurations.flat_map(|it| items_at(it, "/webhooks")))
            .filter(|it| it["name"] == **name)
            .collect();
        for webhook in &mut webhooks {
            copy(
                webhook,
                changes,
                &["failurePolicy", "timeoutSeconds", "sideEffects"],
            );
        }
        unused.extend(
            webhooks
                .is_empty()
                .then(|| names_nothing(&format!("webhookConfigurationOptions.{name}"))),
        );
    }
    unused
}

/// The warnings for what `changes` sets in the pod of `workload`, and an option cannot change.
fn ignored_in_pod(workload: &Value, changes: &Value, path: &str) -> Vec<String> {
    let [pod, changes] = [workload, changes].map(|it| &it["spec"]["template"]["spec"]);
    let others = |changes: &Value, known: &[&str], path: &str| -> Vec<_> {
        let ignored =
            entries(changes).filter(|(field, it)| is_set(it) && !known.contains(&field.as_str()));
        ignored
            .map(|(field, _)| format!("spec.options.{path}.{field} cannot be changed by an option"))
            .collect()
    };
    let path = format!("{path}.spec.template.spec");
    let mut warnings = others(
        changes,
        &[&POD_FIELDS[..], &CONTAINER_LISTS, &["volumes"]].concat(),
        &path,
    );
    for list in CONTAINER_LISTS {
        for (index, container) in items(&changes[list]).enumerate() {
            let path = format!("{path}.{list}[{index}]");
            if items(&pod[list]).any(|it| it["name"] == container["name"]) {
                warnings.extend(others(container, &CONTAINER_FIELDS, &path));
            } else if !is_set(&container["image"]) {
                warnings.push(format!("{}, and has no image", names_nothing(&path)));
            }
        }
    }
    warnings
}

fn merge_metadata(object: &mut Value, changes: &Value) {
    for field in ["labels", "annotations"] {
        merge(&mut object["metadata"], &changes["metadata"], field);
    }
}

fn change_deployment(deployment: &mut Value, changes: &Value) {
    if is_set(&changes["spec"]["strategy"]["type"]) {
        copy(&mut deployment["spec"], &changes["spec"], &["strategy"]);
    }
    change_workload(deployment, changes);
}

fn change_stateful_set(stateful_set: &mut Value, changes: &Value) {
    let (spec, changed) = (&mut stateful_set["spec"], &changes["spec"]);
    copy(spec, changed, &["podManagementPolicy", "serviceName"]);
    if is_set(&changed["updateStrategy"]["type"]) {
        copy(spec, changed, &["updateStrategy"]);
    }
    for claim in items(&changed["volumeClaimTemplates"]) {
        put(spec, "volumeClaimTemplates", claim.clone());
    }
    change_workload(stateful_set, changes);
}

fn change_workload(workload: &mut Value, changes: &Value) {
    copy(&mut workload["spec"], &changes["spec"], &["replicas"]);
    let template = &changes["spec"]["template"];
    merge_metadata(&mut workload["spec"]["template"], template);
    let (pod, changes) = (pod_of(workload), &template["spec"]);
    copy(pod, changes, &POD_FIELDS);
    for volume in items(&changes["volumes"]) {
        put(pod, "volumes", volume.clone());
    }
    for list in CONTAINER_LISTS {
        for changes in items(&changes[list]) {
            let found = items(&pod[list]).find(|it| it["name"] == changes["name"]);
            let container = match found {
                Some(found) => changed(found.clone(), changes),
                None if is_set(&changes["image"]) => changes.clone(),
                None => continue,
            };
            put(pod, list, container);
        }
    }
}

fn changed(mut container: Value, changes: &Value) -> Value {
    copy(&mut container, changes, &["resources"]);
    for list in ["env", "volumeMounts"] {
        items(&changes[list]).for_each(|it| put(&mut container, list, it.clone()));
    }
    add_args(&mut container, &changes["args"]);
    container
}

fn change_autoscaler(autoscaler: &mut Value, changes: &Value) {
    let (spec, changes) = (&mut autoscaler["spec"], &changes["spec"]);
    copy(spec, changes, &["minReplicas", "metrics"]);
    if is_set(&changes["scaleTargetRef"]["kind"]) && is_set(&changes["scaleTargetRef"]["name"]) {
        copy(spec, changes, &["scaleTargetRef"]);
    }
    if changes["maxReplicas"].as_i64() > Some(0) {
        copy(spec, changes, &["maxReplicas"]);
    }
    merge(spec, changes, "behavior");
}
