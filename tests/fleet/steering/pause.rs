//! `Pause` and `Resume`.

use fleetward_api::v1::{self, State};
use jiff::Timestamp;
use serde_json::json;
use tonic::Code;

use super::{pause, pause_request, resume};
use crate::support::{Fleet, Member, audit};

async fn reasons(fleet: &Fleet) -> Vec<String> {
    let instances = fleet.instances().await;
    instances.into_iter().map(|it| it.reason).collect()
}

#[tokio::test]
async fn pauses_outlast_hub_and_worker_and_are_lifted_as_they_were_set() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 1).await;
    let space = fleet.populate(2).await.remove(0);
    fleet.until_ready_on(2, &["w1"]).await;
    let unknown = fleet
        .client()
        .await
        .pause(pause_request(&space, "typo"))
        .await;
    assert_eq!(unknown.unwrap_err().code(), Code::NotFound);

    let alone = v1::PauseRequest {
        reason: "moving its storage".into(),
        ..pause_request(&space, "app00")
    };
    let planned = pause(
        &fleet,
        v1::PauseRequest {
            dry_run: true,
            ..alone.clone()
        },
    )
    .await;
    assert_eq!(planned.results[0].outcome(), v1::ChangeOutcome::Planned);
    assert_eq!(pause(&fleet, alone.clone()).await.results.len(), 1);
    assert_eq!(pause(&fleet, alone).await, v1::PauseResponse::default());
    assert_eq!(reasons(&fleet).await, ["Paused", "Ready"]);
    assert!(
        fleet.instances().await[0]
            .message
            .contains("moving its storage")
    );
    let cluster = v1::PauseRequest {
        cluster: "east".into(),
        ..Default::default()
    };
    assert_eq!(pause(&fleet, cluster).await.warnings, [""; 0]);
    assert_eq!(reasons(&fleet).await, ["Paused", "ClusterPaused"]);

    let paused_at = Timestamp::now();
    for name in ["app00", "app01"] {
        space.delete("Deployment", name).await;
    }
    space.jaeger("later", &json!({})).await;
    fleet.kill("w1").await;
    fleet.stop("hub").await;
    fleet.start_hub(&[]);
    fleet.start_worker("w2");
    for name in ["app00", "app01", "later"] {
        (fleet.until_instance(&space, name, |it| {
            it.state() == State::Paused && it.worker == "w2"
        }))
        .await;
    }
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(
        audit::worker_writes(&fleet.members[0], &space, paused_at),
        []
    );

    let by_name = v1::ResumeRequest {
        name: "app01".into(),
        ..Default::default()
    };
    let warnings = resume(&fleet, by_name).await.warnings;
    assert!(
        warnings[0].contains("until the whole cluster is resumed"),
        "{warnings:?}"
    );
    let cluster = v1::ResumeRequest {
        all: true,
        ..Default::default()
    };
    let warnings = resume(&fleet, cluster.clone()).await.warnings;
    assert!(
        matches!(&*warnings, [only] if only.contains("one by one") && only.contains("app00")),
        "{warnings:?}"
    );
    for name in ["app01", "later"] {
        space.until("Deployment", name, |_| true).await;
    }
    assert_eq!(space.get("Deployment", "app00").await, None);

    resume(
        &fleet,
        v1::ResumeRequest {
            each: true,
            ..cluster
        },
    )
    .await;
    fleet.until_ready_on(3, &["w2"]).await;
}
