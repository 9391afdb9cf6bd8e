//! The Secrets, ConfigMaps and artifacts that are part of a revision.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_api::v1::RolloutPhase::{AwaitingApproval, Complete, Halted};
use serde_json::{Value, json};

use super::rig::{ACCOUNT, ROLLOUT, SET, shared};
use crate::support::{
    Member,
    file_server::FileServer,
    objects::{config_map, documents, secret},
    until,
};

#[tokio::test]
async fn only_a_labelled_secret_is_distributed_and_each_content_is_a_revision() {
    let rig = shared().await;
    let mut login = secret("pull-login", &json!({ "password": "first-secret-marker" }));
    rig.home().apply(login.clone()).await;
    rig.declare("logins", &json!({ "clusters": "*", "secrets": ["pull-login"], "resources": [config_map("logins", &json!({}))] })).await;
    let message = rig
        .home()
        .until_condition(ROLLOUT, "logins", "AwaitingSource")
        .await;
    assert!(
        message.contains("spec.secrets[0]") && message.contains("fleetward.io/distribute=true"),
        "{message}"
    );
    assert_eq!(rig.system("prod-a").get(SET, "logins").await, None);

    login["metadata"]["labels"] = json!({ "fleetward.io/distribute": "true" });
    for (revision, password) in [(1, "first-secret-marker"), (2, "second-secret-marker")] {
        login["stringData"]["password"] = password.into();
        let original = rig.home().apply(login.clone()).await;
        rig.until_phase("logins", revision, Complete).await;
        let (system, encoded) = (rig.system("prod-eu"), STANDARD.encode(password));
        assert_eq!(
            system.get("Secret", "pull-login").await.unwrap()["data"]["password"],
            encoded
        );
        assert_eq!(
            rig.home().get("Secret", "pull-login").await.unwrap(),
            original
        );
        let plan = rig.steer("plan logins -o json").await;
        let shown = format!(
            "{}{plan}{}",
            system.get(SET, "logins").await.unwrap(),
            rig.logs()
        );
        assert!(!shown.contains(password) && !shown.contains(&encoded));
    }
    let system = rig.system("prod-eu");
    let is_copy = |it: &Value| {
        it["metadata"]["ownerReferences"][0]["name"] == "logins"
            && it["type"] == "fleetward.io/copy"
    };
    let copies = async || {
        system
            .list("Secret")
            .await
            .into_iter()
            .filter(is_copy)
            .collect::<Vec<_>>()
    };
    let copy = until("one copy is left", copies, |it| it.len() == 1)
        .await
        .remove(0);
    assert_eq!(copy["immutable"], true);
    system
        .delete_and_await_repair("Secret", copy["metadata"]["name"].as_str().unwrap())
        .await;
    let writes = rig.members[0].writes();
    assert!(
        writes
            .iter()
            .all(|it| it.name != "pull-login" || !it.user.starts_with("system:serviceaccount:"))
    );
    assert!(
        rig.members
            .iter()
            .flat_map(Member::writes)
            .all(|it| it.code != 403 || !it.user.ends_with(ACCOUNT))
    );
}

#[tokio::test]
async fn every_wave_gets_the_content_that_the_hub_has_resolved() {
    let (rig, server) = (shared().await, FileServer::start(None).await);
    let file = |name, version| documents(&[config_map(name, &json!({ "version": version }))]);
    rig.home()
        .apply(config_map(
            "pinned-extras",
            &json!({ "extra.yaml": file("pinned-extra", "${values.x}") }),
        ))
        .await;
    let mut spec = json!({
        "clusters": "env=prod",
        "sources": [{ "url": server.url("/latest.yaml") }, { "configMap": "pinned-extras" }],
        "waves": [{ "name": "first", "limit": 1 }, { "name": "rest", "approval": true }],
    });
    rig.declare("pinned", &spec).await;
    let failed = rig.until_phase("pinned", 0, Halted).await;
    assert!(
        failed.message.contains("spec.sources[0]") && failed.message.contains("404"),
        "{failed:#?}"
    );

    server.put("/latest.yaml", file("pinned", "1"));
    rig.until_phase("pinned", 1, AwaitingApproval).await;
    server.put("/latest.yaml", file("pinned", "2"));
    spec["timeout"] = "1h".into();
    rig.declare("pinned", &spec).await;
    rig.until_phase("pinned", 1, AwaitingApproval).await;
    server.put("/latest.yaml", file("pinned", "1"));
    rig.steer("approve pinned --wave rest").await;
    rig.until_phase("pinned", 1, Complete).await;
    let system = rig.system("prod-eu");
    assert_eq!(
        system.get("ConfigMap", "pinned-extra").await.unwrap()["data"]["version"],
        "${values.x}"
    );
    let set = system.get(SET, "pinned").await.unwrap();
    assert_eq!(
        set["spec"]["sources"][0]["sha256"],
        json!(fleetward_model::artifact::Sha256::of(
            file("pinned", "1").as_bytes()
        ))
    );
}
