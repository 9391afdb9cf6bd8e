//! The cluster answers, but refuses some of what a worker asks.

use fleetward_api::v1::{self, State};
use fleetward_sandbox::{ApiProxy, proxy::Request};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::is_from;
use crate::{
    kudo::{self, shorthand},
    support::{Fleet, Member, audit, policy, until},
};

const RBAC: &str = "rbac.authorization.k8s.io";

type Matcher = fn(&Request) -> bool;

#[tokio::test]
async fn what_a_policy_refused_is_made_once_it_is_lifted_and_the_retries_write_nothing_else() {
    let fleet = crate::support::shared().await;
    let (member, space) = (
        &fleet.members[0],
        fleet.members[0].namespace("freeze").await,
    );
    policy::ban_images(&space, "").await;
    space.jaeger("traces", &json!({})).await;
    let package = shorthand::application("app-1", "{ deploy: [config, server] }");
    kudo::install(&space, package, &json!({})).await;
    space.until_reason("traces", "Rejected").await;
    kudo::until_saying(&space, "app", policy::REFUSAL).await;

    let writes_since = async |since| audit::worker_writes(member, &space, since);
    let until_retried = async || {
        let since = Timestamp::now();
        let has_both = |writes: &Vec<fleetward_sandbox::AuditEntry>| {
            let has = |name| writes.iter().any(|it| it.name == name && it.code == 422);
            has("traces") && has("app")
        };
        until("both retry", async || writes_since(since).await, has_both).await
    };
    // The first round lets the Events of the failure itself come in.
    until_retried().await;
    until_retried().await;
    let writes = until_retried().await;
    assert!(
        writes.iter().all(|it| it.resource == "deployments"),
        "{writes:#?}"
    );

    policy::lift_ban(&space).await;
    space.until_ready("traces").await;
    kudo::until_ready(&space, "app").await;
}

/// A package whose ConfigMap has `text` in it.
fn saying(text: &str) -> Value {
    let data = json!({ "text": text, "round": "{{ .Params.round }}" });
    let config = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "app" }, "data": data });
    let spec = json!({
        "parameters": [{ "name": "round", "default": "first" }],
        "templates": { "config": config.to_string() },
        "plans": { "deploy": ["config"] },
    });
    shorthand::version("app-1", &spec.to_string())
}

/// Ends the workers' watches that `is_it` accepts, and answers `code` to their lists and successors.
fn refuse(proxy: &ApiProxy, code: u16, is_it: Matcher) -> impl Sized {
    let matches = move |request: &Request| is_from("", request) && is_it(request);
    let refusing = proxy.answer(matches, code);
    assert!(proxy.expire_watches(matches) > 0);
    refusing
}

#[tokio::test]
async fn nothing_is_decided_from_an_input_whose_watch_is_refused() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("unwatched").await;
    kudo::install(&space, saying("old"), &json!({})).await;
    kudo::until_ready(&space, "app").await;

    for (code, round) in [(403, "second"), (503, "third")] {
        let before = space.get("ConfigMap", "app").await.unwrap();
        let refusing = refuse(&proxy, code, |it| {
            it.path().ends_with("/v1beta1/operatorversions")
        });
        let names_the_cause = |it: &v1::Instance| {
            it.state() != State::Ready && it.message.contains("watch operatorversions")
        };
        fleet.until_instance(&space, "app", names_the_cause).await;
        kudo::until_saying(&space, "app", "watch operatorversions").await;

        space.apply(saying(round)).await;
        let edit = json!({ "spec": { "parameters": { "round": round } } });
        let edited = space.edit("Instance", "app", &edit).await;
        let is_current =
            |it: &v1::Instance| edited["metadata"]["generation"] == it.observed_generation;
        assert!(names_the_cause(
            &fleet.until_instance(&space, "app", is_current).await
        ));
        assert_eq!(space.get("ConfigMap", "app").await.unwrap(), before);

        drop(refusing);
        kudo::until_ready(&space, "app").await;
        let config = space.get("ConfigMap", "app").await.unwrap();
        assert_eq!(config["data"], json!({ "text": round, "round": round }));
    }
    space.delete("Instance", "app").await;
    space.until_gone("Instance", "app").await;
}

