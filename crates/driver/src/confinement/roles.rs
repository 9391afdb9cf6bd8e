//! What a confined instance's Roles and `RoleBindings` may grant, and to whom.

use std::collections::BTreeSet;

use fleetward_model::{GroupKind, ObjectRef};
use k8s_openapi::api::rbac::v1::{PolicyRule, Subject};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

const RBAC: &str = "rbac.authorization.k8s.io";
pub const ROLE: GroupKind = GroupKind::new(RBAC, "Role");
pub const ROLE_BINDING: GroupKind = GroupKind::new(RBAC, "RoleBinding");

const READ: &[&str] = &["get", "list", "watch"];
const READ_AND_WRITE: &[&str] = &[
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    // On these resources, no other verb means anything that an editor lacks.
    "*",
];

/// What Kubernetes' own ClusterRole `edit` allows: a group, its resources, and their verbs.
#[rustfmt::skip]
pub const EDITORS_RIGHTS: &[(&str, &[&str], &[&str])] = &[
    ("", &["configmaps", "events", "persistentvolumeclaims", "secrets", "serviceaccounts", "services"], READ_AND_WRITE),
    ("", &["pods", "pods/attach", "pods/exec", "pods/portforward"], READ_AND_WRITE),
    ("", &["replicationcontrollers", "replicationcontrollers/scale"], READ_AND_WRITE),
    ("", &["pods/eviction"], &["create"]),
    ("", &["endpoints", "limitranges", "namespaces", "resourcequotas"], READ),
    ("", &["persistentvolumeclaims/status", "pods/log", "pods/status", "services/status"], READ),
    ("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"], READ_AND_WRITE),
    ("apps", &["deployments/scale", "replicasets/scale", "statefulsets/scale"], READ_AND_WRITE),
    ("apps", &["controllerrevisions", "daemonsets/status", "deployments/status", "replicasets/status", "statefulsets/status"], READ),
    ("autoscaling", &["horizontalpodautoscalers"], READ_AND_WRITE),
    ("batch", &["cronjobs", "jobs"], READ_AND_WRITE),
    ("batch", &["cronjobs/status", "jobs/status"], READ),
    ("coordination.k8s.io", &["leases"], READ_AND_WRITE),
    ("discovery.k8s.io", &["endpointslices"], READ),
    ("networking.k8s.io", &["ingresses", "networkpolicies"], READ_AND_WRITE),
    ("policy", &["poddisruptionbudgets"], READ_AND_WRITE),
    ("resource.k8s.io", &["resourceclaims", "resourceclaimtemplates"], READ_AND_WRITE),
];

/// The resources that hold a pod's spec.
const WORKLOADS: &[&str] = &[
    "cronjobs",
    "daemonsets",
    "deployments",
    "jobs",
    "replicasets",
    "replicationcontrollers",
    "statefulsets",
];

/// One verb on one resource.
struct Right<'a> {
    group: &'a str,
    resource: &'a str,
    verb: &'a str,
}

impl Right<'_> {
    fn is_an_editors(&self) -> bool {
        EDITORS_RIGHTS.iter().any(|(group, resources, verbs)| {
            *group == self.group && resources.contains(&self.resource) && verbs.contains(&self.verb)
        })
    }

    fn defines_pods(&self) -> bool {
        match self.verb {
            "create" | "*" => self.resource == "pods" || WORKLOADS.contains(&self.resource),
            // What gives a pod access to its node cannot be changed afterwards.
            "update" | "patch" => WORKLOADS.contains(&self.resource),
            _ => false,
        }
    }
}

/// Describes the first right in `rules` that passes `test`.
fn find<'r>(rules: &'r [PolicyRule], test: impl Fn(&Right<'r>) -> bool) -> Option<String> {
    // Without repeats, only a few combinations come before one that no editor has.
    fn distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a str> {
        names.into_iter().map(String::as_str).collect()
    }
    for rule in rules.iter().filter(|rule| !rule.verbs.is_empty()) {
        let resources = distinct(rule.resources.iter().flatten());
        let verbs = distinct(&rule.verbs);
        for group in distinct(rule.api_groups.iter().flatten()) {
            for resource in &resources {
                let right = |verb| Right {
                    group,
                    resource,
                    verb,
                };
                if let Some(verb) = verbs.iter().find(|verb| test(&right(verb))) {
                    let dot = if group.is_empty() { "" } else { "." };
                    return Some(format!("{verb} on {resource}{dot}{group}"));
                }
            }
        }
    }
    None
}

fn list<T: DeserializeOwned>(manifest: &Value, field: &str) -> Result<Vec<T>, String> {
    let items = Option::deserialize(&manifest[field]);
    let items = items.map_err(|error| format!("its {field} are malformed: {error}"))?;
    Ok(items.unwrap_or_default())
}

