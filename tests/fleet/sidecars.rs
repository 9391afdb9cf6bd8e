//! The Jaeger agent in other people's Deployments.

use jiff::Timestamp;
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::{
    jaeger::with_every_operator,
    support::{Space, audit, container, eventually, shared, until},
};

const INJECT: &str = "sidecar.jaegertracing.io/inject";
const INJECTED: &str = "sidecar.jaegertracing.io/injected";

/// An application whose annotation says `inject`.
pub fn application(name: &str, inject: Option<&str>) -> Value {
    let labels = json!({ "app": name });
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": name },
        "spec": {
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": { "containers": [{ "name": "server", "image": "server:1" }] },
            },
        },
    });
    if let Some(inject) = inject {
        deployment["metadata"]["annotations"][INJECT] = inject.into();
    }
    deployment
}

fn pod(deployment: &mut Value) -> &mut Value {
    &mut deployment["spec"]["template"]["spec"]
}

fn sidecar(deployment: &Value) -> Option<&Value> {
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array()?;
    containers.iter().find(|it| it["name"] == "jaeger-agent")
}

fn has_flag(deployment: &Value, flag: &str) -> bool {
    sidecar(deployment).is_some_and(|it| it["args"].as_array().unwrap().contains(&flag.into()))
}

pub async fn until_injected(space: &Space, name: &str) -> Value {
    space
        .until("Deployment", name, |it| sidecar(it).is_some())
        .await
}

async fn until_removed(space: &Space, name: &str) -> Value {
    space
        .until("Deployment", name, |it| sidecar(it).is_none())
        .await
}

async fn annotate(space: &Space, kind: &str, name: &str, value: Option<&str>) {
    let patch = json!({ "metadata": { "annotations": { INJECT: value } } });
    space.edit(kind, name, &patch).await;
}

async fn until_message(space: &Space, jaeger: &str, part: &str) {
    let says = |it: &Value| {
        let message = it["status"]["conditions"][0]["message"].as_str();
        message.is_some_and(|message| message.contains(part))
    };
    space.until("Jaeger", jaeger, says).await;
}

#[tokio::test]
async fn a_deployment_gets_the_sidecar_follows_the_spec_and_loses_it_with_the_jaeger() {
    let fleet = shared().await;
    let member = &fleet.members[0];
    let (apps, ops) = (
        member.namespace("apps").await,
        member.namespace("ops").await,
    );
    let settings = json!({ "JAEGER_PROPAGATION": "w3c" });
    apps.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "settings" }, "data": settings })).await;
    let mut manifest = application("web", Some("central"));
    pod(&mut manifest)["containers"][0]["envFrom"] =
        json!([{ "configMapRef": { "name": "settings" } }]);
    apps.apply(manifest.clone()).await;

    // The server rewrites 0.5 and drops `readOnly: false`, and neither may look like drift.
    let mut agent = json!({
        "resources": { "limits": { "cpu": "0.5" } },
        "imagePullSecrets": [{ "name": "registry" }],
        "volumes": [{ "name": "scratch", "emptyDir": {} }],
        "volumeMounts": [{ "name": "scratch", "mountPath": "/scratch", "readOnly": false }],
    });
    ops.jaeger("central", &json!({ "agent": agent })).await;
    let mut web = until_injected(&apps, "web").await;
    let (here, there) = (&apps.namespace, &ops.namespace);
    assert_eq!(
        sidecar(&web).unwrap()["args"],
        json!([
            format!(
                "--agent.tags=cluster=undefined,container.name=server,deployment.name=web,\
                 host.ip=${{HOST_IP:}},pod.name=${{POD_NAME:}},pod.namespace={here}"
            ),
            format!(
                "--reporter.grpc.host-port=dns:///central-collector-headless.{there}.svc:14250"
            ),
        ])
    );
    assert_eq!(
        container(&web)["env"],
        json!([{ "name": "JAEGER_SERVICE_NAME", "value": format!("web.{here}") }])
    );
    assert_eq!(web["metadata"]["labels"][INJECTED], "central");
    assert_eq!(
        web["metadata"]["annotations"]["prometheus.io/port"],
        "14271"
    );
    assert_eq!(pod(&mut web)["volumes"][0]["name"], "scratch");
    assert_eq!(pod(&mut web)["imagePullSecrets"][0]["name"], "registry");
    ops.until_ready("central").await;

    // Its author goes on applying it, without the sidecar and with no conflict.
    let since = Timestamp::now();
    pod(&mut manifest)["containers"][0]["image"] = "server:2".into();
    assert!(sidecar(&apps.apply(manifest).await).is_some());
    assert_eq!(fleet.resync(&ops).await, 0);
    assert_eq!(audit::worker_writes(member, &apps, since).len(), 0);

    agent["options"] = json!({ "log-level": "debug" });
    ops.jaeger("central", &json!({ "agent": agent })).await;
    let is_updated = |it: &Value| has_flag(it, "--log-level=debug");
    let mut web = apps.until("Deployment", "web", is_updated).await;
    assert_eq!(container(&web)["image"], "server:2");

    pod(&mut web)["containers"][1]["args"]
        .as_array_mut()
        .unwrap()
        .retain(|flag| flag != "--log-level=debug");
    let edit = json!({ "spec": web["spec"] });
    assert!(!is_updated(&apps.edit("Deployment", "web", &edit).await));
    apps.until("Deployment", "web", is_updated).await;

    ops.delete("Jaeger", "central").await;
    ops.until_gone("Jaeger", "central").await;
    let web = apps.get("Deployment", "web").await.unwrap();
    assert_eq!(sidecar(&web), None);
    assert!(web["metadata"]["labels"][INJECTED].is_null());
    assert_eq!(container(&web)["env"][0]["name"], "JAEGER_SERVICE_NAME");
}

