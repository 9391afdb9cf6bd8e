//! Sets as a parent such as `TektonPipeline` makes them: it is the controller of the set, and it
//! names itself as controller in every manifest.

use tokio::sync::OnceCell;

use super::*;
use crate::support::{Member, backup};

const WEBHOOKS: &str = "ValidatingWebhookConfiguration";

/// A fleet without garbage collection, since the parent does not exist.
async fn set_in(prefix: &str) -> (&'static Fleet, Space, Set) {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    let fleet = FLEET.get_or_init(async || {
        let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
        fleet.launch(&[], 1).await;
        fleet
    });
    let fleet = fleet.await;
    let space = fleet.members[0].namespace(prefix).await;
    let set = Set::new(&space, "set");
    (fleet, space, set)
}

fn controlled_by_parent(mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "operator.tekton.dev/v1alpha1", "kind": "TektonPipeline", "name": "pipeline",
        "uid": "parent", "controller": true, "blockOwnerDeletion": true,
    }]);
    object
}

async fn install(fleet: &Fleet, set: &Set, manifests: &[Value]) -> Value {
    let manifests: Vec<Value> = manifests
        .iter()
        .cloned()
        .map(controlled_by_parent)
        .collect();
    let applied = set
        .space
        .apply(controlled_by_parent(set.manifest(&manifests)));
    let generation = applied.await["metadata"]["generation"].take();
    let is_done =
        |it: &v1::Instance| it.state() == v1::State::Ready && it.observed_generation == generation;
    set.until_listed(fleet, is_done).await;
    set.until("Ready", "True").await
}

#[tokio::test]
async fn a_webhook_configuration_that_names_the_parent_is_the_sets_whoever_made_it() {
    let (fleet, space, set) = set_in("parent").await;
    let names = ["new", "old"].map(|it| format!("{}-{it}", space.namespace));
    let manifests = names.each_ref().map(|it| webhook_configuration(&space, it));
    let by_operator = controlled_by_parent(manifests[1].clone());
    backup::restore(&space, &by_operator).await.unwrap();

    let mut paused = controlled_by_parent(set.manifest(&[by_operator]));
    paused["metadata"]["annotations"] = json!({ "fleetward.io/paused": "true" });
    space.apply(paused).await;
    set.until_listed(fleet, |it| it.state() == v1::State::Paused)
        .await;
    let args = ["diff", "--kind", KIND, "--name", &set.name, "-o", "json"];
    let preview = fleet.cli(&args).await;
    assert!(preview.stdout.contains("STATE_READY"), "{preview:#?}");

    install(fleet, &set, &manifests).await;
    assert_eq!(set.resync(fleet).await, 0);

    set.delete().await;
    for name in &names {
        assert_eq!(space.get(WEBHOOKS, name).await, None);
    }
}

#[tokio::test]
async fn a_webhook_that_makes_its_namespace_the_owner_of_its_configuration_causes_no_write() {
    let (fleet, space, set) = set_in("owners").await;
    // The second is the one to which the set itself gives a reference to that Namespace.
    let names = [&*space.namespace, "namespace.operator.tekton.dev"];
    let mut targeted = set.manifest(&[]);
    targeted["metadata"]["annotations"] =
        json!({ "operator.tekton.dev/target-namespace": space.namespace });
    backup::restore(&space, &targeted).await.unwrap();
    install(
        fleet,
        &set,
        &names.map(|it| webhook_configuration(&space, it)),
    )
    .await;

    let namespace = space.get("Namespace", &space.namespace).await.unwrap();
    let owners = json!([{
        "apiVersion": "v1", "kind": "Namespace", "name": space.namespace, "uid": uid(&namespace),
        "controller": true, "blockOwnerDeletion": true,
    }]);
    for name in names {
        let edit = json!({ "metadata": { "ownerReferences": owners } });
        let edited = space.edit(WEBHOOKS, name, &edit).await;
        assert_eq!(set.resync(fleet).await, 0);
        assert_eq!(space.get(WEBHOOKS, name).await, Some(edited));
    }
}

#[tokio::test]
async fn a_rotated_secret_and_a_filled_in_key_stay_and_the_first_is_noted() {
    let (fleet, space, set) = set_in("rotated").await;
    let data = json!({ "stringData": { "key": "first" }, "data": { "salt": "YQ==" } });
    let mut settings = config_map(&space, "app");
    settings["data"]["address"] = "".into();
    let mut manifests = [object(&space, "v1", "Secret", "app", data), settings];
    install(fleet, &set, &manifests).await;

    let rotation = json!({ "data": { "key": "Yg==", "salt": "Yw==" } });
    space.edit("Secret", "app", &rotation).await;
    let filling = json!({ "data": { "address": "here", "level": "debug" } });
    space.edit("ConfigMap", "app", &filling).await;
    for manifest in &mut manifests {
        manifest["metadata"]["labels"] = json!({ "release": "2" });
    }
    let ready = install(fleet, &set, &manifests).await;
    assert!(message(&ready, "Ready").contains("Secret"), "{ready}");
    assert!(!message(&ready, "Ready").contains("ConfigMap"), "{ready}");
    let data = async |kind| space.get(kind, "app").await.unwrap()["data"].take();
    assert_eq!(data("Secret").await, rotation["data"]);
    assert_eq!(
        data("ConfigMap").await,
        json!({ "address": "here", "level": "info" })
    );
    assert_eq!(set.resync(fleet).await, 0);
}
