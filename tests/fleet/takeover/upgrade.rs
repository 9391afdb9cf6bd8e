//! `fleetward upgrade`.

use fleetward_api::v1::UpgradeRequest;
use futures::future::join_all;
use serde_json::{Value, json};

use super::operator::{self, RELEASE};
use crate::support::{Fleet, Space, container};

async fn tag(space: &Space, name: &str) -> String {
    let deployment = space.get("Deployment", name).await.unwrap();
    let image = container(&deployment)["image"].as_str().unwrap();
    image.rsplit(':').next().unwrap().into()
}

/// Runs `upgrade`, and says what became of each instance.
async fn outcomes(fleet: &Fleet, flags: &[&str]) -> String {
    let args = [&["upgrade", "--yes", "-o", "json"], flags].concat();
    let output = fleet.cli(&args).await;
    let reply: Value = serde_json::from_str(&output.stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().replace("CHANGE_OUTCOME_", "");
    let outcomes = reply["results"].as_array().unwrap().iter().map(|result| {
        let (instance, outcome) = (&result["instance"], text(&result["outcome"]));
        format!(
            "{}/{} {outcome}",
            text(&instance["cluster"]),
            text(&instance["name"])
        )
    });
    let outcomes = outcomes.collect::<Vec<_>>().join(", ");
    assert_eq!(
        output.succeeded,
        !outcomes.contains("FAILED"),
        "{output:#?}"
    );
    outcomes
}

#[tokio::test]
async fn an_upgrade_goes_round_the_clusters_and_one_that_fails_goes_back_and_halts_every_run() {
    let fleet = Fleet::start(&["east", "west"], 1).await;
    let spaces = join_all(fleet.members.iter().map(|it| it.namespace("old"))).await;
    let [east, west] = &spaces[..] else {
        unreachable!()
    };
    for (space, name) in [(east, "a"), (east, "b"), (west, "a"), (west, "b")] {
        operator::install(space, name, &json!({})).await;
    }
    assert!(fleet.cli(&["adopt", "--yes", "--all"]).await.succeeded);
    fleet.until_ready_on(4, &["w1"]).await;
    let tags = async || {
        join_all([
            tag(east, "a"),
            tag(west, "a"),
            tag(east, "b"),
            tag(west, "b"),
        ])
        .await
    };

    // A record that is lost, as by `kubectl replace`, is no upgrade.
    let lose = json!({ "metadata": { "annotations": { "fleetward.io/record": null } } });
    east.edit("Jaeger", "a", &lose).await;
    fleet.resync(east).await;
    let preview = fleet.cli(&["upgrade", "--yes", "--all", "--dry-run"]).await;
    assert_eq!(
        preview.stdout.matches("Jaeger 1.57.0 to 1.65.0").count(),
        4,
        "{preview:#?}"
    );
    assert_eq!(tags().await, [RELEASE; 4]);

    (fleet.cli(&["upgrade", "--all"]).await).assert_fails_with(&["--yes"]);

    fleet.members[1].node().fail(&west.namespace, "a");
    let run = ["--all", "--batch-size", "1"];
    assert_eq!(
        outcomes(&fleet, &run).await,
        "east/a DONE, west/a FAILED, east/b PLANNED, west/b PLANNED"
    );
    assert_eq!(tags().await, ["1.65.0", RELEASE, RELEASE, RELEASE]);
    // It halts each later run, of the command and of the call.
    assert_eq!(
        outcomes(&fleet, &["--all"]).await,
        "west/a FAILED, east/b PLANNED, west/b PLANNED"
    );
    let all = UpgradeRequest {
        all: true,
        ..UpgradeRequest::default()
    };
    let reply = fleet
        .client()
        .await
        .upgrade(all)
        .await
        .unwrap()
        .into_inner();
    assert!(
        reply.unfinished[0].failure.contains("Deployment"),
        "{reply:?}"
    );
    // No command waits for this attempt, so its owner alone takes it back.
    let is_back = |it: &Value| {
        it["metadata"]["annotations"]["fleetward.io/record"]
            .to_string()
            .contains("rolledBack")
    };
    west.until("Jaeger", "a", is_back).await;
    fleet.resync(west).await;
    assert_eq!(tags().await, ["1.65.0", RELEASE, RELEASE, RELEASE]);

    fleet.members[1].node().release(&west.namespace, "a");
    fleet.members[0].node().hold(&east.namespace, "b");
    let late = fleet
        .cli(&[
            "upgrade",
            "--yes",
            "--cluster",
            "east",
            "--ready-timeout",
            "1s",
        ])
        .await;
    assert!(
        !late.succeeded && late.stdout.contains("did not become ready in 1s"),
        "{late:#?}"
    );
    assert_eq!(tag(east, "b").await, RELEASE);

    fleet.members[0].node().release(&east.namespace, "b");
    fleet.until_ready_on(4, &["w1"]).await;
    assert_eq!(
        outcomes(&fleet, &["--all"]).await,
        "east/b DONE, west/a DONE, west/b DONE"
    );
    assert_eq!(tags().await, ["1.65.0"; 4]);
    assert_eq!(outcomes(&fleet, &["--all"]).await, "");
}

#[tokio::test]
async fn an_upgrade_skips_what_is_paused_and_keeps_a_mirror() {
    let fleet = Fleet::start(&["east"], 1).await;
    let space = fleet.members[0].namespace("mirrored").await;
    for name in ["mirrored", "paused"] {
        operator::install(&space, name, &json!({})).await;
    }
    let mirror = "mirror.test:5000/tracing/all-in-one";
    let mut pod = space.get("Deployment", "mirrored").await.unwrap()["spec"]["template"].take();
    pod["spec"]["containers"][0]["image"] = format!("{mirror}:{RELEASE}").into();
    let edit = json!({ "spec": { "template": pod } });
    space.edit("Deployment", "mirrored", &edit).await;
    super::change(&fleet, &["adopt", "--all"]).await;
    fleet.until_ready_on(2, &["w1"]).await;

    assert!(fleet.cli(&["pause", "--name", "paused"]).await.succeeded);
    assert!(fleet.cli(&["pause", "--kind", "Jaeger"]).await.succeeded);
    let paused = space.get("Jaeger", "paused").await;
    assert_eq!(
        outcomes(&fleet, &["--all"]).await,
        "east/mirrored SKIPPED, east/paused SKIPPED"
    );
    assert!(fleet.cli(&["resume", "--kind", "Jaeger"]).await.succeeded);
    assert_eq!(
        outcomes(&fleet, &["--all"]).await,
        "east/mirrored DONE, east/paused SKIPPED"
    );
    assert_eq!(space.get("Jaeger", "paused").await, paused);
    let upgraded = space.get("Deployment", "mirrored").await.unwrap();
    assert_eq!(container(&upgraded)["image"], format!("{mirror}:1.65.0"));
}
