//! A release from its install to its deletion, as Helm sees it too.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_model::{Object, release};
use serde_json::{Value, json};

use super::{NAME, RELEASE, Scene, apply, assert_says, delete, password, retry};
use crate::support::{
    charts::APP,
    container, crd,
    objects::{config_map, documents, secret},
};

const EXTRAS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: { name: dropped }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: kept, annotations: { helm.sh/resource-policy: keep } }
";

#[tokio::test]
async fn a_release_is_rendered_once_for_each_change_and_going_back_reuses_the_render() {
    let scene = Scene::new("release").await;
    let Scene {
        space, repository, ..
    } = &scene;
    let first = json!({ "chart": repository.publish("1.0.0", &[("templates/app.yaml", APP), ("templates/extras.yaml", EXTRAS)]) });
    apply(space, &first, "Ready").await;
    let original = password(space).await;
    assert_says(&scene.helm("list").await, &["app-1.0.0", "deployed"]);
    assert_eq!(
        space.delete_and_await_repair("Secret", NAME).await["data"]["password"],
        original
    );
    space.until_condition(RELEASE, NAME, "Ready").await;
    scene.fleet.resync(space).await;
    assert_eq!(scene.fleet.resync(space).await, 0);

    let mut patched = first.clone();
    let pod = json!({ "containers": [{ "name": "main", "args": ["--patched"] }] });
    patched["patches"] =
        json!([{ "kind": "Deployment", "merge": { "spec": { "template": { "spec": pod } } } }]);
    apply(space, &patched, "Ready").await;
    assert_eq!(
        container(&space.get("Deployment", NAME).await.unwrap())["args"],
        json!(["--patched"])
    );
    assert_eq!(
        (password(space).await, scene.history().await),
        (original.clone(), "1 deployed".into())
    );

    apply(
        space,
        &json!({ "chart": repository.publish("2.0.0", &[("templates/app.yaml", APP)]) }),
        "Ready",
    )
    .await;
    space.until_gone("ConfigMap", "dropped").await;
    assert!(password(space).await != original && space.get("ConfigMap", "kept").await.is_some());
    scene
        .fleet
        .until_instance(space, NAME, |it| it.version == "2.0.0")
        .await;

    let requests = repository.server.requests("/charts/index.yaml").len();
    apply(space, &first, "Ready").await;
    assert_eq!(
        (
            password(space).await,
            repository.server.requests("/charts/index.yaml").len()
        ),
        (original, requests)
    );
    assert_eq!(
        scene.history().await,
        "1 superseded, 2 superseded, 3 deployed"
    );
    assert_says(
        &scene.cli(&["describe"]).await.stdout,
        &["revision 3", "Rollback", "app 1.0.0"],
    );

    delete(space).await;
    assert_eq!(
        (space.list("Secret").await, space.list("Deployment").await),
        (vec![], vec![])
    );
    assert!(space.get("ConfigMap", "kept").await.is_some());
    apply(space, &first, "Ready").await;
}

#[tokio::test]
async fn values_are_followed_history_is_bounded_and_no_secret_is_shown() {
    let scene = Scene::new("values").await;
    let (space, settings) = (
        &scene.space,
        "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: settings }\ndata: { all: {{ toJson .Values | quote }} }",
    );
    let files = [
        ("templates/settings.yaml", settings),
        ("values.yaml", "unset: default"),
        ("templates/NOTES.txt", "Log in with {{ .Values.db.key }}."),
    ];
    let spec = json!({
        "chart": scene.repository.publish("1.0.0", &files),
        "valuesFrom": [{ "configMap": "base" }, { "secret": "private", "key": "key", "pointer": "/db/key" }],
        "values": { "db": { "port": 2 } },
    });
    assert_says(
        &apply(space, &spec, "AwaitingSource").await,
        &["spec.valuesFrom[0]", "base"],
    );
    space
        .apply(config_map(
            "base",
            &json!({ "values.yaml": "\u{feff}db: {port: 1, host: h}\r\nunset: null\r\n" }),
        ))
        .await;
    scene
        .fleet
        .until_instance(space, NAME, |it| it.message.contains("/private"))
        .await;
    for number in 1..=12 {
        let key = format!("values-marker-{number:02}");
        space.apply(secret("private", &json!({ "key": key }))).await;
        let expected = json!({ "db": { "host": "h", "key": key, "port": 2 } }).to_string();
        space
            .until("ConfigMap", "settings", |it| it["data"]["all"] == expected)
            .await;
    }
    space.until_gone("Secret", &release::name(NAME, 2)).await;
    space.until_condition(RELEASE, NAME, "Ready").await;
    assert_eq!(scene.helm.history(&space.namespace, NAME).await.len(), 10);

    assert!(scene.cli(&["pause"]).await.succeeded);
    space
        .apply(secret("private", &json!({ "key": "values-marker-next" })))
        .await;
    space
        .edit(
            RELEASE,
            NAME,
            &json!({ "spec": { "values": { "db": { "port": 3 } } } }),
        )
        .await;
    let (diff, description) = (
        scene.cli(&["diff"]).await.stdout,
        scene.cli(&["describe"]).await.stdout,
    );
    assert_says(&diff, &["ConfigMap/settings", "(hidden)"]);
    assert_says(&description, &["Log in with (hidden)."]);
    let shown = format!(
        "{diff}{description}{}{}",
        space.get(RELEASE, NAME).await.unwrap(),
        scene.fleet.logs()
    );
    assert!(!shown.contains("values-marker"), "{shown}");
}

