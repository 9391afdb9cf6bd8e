//! What a set remembers, whatever becomes of its annotations.

use super::*;
use crate::support::backup;

#[tokio::test]
async fn replacing_a_set_runs_no_finished_job_again() {
    let (fleet, space, set) = Set::in_shared("replace").await;
    set.install(fleet, &[job(&space, "migrate")]).await;
    space.delete("Job", "migrate").await;
    backup::replace(&space, KIND, &set.name).await;
    let is_recorded = |it: &Value| it["metadata"]["annotations"]["fleetward.io/record"].is_string();
    space.until(KIND, &set.name, is_recorded).await;
    assert_eq!(set.resync(fleet).await, 0);
    assert_eq!(space.get("Job", "migrate").await, None);
}

#[tokio::test]
async fn a_restored_set_takes_back_its_children_and_runs_no_job_again() {
    let (fleet, space, set) = Set::in_shared("restore").await;
    let other = Set::new(&space, "other");
    let manifests = [service(&space, "app"), job(&space, "migrate")];
    let saved = backup::of(set.install(fleet, &manifests).await);
    other.install(fleet, &manifests[..1]).await;
    let children = backup::of_children(&space, &["Service"]).await;
    other.delete().await;
    set.delete().await;
    space.until_gone("Job", "migrate").await;

    let restored = backup::restore(&space, &children[0]).await.unwrap();
    backup::restore(&space, &saved).await.unwrap();
    set.until("Ready", "True").await;
    assert_eq!(set.resync(fleet).await, 0);
    assert_eq!(
        uid(&space.get("Service", "app").await.unwrap()),
        uid(&restored)
    );
    assert_eq!(space.get("Job", "migrate").await, None);
    // The claim of the set that did not come back keeps nothing alive.
    set.delete().await;
    assert_eq!(space.get("Service", "app").await, None);
}

#[tokio::test]
async fn a_set_of_the_most_children_with_long_names_installs_and_is_pruned() {
    let mut fleet = Fleet::over(vec![crate::support::Member::pooled("east").await]);
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].namespace("many").await;
    let set = Set::new(&space, "set");
    let name = |number| format!("{number:0>145}");
    let manifests: Vec<Value> = (0..fleetward_driver::MAX_CHILDREN)
        .map(|number| object(&space, "v1", "ConfigMap", &name(number), json!({})))
        .collect();
    set.install(&fleet, &manifests).await;
    assert_eq!(space.list("ConfigMap").await.len(), manifests.len());

    // Only the record tells a new worker that there are ConfigMaps to prune.
    fleet.stop("w1").await;
    set.list(&[]).await;
    fleet.start_worker("w2");
    set.install(&fleet, &[]).await;
    assert_eq!(space.list("ConfigMap").await, [] as [Value; 0]);
}