#[tokio::test]
async fn a_namespace_asks_for_all_its_deployments_but_those_that_decline() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("whole").await;
    let mut by_hand = application("by-hand", None);
    pod(&mut by_hand)["containers"][0]["name"] = "jaeger-agent".into();
    let mut foreign = application("foreign", None);
    foreign["metadata"]["labels"][INJECTED] = "elsewhere".into();
    let untouched = [application("declines", Some("False")), by_hand, foreign];
    for manifest in untouched.clone() {
        space.apply(manifest).await;
    }
    space.apply(application("early", None)).await;
    space.jaeger("local", &json!({})).await;
    space.until_ready("local").await;

    annotate(&space, "Namespace", &space.namespace, Some("true")).await;
    space.apply(application("late", None)).await;
    until_injected(&space, "early").await;
    until_injected(&space, "late").await;
    until_message(&space, "local", "has the sidecar of Jaeger elsewhere").await;

    annotate(&space, "Deployment", "late", Some("false")).await;
    until_removed(&space, "late").await;
    annotate(&space, "Namespace", &space.namespace, None).await;
    until_removed(&space, "early").await;
    for name in ["declines", "by-hand", "foreign", "local"] {
        let deployment = space.get("Deployment", name).await.unwrap();
        assert_eq!(deployment["metadata"]["generation"], 1, "{name}");
    }
}

#[tokio::test]
async fn the_operators_sidecar_stays_as_it_is_until_its_settings_change() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("inherited").await;
    let mut manifest = application("web", Some("heir"));
    manifest["metadata"]["labels"][INJECTED] = "heir".into();
    let agent =
        json!({ "name": "jaeger-agent", "image": "agent:old", "args": ["--agent.tags=team=shop"] });
    let containers = pod(&mut manifest)["containers"].as_array_mut().unwrap();
    containers.insert(0, agent);
    let before = space.apply(manifest).await;

    space.jaeger("heir", &json!({})).await;
    let is_marked = |it: &Value| it["metadata"]["annotations"]["fleetward.io/sidecar"].is_string();
    space.until("Deployment", "web", is_marked).await;
    space.until_ready("heir").await;
    assert_eq!(fleet.resync(&space).await, 0);
    let after = space.get("Deployment", "web").await.unwrap();
    assert_eq!(after["spec"], before["spec"]);

    let spec = json!({ "agent": { "image": "agent:new" } });
    space.jaeger("heir", &spec).await;
    let is_new = |it: &Value| container(it)["image"] == "agent:new";
    let web = space.until("Deployment", "web", is_new).await;
    let tags = container(&web)["args"][0].as_str().unwrap();
    assert!(tags.ends_with(",team=shop"), "{tags}");
}

#[tokio::test]
async fn a_controller_that_keeps_resetting_a_deployment_is_reported_and_not_fought() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("fight").await;
    let manifest = application("web", Some("patient"));
    space.apply(manifest.clone()).await;
    space.jaeger("patient", &json!({})).await;
    let api = space.api("Deployment");
    for _ in 0..3 {
        until_injected(&space, "web").await;
        let original = serde_json::from_value(manifest.clone()).unwrap();
        eventually("the Deployment is reset", async || {
            api.replace("web", &PostParams::default(), &original).await
        })
        .await;
    }

    until_message(&space, "patient", "keeps undoing the change to Deployment").await;
    space.until_ready("patient").await;
    let is_reported =
        |events: &Vec<Value>| events.iter().any(|it| it["reason"] == "SidecarContested");
    until(
        "it is reported",
        async || space.list("Event").await,
        is_reported,
    )
    .await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(
        sidecar(&space.get("Deployment", "web").await.unwrap()),
        None
    );

    let spec = json!({ "agent": { "options": { "log-level": "debug" } } });
    space.jaeger("patient", &spec).await;
    until_injected(&space, "web").await;
}