#[tokio::test]
async fn the_crds_of_enabled_subcharts_come_first_are_upgraded_and_stay() {
    let scene = Scene::new("crds").await;
    let (space, target) = (&scene.space, format!("{}-made", scene.space.namespace));
    let publish = |version: &str| {
        let mut definition = crd("Flange", "Namespaced");
        definition["metadata"]["labels"] = json!({ "version": version });
        let dependencies = ["on", "off"].map(
            |it| json!({ "name": it, "version": "1.0.0", "condition": format!("{it}.enabled") }),
        );
        let chart = json!({ "apiVersion": "v2", "name": "app", "version": version, "dependencies": dependencies });
        let template = r#"{{ if .Capabilities.APIVersions.Has "example.test/v1/Flange" }}{ apiVersion: example.test/v1, kind: Flange, metadata: { name: one } }{{ end }}"#;
        scene.repository.publish(
            version,
            &[
                ("Chart.yaml", &chart.to_string()),
                (
                    "values.yaml",
                    r#"{ "on": { enabled: true }, "off": { enabled: false } }"#,
                ),
                (
                    "templates/flange.yaml",
                    &format!("# A comment, so that it is not read as JSON.\n{template}"),
                ),
                (
                    "charts/on/Chart.yaml",
                    "{ apiVersion: v2, name: 'on', version: 1.0.0 }",
                ),
                ("charts/on/crds/flange.yaml", &documents(&[definition])),
                (
                    "charts/off/Chart.yaml",
                    "{ apiVersion: v2, name: 'off', version: 1.0.0 }",
                ),
                (
                    "charts/off/crds/grommet.yaml",
                    &documents(&[crd("Grommet", "Namespaced")]),
                ),
            ],
        )
    };
    let definition = async |plural: &str| {
        space
            .get(
                "CustomResourceDefinition",
                &format!("{plural}.example.test"),
            )
            .await
    };
    for version in ["1.0.0", "1.1.0"] {
        apply(
            space,
            &json!({ "chart": publish(version), "targetNamespace": target }),
            "Ready",
        )
        .await;
        assert_eq!(
            definition("flanges").await.unwrap()["metadata"]["labels"]["version"],
            version
        );
    }
    let made = scene.fleet.members[0].space(&target);
    assert!(made.get("Flange", "one").await.is_some() && definition("grommets").await.is_none());
    delete(space).await;
    assert!(made.get("Flange", "one").await.is_none() && definition("flanges").await.is_some());
    assert_eq!(
        space.get("Namespace", &target).await.unwrap()["status"]["phase"],
        "Active"
    );
}

#[tokio::test]
async fn a_forged_revision_is_never_applied_and_one_made_by_hand_is_not_fought() {
    let scene = Scene::new("forged").await;
    let (space, name) = (&scene.space, release::name(NAME, 1));
    apply(
        space,
        &json!({ "chart": scene.repository.publish("1.0.0", &[("templates/app.yaml", APP)]) }),
        "Ready",
    )
    .await;
    let (stored, original) = (
        space.get("Secret", &name).await.unwrap(),
        password(space).await,
    );
    let mut forged = release::read(&Object::try_from(&stored).unwrap()).unwrap();
    forged["manifest"] = documents(&[config_map("forged", &json!({}))]).into();
    for data in [
        release::secret(&forged)["data"].take(),
        json!({ "release": STANDARD.encode("damaged") }),
    ] {
        space.edit("Secret", &name, &json!({ "data": data })).await;
        assert_says(
            &space.until_condition(RELEASE, NAME, "ReleaseLost").await,
            &[&name, "not what was stored"],
        );
        assert_eq!(
            (
                space.get("ConfigMap", "forged").await,
                password(space).await
            ),
            (None, original.clone())
        );
        space
            .edit("Secret", &name, &json!({ "data": stored["data"] }))
            .await;
        space.until_condition(RELEASE, NAME, "Ready").await;
    }

    let args = async || container(&space.get("Deployment", NAME).await.unwrap())["args"].clone();
    scene
        .helm(&format!(
            "upgrade app {} --force-conflicts --set args={{by-hand}}",
            scene.repository.url("1.0.0")
        ))
        .await;
    assert_says(
        &space.until_condition(RELEASE, NAME, "ChangedByHand").await,
        &["revision 2"],
    );
    scene.fleet.resync(space).await;
    assert_eq!(args().await, json!(["by-hand"]));
    retry(space, "1").await;
    space.until_condition(RELEASE, NAME, "Ready").await;
    assert_eq!(
        (args().await, password(space).await),
        (Value::Null, original)
    );
    assert_eq!(
        scene.history().await,
        "1 superseded, 2 superseded, 3 deployed"
    );
}

#[tokio::test]
async fn an_install_that_was_rejected_can_be_deleted() {
    let scene = Scene::new("rejected").await;
    let target = format!("{}-made", scene.space.namespace);
    let chart = scene
        .repository
        .publish("1.0.0", &[("templates/app.yaml", APP)]);
    let patch = json!({ "kind": "Deployment", "merge": { "spec": { "replicas": -1 } } });
    apply(
        &scene.space,
        &json!({ "chart": chart, "targetNamespace": target, "patches": [patch] }),
        "Rejected",
    )
    .await;
    delete(&scene.space).await;
    assert_eq!(scene.helm.run(&target, "list --short").await.stdout, "");
}
