//! Children that another writer wants otherwise.

use kube::api::{Patch, PatchParams};

use super::*;
use crate::support::{container, until};

async fn until_warned(fleet: &Fleet, set: &Set, text: &str) {
    let events = fleet.members[0].space("default");
    let tells = |event: &Value| {
        (event["involvedObject"]["name"] == set.name && event["type"] == "Warning")
            && event["message"].as_str().unwrap().contains(text)
    };
    let is_warned = async || events.list("Event").await.iter().any(tells);
    until(&format!("an Event says {text}"), is_warned, |it| *it).await;
}

#[tokio::test]
async fn a_set_is_not_ready_while_another_writes_its_child_with_other_content() {
    let (fleet, space, one) = Set::in_shared("differ").await;
    let two = Set::new(&space, "other");
    let mut settings = config_map(&space, "app");
    one.install(fleet, &[settings.clone()]).await;
    settings["data"]["level"] = "debug".into();
    two.list(&[settings.clone()]).await;
    let failed = two.until_message(&one.name).await;
    assert_eq!(condition(&failed, "Ready")["status"], "False");
    until_warned(fleet, &two, &one.name).await;
    assert_eq!((one.resync(fleet).await, two.resync(fleet).await), (0, 0));

    one.install(fleet, &[settings]).await;
    two.until("Ready", "True").await;
}

#[tokio::test]
async fn a_set_is_not_ready_while_a_tool_keeps_forcing_another_image() {
    let (fleet, space, set) = Set::in_shared("forced").await;
    set.install(fleet, &[deployment(&space, "app")]).await;
    let containers = json!([{ "name": "main", "image": "app.test/app:forced" }]);
    let force = json!({ "spec": { "template": { "spec": { "containers": containers } } } });
    let params = PatchParams {
        field_manager: Some("image-updater".into()),
        ..PatchParams::default()
    };
    let round = async || {
        let (api, force) = (space.api("Deployment"), Patch::Strategic(&force));
        api.patch("app", &params, &force).await.unwrap();
        let is_repaired = |it: &Value| container(it)["image"] == "app.test/app:1";
        space.until("Deployment", "app", is_repaired).await;
        space.get(KIND, &set.name).await.unwrap()
    };
    let names_it = |it: &Value| message(it, "Ready").contains("image-updater");
    let failed = until("the set names the other writer", round, names_it).await;
    assert_eq!(condition(&failed, "Ready")["status"], "False");
    until_warned(fleet, &set, "image-updater").await;
    set.until("Ready", "True").await;
}
