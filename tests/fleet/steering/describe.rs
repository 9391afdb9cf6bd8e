//! `DescribeInstance`.

use fleetward_api::v1::{self, Health, State};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    kudo::shorthand::{application, instance},
    support::{Fleet, Space, eventually, shared},
};

async fn describe(
    fleet: &Fleet,
    space: &Space,
    kind: &str,
    name: &str,
) -> Result<v1::DescribeInstanceResponse, Status> {
    let request = v1::DescribeInstanceRequest {
        cluster: space.cluster.clone(),
        kind: kind.into(),
        namespace: space.namespace.clone(),
        name: name.into(),
    };
    let reply = fleet.client().await.describe_instance(request).await;
    reply.map(tonic::Response::into_inner)
}

/// The children that are not healthy, as `Kind/name`.
fn unhealthy(description: &v1::DescribeInstanceResponse) -> Vec<(String, Health)> {
    let children = description.children.iter();
    let name = |it: &v1::ObjectReference| format!("{}/{}", it.kind, it.name);
    children
        .filter(|child| child.health() != Health::Healthy)
        .map(|child| (name(child.object.as_ref().unwrap()), child.health()))
        .collect()
}

#[tokio::test]
async fn a_stuck_jaeger_shows_the_child_that_it_awaits() {
    let fleet = shared().await;
    let (member, space) = (&fleet.members[0], fleet.members[0].namespace("stuck").await);
    let missing = describe(fleet, &space, "jaeger", "traces").await;
    assert_eq!(missing.unwrap_err().code(), Code::NotFound);

    member.node().hold(&space.namespace, "traces");
    space.jaeger("traces", &json!({})).await;
    (fleet.until_instance(&space, "traces", |it| it.reason == "Waiting")).await;
    let stuck = describe(fleet, &space, "jaeger", "traces").await.unwrap();
    assert_eq!(
        unhealthy(&stuck),
        [("Deployment/traces".into(), Health::Waiting)]
    );
    assert!(stuck.children.len() > 5, "{stuck:#?}");
    assert_eq!(
        stuck.obstacles[0].child.as_ref().unwrap().kind,
        "Deployment"
    );
    assert_eq!(
        (&*stuck.conditions[0].r#type, &*stuck.conditions[0].status),
        ("Ready", "False")
    );
    assert_eq!(stuck.reconciles.last().unwrap().trigger, "instance");
    assert!(
        stuck.reconciles.iter().any(|it| it.writes > 5),
        "{stuck:#?}"
    );

    member.node().release(&space.namespace, "traces");
    (fleet.until_instance(&space, "traces", |it| it.state() == State::Ready)).await;
    for _ in 0..5 {
        fleet.resync(&space).await;
    }
    let ready = describe(fleet, &space, "Jaeger", "traces").await.unwrap();
    assert_eq!((unhealthy(&ready), &*ready.obstacles), (vec![], &[][..]));
    let latest = &ready.reconciles[0];
    assert_eq!(
        (ready.reconciles.len(), &*latest.outcome, latest.writes),
        (5, "ready", 0)
    );
}

#[tokio::test]
async fn a_kudo_instance_shows_how_far_its_plan_has_come() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("plans").await;
    let plans = "{ deploy: [config, stuck, server], backup: [job] }";
    space.apply(application("app-1", plans)).await;
    space.apply(instance("app", "app-1", &json!({}))).await;
    eventually("the plan is in its second phase", async || {
        let found = describe(fleet, &space, "Instance", "app")
            .await
            .unwrap_or_default();
        let phases = found.plans.iter().flat_map(|plan| &plan.parts);
        let states: Vec<_> = phases.map(|it| (&*it.name, it.parts[0].state())).collect();
        let expected = [
            ("config", State::Ready),
            ("stuck", State::Progressing),
            ("server", State::Pending),
        ];
        let has_child =
            (found.children.iter().flat_map(|it| &it.object)).any(|it| it.kind == "ConfigMap");
        let is_right = states == expected && found.plans[0].status == "IN_PROGRESS" && has_child;
        is_right.then_some(()).ok_or(found)
    })
    .await;
}

#[tokio::test]
async fn since_outlasts_a_handover_and_a_pause() {
    let mut fleet = Fleet::start(&["east"], 1).await;
    let space = fleet.members[0].namespace("since").await;
    let wrong = json!({ "storage": { "type": "none" } });
    space.jaeger("wrong", &wrong).await;
    (fleet.until_instance(&space, "wrong", |it| it.state() == State::Failed)).await;
    fleet.stop("w1").await;

    let mut jaeger = space.get("Jaeger", "wrong").await.unwrap();
    jaeger["status"]["conditions"][0]["lastTransitionTime"] = "2001-09-09T01:46:40Z".into();
    let aged = Patch::Merge(json!({ "status": jaeger["status"] }));
    let (api, params) = (space.api("Jaeger"), PatchParams::default());
    api.patch_status("wrong", &params, &aged).await.unwrap();
    fleet.start_worker("w2");
    let has_passed = |it: &v1::Instance| it.worker == "w2" && it.state() == State::Failed;
    let passed = fleet.until_instance(&space, "wrong", has_passed).await;
    assert_eq!(passed.since.unwrap().seconds, 1_000_000_000);

    // Whether the owner that resumes it has seen it fail, or has only known it paused.
    for successor in [None, Some("w3")] {
        let note = |note: Option<&str>| json!({ "metadata": { "annotations": { "fleetward.io/paused": note } } });
        space.edit("Jaeger", "wrong", &note(Some("true"))).await;
        if let Some(successor) = successor {
            fleet.stop("w2").await;
            fleet.start_worker(successor);
        }
        let owner = successor.unwrap_or("w2");
        let is_paused = |it: &v1::Instance| it.worker == owner && it.state() == State::Paused;
        fleet.until_instance(&space, "wrong", is_paused).await;
        space.edit("Jaeger", "wrong", &note(None)).await;
        let resumed = fleet.until_instance(&space, "wrong", |it| it.state() == State::Failed);
        assert_eq!(resumed.await.since.unwrap().seconds, 1_000_000_000);
    }
}
