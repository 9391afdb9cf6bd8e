//! What Fleetward costs an API server.

use std::sync::{Arc, Mutex};

use fleetward_api::v1::{self, State};
use fleetward_sandbox::ApiProxy;
use serde_json::{Value, json};

use crate::support::{Fleet, Member, jaeger};

fn set(name: &str, namespace: &str) -> Value {
    let (metadata, labels) = (
        json!({ "name": name, "namespace": namespace }),
        json!({ "app": name }),
    );
    let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "web", "image": "web.test" }] } });
    let manifests = json!([
        { "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata },
        { "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata },
        { "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } },
        { "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
          "spec": { "selector": { "matchLabels": labels }, "template": pod } },
    ]);
    json!({
        "apiVersion": "operator.tekton.dev/v1alpha1",
        "kind": "TektonInstallerSet",
        "metadata": { "name": name },
        "spec": { "manifests": manifests },
    })
}

#[tokio::test]
async fn a_new_jaeger_or_set_takes_one_write_for_each_child_three_of_its_own_and_no_read() {
    let (fleet, proxy) = Fleet::through_proxy_to(Member::dedicated("east").await, 1).await;
    let space = fleet.members[0].namespace("cost").await;
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    let _logging = proxy.answer(
        move |request| {
            let entry = (request.is_write(), request.path().to_owned());
            log.lock().unwrap().push(entry);
            false
        },
        500,
    );
    let nowhere = fleet.members[0].space("");
    for (name, manifest, home, children) in [
        ("traces", jaeger("traces", &json!({})), &space, 8),
        ("portal", set("portal", &space.namespace), &nowhere, 4),
    ] {
        space.apply(manifest).await;
        (fleet.until_instance(home, name, |it| it.state() == State::Ready)).await;
        let mut sent = std::mem::take(&mut *requests.lock().unwrap());
        sent.retain(|(_, path)| path.contains(name));
        assert!(sent.iter().all(|(is_write, _)| *is_write), "{sent:#?}");
        let is_own =
            |(_, path): &&(_, String)| path.contains("/jaegers/") || path.contains("sets/");
        let own = sent.iter().filter(is_own).count();
        assert!(own <= 3 && sent.len() - own == children, "{sent:#?}");
    }
}

#[tokio::test]
async fn only_the_children_of_new_slots_are_listed_and_the_others_are_repaired_meanwhile() {
    let (fleet, proxy) = Fleet::behind_proxy(2).await;
    let space = &fleet.populate(12).await[0];
    let instances = fleet.until_ready_on(12, &["w1", "w2"]).await;
    let [kept, gained] =
        ["w1", "w2"].map(|worker| instances.iter().find(|it| it.worker == worker).unwrap());
    let list = proxy.hold(|it| it.path() == "/api/v1/services" && !it.is_watch());
    fleet.stop("w2").await;

    let query = list.arrived().await.uri.query().unwrap().to_owned();
    let (_, slots) = query.split_once("%28").unwrap();
    let slots: Vec<_> = slots.split_once("%29").unwrap().0.split("%2C").collect();
    let is_listed = |it: &v1::Instance| slots.contains(&&*it.key().slot().to_string());
    assert!(is_listed(gained) && !is_listed(kept), "{query}");
    let service = |it: &v1::Instance| format!("{}-query", it.name);
    space
        .delete_and_await_repair("Service", &service(kept))
        .await;

    list.release().await;
    fleet.until_ready_on(12, &["w1"]).await;
    space
        .delete_and_await_repair("Service", &service(gained))
        .await;
}

#[tokio::test]
async fn a_hub_that_may_not_watch_the_workers_role_still_restores_it() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    let _refusing = proxy.answer(|it| it.path().ends_with("/clusterroles"), 403);
    fleet.route(0, proxy.address());
    fleet.launch(&[], 1).await;
    let (space, in_use) = (fleet.members[0].space(""), "fleetward.io/in-use");
    let notice = json!({ "metadata": { "annotations": { in_use: "false" } } });
    space.edit("ClusterRole", "fleetward-worker", &notice).await;
    let is_restored = |it: &Value| it["metadata"]["annotations"][in_use] == "true";
    space
        .until("ClusterRole", "fleetward-worker", is_restored)
        .await;
}