#[tokio::test]
async fn an_instance_is_not_ready_while_any_watch_that_it_counts_on_is_refused() {
    let (fleet, proxy) = Fleet::behind_proxy(1).await;
    let space = fleet.members[0].namespace("unwatched").await;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "storage" } });
    space.apply(secret).await;
    let mut spec = crate::support::production();
    spec["storage"]["secretName"] = "storage".into();
    space.jaeger("traces", &spec).await;

    let watches: [(&str, Matcher); 4] = [
        ("secrets", |it| it.path() == "/api/v1/secrets"),
        ("namespaces", |it| it.path() == "/api/v1/namespaces"),
        ("services", |it| it.path() == "/api/v1/services"),
        ("customresourcedefinitions", |it| {
            it.uri.query().is_some_and(|it| it.contains("jaegers"))
        }),
    ];
    for (resource, is_it) in watches {
        (fleet.until_instance(&space, "traces", |it| it.state() == State::Ready)).await;
        let _refusing = refuse(&proxy, 403, is_it);
        let names_the_cause = |it: &v1::Instance| {
            it.state() != State::Ready && it.message.contains(&format!("watch {resource}"))
        };
        fleet
            .until_instance(&space, "traces", names_the_cause)
            .await;
    }
    (fleet.until_instance(&space, "traces", |it| it.state() == State::Ready)).await;
}

#[tokio::test]
async fn a_tenant_opens_no_watch_for_a_kind_that_it_may_not_touch() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    fleet.route(0, proxy.address());
    let tenants = "tenants: [{ name: bank, namespaces: [bank-*], serviceAccount: deployer }]";
    let file = fleet.write_tenants(tenants);
    fleet.launch(&["--tenants", &file], 1).await;
    let is_watch_on_quotas =
        |request: &Request| request.is_watch() && request.path().ends_with("/resourcequotas");
    let opened = proxy.hold(is_watch_on_quotas);

    let (bank, shop) = (
        fleet.members[0].namespace("bank").await,
        fleet.members[0].namespace("shop").await,
    );
    let object = |kind: &str| json!({ "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": { "name": "deployer" } });
    let (mut role, mut binding) = (object("Role"), object("RoleBinding"));
    role["rules"] = json!([{ "apiGroups": ["*"], "resources": ["secrets", "operatorversions"], "verbs": ["*"] }]);
    binding["roleRef"] = json!({ "apiGroup": RBAC, "kind": "Role", "name": "deployer" });
    binding["subjects"] =
        json!([{ "kind": "ServiceAccount", "namespace": bank.namespace, "name": "deployer" }]);
    bank.apply(role).await;
    bank.apply(binding).await;

    // One tenant's account may not have the kind, and the other tenant has no account.
    let quota = "{ apiVersion: v1, kind: ResourceQuota, metadata: { name: app } }";
    let spec = json!({ "templates": { "quota": quota }, "plans": { "deploy": ["quota"] } });
    for (space, refusal) in [(&bank, "\"resourcequotas\""), (&shop, "may not touch")] {
        let package = shorthand::version("app-1", &spec.to_string());
        kudo::install(space, package, &json!({})).await;
        kudo::until_saying(space, "app", refusal).await;
    }

    // Nor does a record that names the kind open one.
    shop.jaeger("traces", &json!({})).await;
    shop.until_ready("traces").await;
    let jaeger = shop.get("Jaeger", "traces").await.unwrap();
    let children = [format!("/ResourceQuota/{}/app", shop.namespace)];
    let record = json!({ "format": 1, "uid": jaeger["metadata"]["uid"], "children": children });
    let forged = json!({ "annotations": { "fleetward.io/record": record.to_string() } });
    (shop.edit("Jaeger", "traces", &json!({ "metadata": forged }))).await;
    shop.until_reason("traces", "Confined").await;

    assert!(opened.arrived().now_or_never().is_none());
    for space in [&bank, &shop] {
        space.delete("Instance", "app").await;
        space.until_gone("Instance", "app").await;
    }
}
