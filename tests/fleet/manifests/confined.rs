//! What a confined tenant's set may list and fetch.

use serde_json::json;

use super::{apply, assert_says};
use crate::support::{
    Fleet, Member,
    file_server::FileServer,
    jaeger,
    objects::{config_map, declared, documents, namespace},
};

#[tokio::test]
async fn a_confined_set_stays_in_its_namespace_and_among_its_tenants_sources() {
    let (mut fleet, server) = (
        Fleet::over(vec![Member::pooled("east").await]),
        FileServer::start(None).await,
    );
    let tenants = fleet.write_tenants(&format!(
        "tenants: [{{ name: red, namespaces: [red-*], sources: ['{}'] }}]",
        server.url("/red/")
    ));
    fleet.launch(&["--tenants", &tenants], 1).await;
    let (red, other) = (
        fleet.members[0].namespace("red").await,
        fleet.members[0].namespace("other").await,
    );

    apply(
        &red,
        "instances",
        &json!({ "resources": [jaeger("traces", &json!({}))] }),
        "Ready",
    )
    .await;
    let mut foreign = config_map("foreign", &json!({}));
    foreign["metadata"]["namespace"] = other.namespace.clone().into();
    for (name, object) in [("foreign", foreign), ("wide", namespace("made"))] {
        apply(
            &red,
            name,
            &json!({ "resources": [config_map(name, &json!({})), object] }),
            "Confined",
        )
        .await;
        assert_eq!(red.get("ConfigMap", name).await, None);
    }
    assert_eq!(other.get("ConfigMap", "foreign").await, None);
    red.apply(fleetward_rollout::crd()).await;
    let rollout = declared(
        "FleetRollout",
        "r",
        &json!({ "clusters": "*", "resources": [config_map("c", &json!({}))] }),
    );
    assert_says(
        &apply(
            &red,
            "rollout",
            &json!({ "resources": [rollout] }),
            "InvalidSpec",
        )
        .await,
        &["FleetRollout"],
    );

    let file = documents(&[config_map("fetched", &json!({}))]);
    let (allowed, private) = (
        server.put("/red/app.yaml", file.clone()),
        server.put("/private/app.yaml", file),
    );
    for (url, reason) in [
        (private.clone(), "Confined"),
        (server.redirect("/red/moved.yaml", &private), "SourceFailed"),
        (server.url("/red/../private/app.yaml"), "Confined"),
    ] {
        assert_says(
            &apply(
                &red,
                "fetching",
                &json!({ "sources": [{ "url": url }] }),
                reason,
            )
            .await,
            &["tenant's", "sources"],
        );
    }
    assert!(server.requests("/private/app.yaml").is_empty());
    apply(
        &red,
        "fetching",
        &json!({ "sources": [{ "url": allowed }] }),
        "Ready",
    )
    .await;
    // The worker has it in its cache by now.
    let digest = red.get(super::SET, "fetching").await.unwrap()["status"]["digests"][0].take();
    apply(
        &other,
        "fetching",
        &json!({ "sources": [{ "url": allowed, "sha256": digest }] }),
        "Confined",
    )
    .await;
}