#[tokio::test]
async fn on_openshift_the_ca_bundles_come_before_the_sidecar_and_go_with_the_last_one() {
    let fleet = with_every_operator().await;
    let member = &fleet.members[0];
    let (apps, ops) = (
        member.namespace("apps").await,
        member.namespace("ops").await,
    );
    for name in ["web", "api"] {
        apps.apply(application(name, Some("trusting"))).await;
    }
    ops.jaeger("trusting", &json!({})).await;
    let mut web = until_injected(&apps, "web").await;
    until_injected(&apps, "api").await;
    let bundles = ["trusting-service-ca", "trusting-trusted-ca"];
    let volumes = pod(&mut web)["volumes"].as_array().unwrap().iter();
    let mut mounted: Vec<_> = volumes.map(|it| it["configMap"]["name"].as_str()).collect();
    mounted.sort_unstable();
    assert_eq!(mounted, bundles.map(Some));

    // OpenShift fills in a ConfigMap that asks for it.
    for (name, marks, request) in [
        (
            bundles[0],
            "annotations",
            "service.beta.openshift.io/inject-cabundle",
        ),
        (
            bundles[1],
            "labels",
            "config.openshift.io/inject-trusted-cabundle",
        ),
    ] {
        let copy = apps.get("ConfigMap", name).await.unwrap();
        assert_eq!(copy["metadata"][marks][request], "true");
        let filled = json!({ "data": { "ca-bundle.crt": "authorities" } });
        apps.edit("ConfigMap", name, &filled).await;
    }
    let writes = async || {
        let mut writes = member.writes();
        writes.retain(|it| {
            let is_ours = audit::account(it).is_some() && it.succeeded();
            is_ours && it.namespace == apps.namespace && it.subresource.is_empty()
        });
        writes.sort_by_key(|it| it.received);
        writes.into_iter().map(|it| it.resource).collect::<Vec<_>>()
    };
    let order = until("all four are logged", writes, |it| it.len() >= 4).await;
    assert_eq!(order[..3], ["configmaps", "configmaps", "deployments"]);

    annotate(&apps, "Deployment", "web", None).await;
    let mut web = until_removed(&apps, "web").await;
    assert_eq!(pod(&mut web)["volumes"], Value::Null);
    assert_eq!(fleet.resync(&ops).await, 0);
    for name in bundles {
        let copy = apps.get("ConfigMap", name).await.unwrap();
        assert_eq!(copy["data"]["ca-bundle.crt"], "authorities");
    }
    annotate(&apps, "Deployment", "api", None).await;
    for name in bundles {
        apps.until_gone("ConfigMap", name).await;
    }
}

#[tokio::test]
async fn a_namesake_gets_no_sidecar_of_another_jaegers_until_it_is_asked_for_in_full() {
    let member = &shared().await.members[0];
    let (apps, shop, rival) = (
        member.namespace("web").await,
        member.namespace("shop").await,
        member.namespace("aaa").await,
    );
    apps.apply(application("app", Some("twin"))).await;
    shop.jaeger("twin", &json!({})).await;
    let before = until_injected(&apps, "app").await;

    rival
        .jaeger("twin", &json!({ "agent": { "image": "agent:rival" } }))
        .await;
    until_message(
        &rival,
        "twin",
        &format!("has the sidecar of Jaeger {}/twin", shop.namespace),
    )
    .await;
    assert_eq!(
        apps.get("Deployment", "app").await.unwrap()["spec"],
        before["spec"]
    );

    apps.apply(application("late", Some("twin"))).await;
    for space in [&shop, &rival] {
        until_message(space, "twin", "/late for a sidecar is ambiguous").await;
    }
    assert_eq!(
        sidecar(&apps.get("Deployment", "late").await.unwrap()),
        None
    );
    apps.delete("Deployment", "late").await;

    shop.delete("Jaeger", "twin").await;
    until_message(&rival, "twin", "had the sidecar of Jaeger").await;
    shop.until_gone("Jaeger", "twin").await;
    shared().await.resync(&rival).await;
    assert_eq!(sidecar(&apps.get("Deployment", "app").await.unwrap()), None);

    let in_full = format!("{}/twin", rival.namespace);
    annotate(&apps, "Deployment", "app", Some(&in_full)).await;
    let app = until_injected(&apps, "app").await;
    assert_eq!(sidecar(&app).unwrap()["image"], "agent:rival");
}

#[tokio::test]
async fn a_ca_bundle_that_cannot_be_copied_costs_only_that_namespace_its_sidecar() {
    let member = &with_every_operator().await.members[0];
    let (blocked, apps, ops) = (
        member.namespace("blocked").await,
        member.namespace("apps").await,
        member.namespace("ops").await,
    );
    let in_the_way = "copying-service-ca";
    blocked
        .apply(
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": in_the_way } }),
        )
        .await;
    for space in [&blocked, &apps] {
        space.apply(application("web", Some("copying"))).await;
    }
    ops.jaeger("copying", &json!({ "agent": { "strategy": "DaemonSet" } }))
        .await;
    until_injected(&apps, "web").await;
    until_message(&ops, "copying", in_the_way).await;
    ops.until_ready("copying").await;
    assert_eq!(
        sidecar(&blocked.get("Deployment", "web").await.unwrap()),
        None
    );

    // Nor is pruning held up.
    ops.jaeger("copying", &json!({})).await;
    ops.until_gone("DaemonSet", "copying-agent-daemonset").await;

    blocked.delete("ConfigMap", in_the_way).await;
    until_injected(&blocked, "web").await;
}
