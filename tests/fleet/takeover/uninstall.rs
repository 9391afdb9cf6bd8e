//! `fleetward uninstall`, and a cluster that joins again.

use serde_json::json;

use super::{CRD, JAEGERS, change, operator, until_reason};
use crate::support::{Fleet, Member, command, run};

#[tokio::test]
async fn a_cluster_that_joins_again_after_uninstall_is_neither_adopted_nor_paused() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let space = fleet.members[0].namespace("again").await;
    space.apply(operator::crd()).await;
    operator::install(&space, "app", &json!({})).await;
    fleet.launch(&[], 1).await;
    change(&fleet, &["adopt", "--kind", "Jaeger"]).await;
    fleet.until_ready_on(1, &["w1"]).await;
    for selection in [["--name", "app"], ["--kind", "Jaeger"]] {
        assert!(
            fleet
                .cli(&[&["pause"], &selection[..]].concat())
                .await
                .succeeded
        );
    }
    fleet.stop("w1").await;
    fleet.stop("hub").await;

    let directory = fleet.path("kubeconfigs");
    let args = [
        "uninstall",
        "--all",
        "--force",
        "--kubeconfig-dir",
        &directory,
    ];
    let uninstalled = run(command(&args)).await;
    assert!(uninstalled.succeeded, "{uninstalled:#?}");
    for (kind, name) in [(CRD, JAEGERS), ("Jaeger", "app")] {
        let metadata = space.get(kind, name).await.unwrap()["metadata"].take();
        for key in ["fleetward.io/adopted", "fleetward.io/paused"] {
            assert!(metadata["annotations"][key].is_null(), "{metadata}");
        }
        assert!(metadata["labels"][operator::CLAIM].is_null(), "{metadata}");
    }
    fleet.launch(&[], 1).await;
    until_reason(&fleet, &space, "app", "ForeignCrd").await;
}
