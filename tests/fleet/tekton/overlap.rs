//! Sets that list the same objects, as those of one parent do.

use jiff::Timestamp;
use kube::api::DeleteParams;

use super::*;
use crate::support::{audit, until};

async fn until_controlled_by(space: &Space, name: &str, set: &Set) -> Value {
    let is_controlled = |child: &Value| {
        let owners = &child["metadata"]["ownerReferences"];
        owners[0]["name"] == set.name && owners[0]["controller"] == true && owners[1].is_null()
    };
    space.until("Service", name, is_controlled).await
}

#[tokio::test]
async fn a_service_moves_between_sets_whichever_is_edited_first() {
    let (fleet, space, one) = Set::in_shared("move").await;
    let two = Set::new(&space, "other");
    let web = [service(&space, "web")];
    one.install(fleet, &web).await;
    two.install(fleet, &[]).await;
    let made = until_controlled_by(&space, "web", &one).await;

    two.install(fleet, &web).await;
    one.install(fleet, &[]).await;
    assert_eq!(
        uid(&until_controlled_by(&space, "web", &two).await),
        uid(&made)
    );

    two.list(&[]).await;
    two.until_listed(fleet, |it| it.message.contains("another set"))
        .await;
    one.list(&web).await;
    assert_eq!(
        uid(&until_controlled_by(&space, "web", &one).await),
        uid(&made)
    );

    one.list(&[]).await;
    space.until_gone("Service", "web").await;
}

#[tokio::test]
async fn two_sets_share_a_child_without_a_fight_and_it_goes_with_the_last() {
    let (fleet, space, one) = Set::in_shared("share").await;
    let two = Set::new(&space, "other");
    let mut labelled = service(&space, "web");
    labelled["metadata"]["labels"] = json!({ "part": "two" });
    one.install(fleet, &[service(&space, "web")]).await;
    two.install(fleet, &[labelled]).await;

    let settled = Timestamp::now();
    assert_eq!((one.resync(fleet).await, two.resync(fleet).await), (0, 0));
    assert_eq!(audit::worker_writes(&fleet.members[0], &space, settled), []);

    space.delete_and_await_repair("Service", "web").await;
    let held_by_both = |it: &Value| it["metadata"]["ownerReferences"][1].is_object();
    let shared = space.until("Service", "web", held_by_both).await;

    // As a parent deletes its sets for a new release.
    space
        .api(KIND)
        .delete(&one.name, &DeleteParams::foreground())
        .await
        .unwrap();
    space.until_gone(KIND, &one.name).await;
    let passed_on = until_controlled_by(&space, "web", &two).await;
    assert_eq!(
        (uid(&passed_on), &passed_on["metadata"]["labels"]["part"]),
        (uid(&shared), &json!("two"))
    );
    until(
        "it is silent",
        async || two.resync(fleet).await,
        |writes| *writes == 0,
    )
    .await;

    two.delete().await;
    assert_eq!(space.get("Service", "web").await, None);
}

#[tokio::test]
async fn a_new_release_takes_the_place_of_sets_that_are_still_being_deleted() {
    let (fleet, space, old) = Set::in_shared("release").await;
    let new = Set::new(&space, "next");
    let manifests = [
        service(&space, "web"),
        deployment(&space, "web"),
        job(&space, "migrate"),
    ];
    old.install(fleet, &manifests).await;
    space
        .api(KIND)
        .delete(&old.name, &DeleteParams::foreground())
        .await
        .unwrap();
    new.install(fleet, &manifests).await;
    space.until_gone(KIND, &old.name).await;
    until_controlled_by(&space, "web", &new).await;
    let is_new = |it: &Value| it["metadata"]["ownerReferences"][0]["name"] == new.name;
    space.until("Deployment", "web", is_new).await;
    new.until("Ready", "True").await;
}
