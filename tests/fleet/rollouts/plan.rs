//! `fleetward rollout plan`.

use std::fs;

use fleetward_api::v1::RolloutPhase::Complete;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::rig::{ROLLOUT, Rig, shared};
use crate::support::{
    Member, Output,
    objects::{config_map, declared, documents, secret},
};

async fn plan(rig: &Rig, spec: &Value, flags: &str) -> Output {
    let path = rig.path("planned.yaml");
    fs::write(&path, documents(&[declared(ROLLOUT, "planned", spec)])).unwrap();
    rig.rollout(format!("plan -f {path} {flags}").trim_end())
        .await
}

#[tokio::test]
async fn a_plan_groups_like_clusters_hides_secrets_and_stores_nothing() {
    let (rig, start) = (shared().await, Timestamp::now());
    let mut spec = json!({
        "clusters": "*",
        "values": { "size": "small", "password": "plan-secret-marker" },
        "overrides": [{ "clusters": "region=eu", "values": { "size": "large" } }],
        "resources": [config_map("planned", &json!({ "size": "${values.size}" })), secret("planned", &json!({ "key": "${values.password}" }))],
        "waves": [{ "name": "staging", "clusters": "env=staging" }],
    });
    let output = plan(rig, &spec, "").await;
    for line in [
        "would make revision 1",
        "Wave rest, 2 clusters: prod-a, prod-eu",
        "In stage, prod-a:",
        "In prod-eu:",
        "+  size: large",
    ] {
        assert!(
            output.succeeded && output.stdout.contains(line),
            "{line}: {output:#?}"
        );
    }
    assert!(
        !output.stdout.contains("plan-secret-marker")
            && !output.stdout.contains("cGxhbi1zZWNyZXQt"),
        "{output:#?}"
    );
    assert!(
        !output.stdout.contains("fleetward-manifests-") && !output.stdout.contains("not complete"),
        "{output:#?}"
    );
    let writes = rig.members.iter().flat_map(Member::writes);
    let writes: Vec<_> = writes
        .filter(|it| it.received >= start && it.name == "planned")
        .collect();
    assert!(
        !writes.is_empty() && writes.iter().all(fleetward_sandbox::AuditEntry::is_dry_run),
        "{writes:#?}"
    );

    rig.declare("planned", &spec).await;
    rig.until_phase("planned", 1, Complete).await;
    let same = rig.steer("plan planned").await;
    assert!(
        same.contains("would stay at revision 1")
            && same.matches("Nothing would change").count() == 2,
        "{same}"
    );
    spec["values"]["size"] = "medium".into();
    let changed = plan(rig, &spec, "-l env=staging").await.stdout;
    assert!(
        changed.contains("-  size: small\n+  size: medium") && !changed.contains("In prod"),
        "{changed}"
    );

    spec["values"]["size"] = 3.into();
    let refused = plan(rig, &spec, "").await;
    refused.assert_fails_with(&["would fail in 2 clusters"]);
    assert!(refused.stdout.contains("ConfigMap"), "{refused:#?}");
    spec["wavse"] = json!([]);
    plan(rig, &spec, "").await.assert_fails_with(&["wavse"]);
}