/// Checks that a Role grants nothing beyond an editor's rights. Returns a right in it by which its
/// holders choose what pods run, if there is one.
pub fn check_role(role: &Value) -> Result<Option<String>, String> {
    let rules = list(role, "rules")?;
    match find(&rules, |right| !right.is_an_editors()) {
        Some(right) => Err(format!(
            "it grants {right}, which is beyond an editor's rights"
        )),
        None => Ok(find(&rules, Right::defines_pods)),
    }
}

/// Checks that a binding is of a Role, to ServiceAccounts of the namespaces that pass `is_ours`.
pub fn check_binding(binding: &Value, is_ours: impl Fn(&str) -> bool) -> Result<(), String> {
    if binding["roleRef"]["kind"] != "Role" {
        return Err("its roleRef must be a Role of the same instance".into());
    }
    for subject in list::<Subject>(binding, "subjects")? {
        let Subject { kind, name, .. } = &subject;
        if kind != "ServiceAccount" {
            return Err(format!("its subject {kind} {name} is no ServiceAccount"));
        }
        // Kubernetes takes an account without a namespace for one in the binding's.
        if let Some(namespace) = subject
            .namespace
            .as_deref()
            .filter(|it| !it.is_empty() && !is_ours(it))
        {
            return Err(format!(
                "its subject {namespace}/{name} is outside the namespaces that the instance may reach"
            ));
        }
    }
    Ok(())
}

/// The Role that `manifest` binds, if `object` is a binding.
pub fn bound_role(object: &ObjectRef, manifest: &Value) -> Option<ObjectRef> {
    let name = manifest["roleRef"]["name"].as_str().unwrap_or_default();
    (object.kind == ROLE_BINDING).then(|| ROLE.object(object.namespace.as_deref(), name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn role(groups: &str, resources: &str, verbs: &str) -> Value {
        let split = |text: &str| json!(text.split(',').collect::<Vec<_>>());
        let harmless = json!({ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] });
        let rule = json!({ "apiGroups": split(groups), "resources": split(resources), "verbs": split(verbs) });
        json!({ "rules": [harmless, rule] })
    }

    #[test]
    fn a_role_grants_at_most_what_an_editor_has() {
        for (groups, resources, verbs, beyond) in [
            ("", "configmaps,secrets", "*", None),
            ("", "endpoints", "get,watch", None),
            ("apps", "statefulsets/scale", "patch", None),
            ("", "endpoints", "get,update", Some("update on endpoints")),
            ("", "resourcequotas", "*", Some("* on resourcequotas")),
            ("", "*", "get", Some("get on *")),
            ("", "pods/*", "get", Some("get on pods/*")),
            (",*", "secrets", "get", Some("get on secrets.*")),
            ("", "namespaces", "patch", Some("patch on namespaces")),
            ("", "pods/status", "patch", Some("patch on pods/status")),
            (RBAC, "roles", "escalate", Some("escalate on roles.rbac")),
        ] {
            match (check_role(&role(groups, resources, verbs)), beyond) {
                (Ok(None), None) => {}
                (Err(why), Some(right)) if why.contains(right) => {}
                (found, _) => panic!("{resources} {verbs}: {found:?}"),
            }
        }
        assert_eq!(check_role(&json!({})), Ok(None));
        assert!(check_role(&json!({ "rules": [{ "verbs": "*" }] })).is_err());
    }

    #[test]
    fn a_right_to_choose_what_pods_run_is_pointed_out() {
        for (groups, resources, verbs, expected) in [
            ("", "pods", "patch,delete", None),
            ("", "pods", "*", Some("* on pods")),
            ("batch", "jobs", "get,patch", Some("patch on jobs.batch")),
        ] {
            let found = check_role(&role(groups, resources, verbs)).unwrap();
            assert_eq!(found.as_deref(), expected);
        }
    }

    #[test]
    fn repeats_in_a_rule_are_not_multiplied() {
        let many = |name: &str| vec![name; 10_000].join(",");
        let role = role(&many(""), &many("secrets"), &many("get"));
        assert_eq!(check_role(&role), Ok(None));
    }

    #[test]
    fn a_binding_is_of_a_role_and_to_the_tenants_accounts() {
        let check = |role_kind: &str, kind: &str, namespace: Option<&str>| {
            let subject = json!({ "kind": kind, "name": "a", "namespace": namespace });
            let binding = json!({ "roleRef": { "kind": role_kind }, "subjects": [subject] });
            check_binding(&binding, |it| it == "shop").is_ok()
        };
        assert!(check("Role", "ServiceAccount", None));
        assert!(check("Role", "ServiceAccount", Some("shop")));
        assert!(!check("Role", "ServiceAccount", Some("vault")));
        assert!(!check("Role", "User", Some("shop")));
        assert!(!check("Role", "Group", None));
        assert!(!check("ClusterRole", "ServiceAccount", None));
    }
}
