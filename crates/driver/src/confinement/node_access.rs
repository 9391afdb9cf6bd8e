//! Finds what in a pod's spec reaches its node, and so the pods and secrets of other namespaces.

use std::collections::BTreeSet;

use fleetward_model::GroupKind;
use serde_json::Value;

/// Those that container runtimes give by default, and three that databases use to lock memory and
/// raise their own limits.
const HARMLESS_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "IPC_LOCK",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "NET_RAW",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
    "SYS_NICE",
    "SYS_RESOURCE",
];

/// Each way in which the pods of `manifest` reach their node, in words.
pub fn of(kind: &GroupKind, manifest: &Value) -> BTreeSet<String> {
    let spec = &manifest["spec"];
    let pod = match (&*kind.group, &*kind.kind) {
        ("", "Pod") => spec,
        ("batch", "CronJob") => &spec["jobTemplate"]["spec"]["template"]["spec"],
        ("" | "apps" | "batch", _) => &spec["template"]["spec"],
        _ => return BTreeSet::new(),
    };
    let mut found = BTreeSet::new();
    for field in ["hostIPC", "hostNetwork", "hostPID"] {
        found.extend(is_set(&pod[field]).then(|| field.to_owned()));
    }
    for volume in items(&pod["volumes"]).filter(|it| is_set(&it["hostPath"])) {
        found.insert(format!("the hostPath {}", volume["hostPath"]["path"]));
    }
    found.extend(privileges(&pod["securityContext"]));
    for container in items(&pod["initContainers"]).chain(items(&pod["containers"])) {
        let place = |it| format!("{it} in the container {}", container["name"]);
        found.extend(privileges(&container["securityContext"]).map(place));
    }
    found
}

fn privileges(context: &Value) -> impl Iterator<Item = String> {
    let modes = [
        ("privileged", is_set(&context["privileged"])),
        (
            "hostProcess",
            is_set(&context["windowsOptions"]["hostProcess"]),
        ),
        ("an unmasked procMount", context["procMount"] == "Unmasked"),
    ];
    let modes = modes.into_iter().filter(|(_, is_on)| *is_on);
    let capabilities = items(&context["capabilities"]["add"])
        .filter(|added| !HARMLESS_CAPABILITIES.iter().any(|it| **added == *it))
        .map(|added| format!("the capability {added}"));
    modes.map(|(name, _)| name.to_owned()).chain(capabilities)
}

fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_the_node_is_found_in_every_kind_of_workload() {
        let with = |context: Value| json!([{ "name": "a", "securityContext": context }]);
        let adding = |name: &str| with(json!({ "capabilities": { "add": [name] } }));
        for (pod, expected) in [
            (json!({ "hostPID": false }), ""),
            (json!({ "containers": adding("IPC_LOCK") }), ""),
            (json!({ "hostNetwork": true }), "hostNetwork"),
            (
                json!({ "volumes": [{ "emptyDir": {} }, { "hostPath": { "path": "/" } }] }),
                r#"the hostPath "/""#,
            ),
            (
                json!({ "initContainers": with(json!({ "privileged": true })) }),
                r#"privileged in the container "a""#,
            ),
            (
                json!({ "containers": adding("ALL") }),
                r#"the capability "ALL" in the container "a""#,
            ),
            (
                json!({ "securityContext": { "windowsOptions": { "hostProcess": true } } }),
                "hostProcess",
            ),
        ] {
            let template = json!({ "template": { "spec": pod } });
            let schedule = json!({ "jobTemplate": { "spec": template } });
            for (group, kind, spec) in [
                ("", "Pod", &pod),
                ("", "ReplicationController", &template),
                ("apps", "DaemonSet", &template),
                ("batch", "Job", &template),
                ("batch", "CronJob", &schedule),
            ] {
                let found = of(&GroupKind::new(group, kind), &json!({ "spec": spec }));
                assert_eq!(String::from_iter(found), expected, "{kind}");
            }
        }
    }
}
