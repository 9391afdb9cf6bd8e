//! Specs and commands that are wrong.

use fleetward_api::v1::RolloutPhase::{Complete, Halted};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::rig::{ROLLOUT, shared};
use crate::support::objects::{config_map, declared};

#[tokio::test]
async fn a_bad_spec_names_its_field_and_cluster_before_any_write() {
    let rig = shared().await;
    let good =
        json!({ "clusters": "*", "resources": [config_map("checked", &json!({ "a": "1" }))] });
    rig.declare("checked", &good).await;
    rig.until_phase("checked", 1, Complete).await;
    let start = Timestamp::now();
    let only_in_us = json!([{ "clusters": "region=us", "values": { "a": "2" } }]);
    for (changes, words) in [
        (
            json!({ "overrides": only_in_us, "resources": [config_map("checked", &json!({ "a": "${values.a}" }))] }),
            ["spec.resources[0].data.a", "prod-eu"],
        ),
        (
            json!({ "values": (0..110).fold(json!(1), |inner, _| json!({ "a": inner })) }),
            ["spec", "100 levels"],
        ),
        (
            json!({ "values": { "a": "<".repeat(100_000) }, "resources": [config_map("checked", &json!({ "a": "${values.a}", "b": "${values.a}" }))] }),
            ["spec.resources[0]", "1 MiB"],
        ),
        (
            json!({ "clusters": "env in (prod" }),
            ["spec.clusters", "selector"],
        ),
        (
            json!({ "waves": [{ "name": "all" }, { "name": "more" }] }),
            ["spec.waves[0]", "every cluster"],
        ),
        (
            json!({ "resources": [config_map("twin", &json!({})), config_map("twin", &json!({ "a": "1" }))] }),
            ["spec.resources[1]", "twin"],
        ),
    ] {
        let mut spec = good.clone();
        spec.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        rig.declare("checked", &spec).await;
        let halted = rig.until("checked", |it| it.phase() == Halted).await;
        assert!(
            halted.reason == "InvalidSpec" && words.iter().all(|it| halted.message.contains(it)),
            "{halted:#?}"
        );
    }
    assert!(
        rig.members
            .iter()
            .all(|it| rig.set_writes(&it.name, "checked", start).is_empty())
    );
    rig.declare("checked", &good).await;
    rig.until("checked", |it| it.phase() == Complete).await;
}

#[tokio::test]
async fn the_api_server_refuses_what_it_can_at_once() {
    let (rig, resources) = (shared().await, json!([config_map("c", &json!({}))]));
    rig.home()
        .until(
            "CustomResourceDefinition",
            "fleetrollouts.fleetward.io",
            |it| it["status"]["acceptedNames"]["kind"] == ROLLOUT,
        )
        .await;
    for (spec, field) in [
        (json!({ "resources": resources }), "clusters"),
        (
            json!({ "clusters": "", "resources": resources }),
            "clusters",
        ),
        (json!({ "clusters": "*" }), "spec"),
        (
            json!({ "clusters": "*", "resources": resources, "maxConcurrent": "200%" }),
            "maxConcurrent",
        ),
        (
            json!({ "clusters": "*", "resources": resources, "timeout": "soon" }),
            "timeout",
        ),
        (
            json!({ "clusters": "*", "resources": resources, "onFailure": "Ignore" }),
            "onFailure",
        ),
    ] {
        let (api, rollout) = (rig.home().api(ROLLOUT), declared(ROLLOUT, "refused", &spec));
        let refusal = crate::support::eventually("the kind is served", async || {
            match api
                .patch(
                    "refused",
                    &PatchParams::apply("tests"),
                    &Patch::Apply(&rollout),
                )
                .await
            {
                Err(kube::Error::Api(status)) if status.code == 404 => Err(status),
                other => Ok(other.unwrap_err().to_string()),
            }
        });
        let refusal = refusal.await;
        assert!(refusal.contains(field), "{spec}: {refusal}");
    }
    rig.rollout("status refused")
        .await
        .assert_fails_with(&["no rollout fleetward-system/refused"]);
}
