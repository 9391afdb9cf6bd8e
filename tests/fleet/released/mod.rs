//! What earlier releases stored in a cluster, which this one must take over as it is.
//!
//! Each folder is named after a release. Its `input.yaml` is what that release was given, and its
//! `stored.json` is what the cluster then held, as `kubectl get --show-managed-fields` prints it.
//! Marks and records name UIDs, which no API server lets a client choose, so these go straight into
//! etcd.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_api::v1::State;
use kube::api::{ApiResource, GroupVersionKind, TypeMeta};
use serde_json::{Value, json};

use crate::support::{Fleet, Member, Space, http, until};

/// Where an API server keeps `object`, below its prefix.
fn key_of(object: &Value) -> String {
    let types: TypeMeta = serde_json::from_value(object.clone()).unwrap();
    let ApiResource { group, plural, .. } =
        ApiResource::from_gvk(&GroupVersionKind::try_from(&types).unwrap());
    let resource = match (&*group, &*plural) {
        ("", "services") => "services/specs".into(),
        (_, "ingresses") => "ingress".into(),
        ("" | "apps" | "autoscaling" | "batch" | "rbac.authorization.k8s.io", _) => plural,
        _ => format!("{group}/{plural}"),
    };
    let names = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
    let names: Vec<&str> = names.into_iter().flatten().collect();
    format!("{resource}/{}", names.join("/"))
}

async fn cluster_with(objects: &[Value]) -> Member {
    let member = Member::dedicated("east").await;
    member.stop().await;
    for object in objects {
        let key = STANDARD.encode(format!("/{}/{}", (*member).name(), key_of(object)));
        let entry = json!({ "key": key, "value": STANDARD.encode(object.to_string()) });
        let etcd = member.sandbox().etcd_address();
        let reply = http::post(etcd, "/v3/kv/put", &entry.to_string()).await;
        assert_eq!(reply.unwrap().0, 200);
    }
    member.start().await.unwrap();
    member
}

fn space_of(member: &Member, object: &Value) -> Space {
    member.space(object["metadata"]["namespace"].as_str().unwrap_or_default())
}

#[tokio::test]
async fn what_17e29a3_stored_is_taken_over_with_no_pod_restarted() {
    let stored: Vec<Value> = serde_json::from_str(include_str!("17e29a3/stored.json")).unwrap();
    let mut fleet = Fleet::over(vec![cluster_with(&stored).await]);
    fleet.launch(&[], 1).await;
    let member = &fleet.members[0];
    let (shop, web) = (member.space("shop"), member.space("web"));

    let states = async || {
        let instances = fleet.instances().await.into_iter();
        let mut states: Vec<_> = instances.map(|it| (it.name.clone(), it.state())).collect();
        states.sort();
        states
    };
    let expected = [
        ("database", State::Ready),
        ("first", State::Ready),
        ("resting", State::Paused),
        ("second", State::Ready),
        ("traces", State::Ready),
    ];
    let expected = expected.map(|(name, state)| (name.to_owned(), state));
    until("all are as they were", states, |it| *it == expected).await;
    let everywhere = member.space("");
    until(
        "it is at rest",
        async || fleet.resync(&everywhere).await,
        |it| *it == 0,
    )
    .await;

    let in_namespaces = |it: &&Value| {
        ["shop", "web"].contains(&it["metadata"]["namespace"].as_str().unwrap_or_default())
    };
    for before in stored.iter().filter(in_namespaces) {
        let (kind, name) = (before["kind"].as_str(), before["metadata"]["name"].as_str());
        let after = space_of(member, before)
            .get(kind.unwrap(), name.unwrap())
            .await;
        let after = after.unwrap_or_else(|| panic!("{} is gone", key_of(before)));
        for field in [
            "/metadata/uid",
            "/spec/template",
            "/data",
            "/status/planStatus",
        ] {
            let key = key_of(before);
            assert_eq!(
                after.pointer(field),
                before.pointer(field),
                "{key}: {field}"
            );
        }
    }

    // The inventory still has the password, and a claim no longer goes with its Instance.
    let password = shop.get("Secret", "database").await.unwrap()["data"].take();
    let repaired = shop.delete_and_await_repair("Secret", "database").await;
    assert_eq!(repaired["data"], password);
    let claim = shop.get("PersistentVolumeClaim", "database").await.unwrap();
    assert_eq!(claim["metadata"]["ownerReferences"], Value::Null);

    // The record still knows of the finished Job, and the claim still passes the child on.
    web.delete("Job", "migrate").await;
    fleet.resync(&everywhere).await;
    assert_eq!(web.get("Job", "migrate").await, None);
    let shared = web.get("ConfigMap", "shared").await.unwrap();
    let writer = shared["metadata"]["ownerReferences"][0]["name"]
        .as_str()
        .unwrap();
    web.delete("TektonInstallerSet", writer).await;
    web.until_gone("TektonInstallerSet", writer).await;
    let passed_on = web.get("ConfigMap", "shared").await.unwrap();
    assert_eq!(passed_on["metadata"]["uid"], shared["metadata"]["uid"]);

    // The sidecar's annotation still names its Jaeger.
    shop.delete("Jaeger", "traces").await;
    let has_no_sidecar = |it: &Value| it["spec"]["template"]["spec"]["containers"][1].is_null();
    shop.until("Deployment", "checkout", has_no_sidecar).await;
}
