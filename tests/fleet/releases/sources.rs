//! Where charts come from.

use std::fs;

use serde_json::{Value, json};

use super::{NAME, RELEASE, Scene, apply, assert_says};
use crate::{
    access::pki::{Authority, subject},
    support::{
        Space,
        charts::{APP, package},
        objects::secret,
        registry::{PASSWORD, Registry, USER},
    },
};

const FILES: &[(&str, &str)] = &[("templates/app.yaml", APP)];

async fn version(space: &Space) -> Value {
    space.get(RELEASE, NAME).await.unwrap()["status"]["chart"]["version"].take()
}

#[tokio::test]
async fn a_range_is_resolved_once_for_each_generation() {
    let scene = Scene::new("range").await;
    let Scene {
        space, repository, ..
    } = &scene;
    let mut spec = json!({ "chart": repository.publish("1.0.0", FILES), "valuesFrom": [{ "secret": "values" }] });
    repository.publish("2.0.0", FILES);
    spec["chart"]["version"] = "3.x".into();
    space
        .apply(secret("values", &json!({ "values.yaml": "" })))
        .await;
    assert_says(
        &apply(space, &spec, "SourceFailed").await,
        &["spec.chart", "no version 3.x of app"],
    );
    spec["chart"]["version"] = ">=1 <2".into();
    apply(space, &spec, "Ready").await;

    repository.publish("1.1.0", FILES);
    space
        .apply(secret("values", &json!({ "values.yaml": "args: [new]" })))
        .await;
    space
        .until(RELEASE, NAME, |it| it["status"]["revision"] == 2)
        .await;
    assert_eq!(version(space).await, "1.0.0");
    spec["test"] = true.into();
    apply(space, &spec, "Ready").await;
    assert_eq!(version(space).await, "1.1.0");

    let by_url = json!({ "chart": { "url": repository.url("2.0.0") } });
    apply(space, &by_url, "Ready").await;
    assert_eq!(version(space).await, "2.0.0");
    let no_chart = json!({ "chart": { "url": repository.server.url("/charts/index.yaml") } });
    assert_says(
        &apply(space, &no_chart, "InvalidSpec").await,
        &["spec.chart", "Chart.yaml"],
    );
}

#[tokio::test]
async fn a_chart_comes_from_a_registry_with_a_login_and_a_private_authority() {
    let scene = Scene::new("registry").await;
    let (space, authority) = (
        &scene.space,
        Authority::new(scene.fleet, &scene.space.namespace),
    );
    let key_pair = authority.issue(
        scene.fleet,
        &format!("{}.pem", space.namespace),
        &subject("server", "servers"),
    );
    let certificate = fs::read_to_string(&authority.file).unwrap();
    let registry = Registry::start(&key_pair, &certificate).await;
    for version in ["1.0.0", "1.2.0+build", "2.0.0"] {
        registry
            .push(
                "charts/app",
                &version.replace('+', "_"),
                package("app", version, FILES),
            )
            .await;
    }
    space
        .apply(secret(
            "login",
            &json!({ "username": USER, "password": PASSWORD, "ca.crt": certificate }),
        ))
        .await;
    for (range, expected) in [("1.0.0", "1.0.0"), ("1.x", "1.2.0+build")] {
        let chart = json!({ "repository": format!("oci://{}/charts", registry.host()), "name": "app", "version": range, "secretRef": { "name": "login" } });
        // A label cannot have a plus.
        let patch = json!({ "kind": "Deployment", "operations": [{ "op": "remove", "path": "/metadata/labels/helm.sh~1chart" }] });
        apply(
            space,
            &json!({ "chart": chart, "patches": [patch] }),
            "Ready",
        )
        .await;
        assert_eq!(version(space).await, expected);
    }
}
