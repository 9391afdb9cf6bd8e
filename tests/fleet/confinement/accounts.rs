//! With a `serviceAccount`, the cluster's own RBAC decides. Without one, a copy of `edit` does.

use fleetward_driver::{EDITABLE_KINDS, EDITORS_RIGHTS};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::{children_written, delete_and_await, fleet, namespace, until_told};
use crate::{
    kudo::{
        install,
        shorthand::{PIPES, instance, version},
        until_events, until_ready, until_saying,
    },
    sidecars::application,
    support::{Space, until},
};

const RBAC: &str = "rbac.authorization.k8s.io";

fn user(space: &Space) -> String {
    format!("system:serviceaccount:{}:deployer", space.namespace)
}

/// Lets the tenant's account do anything with `resources` in its namespace, and nothing else.
async fn allow(space: &Space, resources: &[&str]) {
    let object = |kind: &str| json!({ "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": { "name": "deployer" } });
    let (mut role, mut binding) = (object("Role"), object("RoleBinding"));
    role["rules"] = json!([{ "apiGroups": ["*"], "resources": resources, "verbs": ["*"] }]);
    binding["roleRef"] = json!({ "apiGroup": RBAC, "kind": "Role", "name": "deployer" });
    binding["subjects"] =
        json!([{ "kind": "ServiceAccount", "namespace": space.namespace, "name": "deployer" }]);
    space.apply(role).await;
    space.apply(binding).await;
}

/// Takes the account's role away, and waits until the API server has noticed.
async fn revoke(space: &Space) {
    space.delete("RoleBinding", "deployer").await;
    let asked = json!({ "namespace": space.namespace, "verb": "get", "resource": "secrets" });
    let review =
        json!({ "metadata": {}, "spec": { "user": user(space), "resourceAttributes": asked } });
    let review: SubjectAccessReview = serde_json::from_value(review).unwrap();
    let reviews = Api::all(fleet().await.members[0].client());
    let ask = async || {
        json!(
            reviews
                .create(&PostParams::default(), &review)
                .await
                .unwrap()
        )
    };
    until("it is refused", ask, |it: &Value| {
        it["status"]["allowed"] == false
    })
    .await;
}

async fn assert_all_impersonated(space: &Space) {
    let writes = children_written(space).await;
    assert!(!writes.is_empty());
    for write in writes {
        assert_eq!(write.impersonated_user, user(space), "{write:#?}");
    }
}

#[tokio::test]
async fn an_instance_reads_writes_and_runs_commands_as_the_account() {
    let bank = namespace("bank").await;
    let node = fleet().await.members[0].node();
    for (path, contents) in [("/out/settings", "A=b\n"), ("/out/server.key", "key")] {
        let pod = "app.deploy.keys.keys.keys.pipepod";
        node.put_file(&bank.namespace, pod, path, contents);
    }
    let account =
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "default" } });
    bank.apply(account).await;
    install(&bank, version("app-1", PIPES), &json!({})).await;

    let mut allowed = vec!["secrets", "configmaps"];
    allow(&bank, &allowed).await;
    for (next, refusal) in [
        (
            "operatorversions",
            "deployer\" cannot get resource \"operatorversions\"",
        ),
        ("pods", "deployer\" cannot get resource \"pods\""),
        ("pods/exec", "deployer\" cannot get resource \"pods/exec\""),
    ] {
        until_saying(&bank, "app", refusal).await;
        allowed.push(next);
        allow(&bank, &allowed).await;
    }
    until_ready(&bank, "app").await;
    assert_all_impersonated(&bank).await;
}

#[tokio::test]
async fn the_account_may_have_roles_and_losing_its_rights_holds_up_no_deletion() {
    let bank = namespace("bank").await;
    allow(&bank, &["*"]).await;
    let role = json!({ "apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": { "name": "app" } });
    let spec = json!({
        "templates": { "role": role.to_string() },
        "plans": { "deploy": ["role"], "cleanup": ["drop-role"] },
    });
    install(&bank, version("app-1", &spec.to_string()), &json!({})).await;
    until_ready(&bank, "app").await;

    // The first Instance has read this OperatorVersion, which must be of no use to the second.
    revoke(&bank).await;
    bank.apply(instance("late", "app-1", &json!({}))).await;
    until_told(&bank, "Instance", "late", "Forbidden", "operatorversions").await;

    delete_and_await(&bank, "Instance", "app").await;
    until_events(&bank, "CleanUpCutShort").await;
    assert!(bank.get("Role", "app").await.is_some());
    assert_all_impersonated(&bank).await;
}

#[tokio::test]
async fn a_jaeger_gets_no_further_in_its_tenant_than_the_account_does() {
    let (bank, closed) = (namespace("bank").await, namespace("bank").await);
    allow(&bank, &["*"]).await;
    bank.jaeger("ledger", &json!({})).await;
    bank.until_ready("ledger").await;
    assert_all_impersonated(&bank).await;

    closed.apply(application("web", Some("ledger"))).await;
    until_told(&bank, "Jaeger", "ledger", "Ready", &closed.namespace).await;
    delete_and_await(&bank, "Jaeger", "ledger").await;
    let writes = children_written(&closed).await;
    assert!(writes.iter().all(|it| it.code == 403), "{writes:#?}");
}

#[tokio::test]
async fn an_editor_may_do_all_that_a_tenant_without_an_account_may_do_or_grant() {
    let cluster = fleet().await.members[0].space("");
    let mut rules = Vec::new();
    for name in ["system:aggregate-to-edit", "system:aggregate-to-view"] {
        let role = cluster.get("ClusterRole", name).await.unwrap();
        rules.extend(role["rules"].as_array().unwrap().clone());
    }
    let allows = |group: &str, resource: &str, verb: &str| {
        let needed = [
            ("apiGroups", group),
            ("resources", resource),
            ("verbs", verb),
        ];
        rules.iter().any(|rule| {
            let has =
                |(list, item): &(&str, &str)| rule[list].as_array().unwrap().contains(&json!(item));
            needed.iter().all(has)
        })
    };
    assert!(!allows(RBAC, "rolebindings", "patch"));
    for kind in EDITABLE_KINDS {
        let gvk = GroupVersionKind::gvk(&kind.group, "v1", &kind.kind);
        let plural = ApiResource::from_gvk(&gvk).plural;
        for verb in ["patch", "delete"] {
            assert!(allows(&kind.group, &plural, verb), "{kind:?}");
        }
    }
    for (group, resources, verbs) in EDITORS_RIGHTS {
        for resource in *resources {
            for verb in verbs.iter().filter(|it| **it != "*") {
                assert!(allows(group, resource, verb), "{verb} {resource}");
            }
        }
    }
}
