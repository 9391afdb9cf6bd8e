//! CRDs that change hands, or come from another release.

use fleetward_api::v1::State;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::{CRD, JAEGERS, change, operator, release::jaeger_with_finalizer, until_reason};
use crate::support::{Fleet, Member, Space, audit, command, run};

const INSTALLED: &str = "fleetward.io/installed";
const INSTALLED_BY: &str = "fleetward.io/installed-by";

async fn our_crd() -> Value {
    let mut list = run(command(&["crds", "-o", "json"])).await.json();
    let mut crds = list["items"].as_array_mut().unwrap().iter_mut();
    let jaegers = crds.find(|it| it["metadata"]["name"] == JAEGERS);
    jaegers.unwrap().take()
}

async fn apply_as(manager: &str, space: &Space, crd: &Value) {
    let (api, params) = (space.api(CRD), PatchParams::apply(manager).force());
    (api.patch(JAEGERS, &params, &Patch::Apply(crd)).await).unwrap();
}

#[tokio::test]
async fn an_operator_that_brings_its_crd_later_is_noticed_however_it_does_so() {
    let fleet = Fleet::start(&["east"], 1).await;
    let space = fleet.members[0].namespace("late").await;
    jaeger_with_finalizer(&space, "deleted").await;
    space.jaeger("app", &json!({})).await;
    let (ours, theirs) = (our_crd().await, operator::crd());
    let is_ready =
        async || (fleet.until_instance(&space, "app", |it| it.state() == State::Ready)).await;
    // An adoption under our own CRD is no consent to write beside an operator.
    change(&fleet, &["release", "--kind", "Jaeger"]).await;
    change(&fleet, &["adopt", "--kind", "Jaeger"]).await;

    for way in ["server-side apply", "client-side apply, or Helm", "replace"] {
        // Someone else may apply Fleetward's own, as from `deploy/crds`.
        apply_as("gitops", &space, &ours).await;
        is_ready().await;
        match way {
            "server-side apply" => apply_as("kubectl", &space, &theirs).await,
            "replace" => {
                let mut crd = theirs.clone();
                crd["metadata"]["resourceVersion"] =
                    space.get(CRD, JAEGERS).await.unwrap()["metadata"]["resourceVersion"].take();
                let (api, crd) = (space.api(CRD), serde_json::from_value(crd).unwrap());
                (api.replace(JAEGERS, &PostParams::default(), &crd).await).unwrap();
            }
            _ => drop(space.edit(CRD, JAEGERS, &theirs).await),
        }
        until_reason(&fleet, &space, "app", "ForeignCrd").await;
    }
    until_reason(&fleet, &space, "deleted", "ForeignCrd").await;
    let noticed = Timestamp::now();
    space.delete("Deployment", "app").await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(audit::worker_writes(&fleet.members[0], &space, noticed), []);
    space.delete("Jaeger", "deleted").await;
    space.until_gone("Jaeger", "deleted").await;

    change(&fleet, &["adopt", "--kind", "Jaeger"]).await;
    is_ready().await;
    assert!(space.get("Deployment", "app").await.is_some());
}

#[tokio::test]
async fn a_hub_updates_an_earlier_releases_crd_and_leaves_a_later_ones_and_an_operators() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let space = fleet.members[0].space("default");
    let ours = our_crd().await;
    let from = |annotations: Value| {
        let mut crd = operator::crd();
        crd["metadata"]["annotations"] = annotations;
        crd
    };
    let first_release = from(json!({ INSTALLED: "v1:earlier" }));
    let later_release = from(json!({ INSTALLED: "v1:later", INSTALLED_BY: "v1:999.0.0" }));
    let mut operators = operator::crd();
    operators["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "theirs".into();
    for (installed, applied_over, is_updated) in [
        (&first_release, None, true),
        (&later_release, None, false),
        (&first_release, Some(&operators), false),
    ] {
        apply_as("fleetward", &space, installed).await;
        if let Some(crd) = applied_over {
            apply_as("kubectl", &space, crd).await;
        }
        fleet.launch(&[], 1).await;
        let stamp = |crd: &Value| crd["metadata"]["annotations"][INSTALLED].clone();
        let expected = stamp(if is_updated { &ours } else { installed });
        assert_eq!(stamp(&space.get(CRD, JAEGERS).await.unwrap()), expected);
        fleet.stop("w1").await;
        fleet.stop("hub").await;
    }
}
