//! Taking a release over from Helm and from Argo CD, and handing it back.

use fleetward_model::{Object, release};
use serde_json::{Value, json};

use super::{NAME, RELEASE, Scene, apply, assert_says, delete, hooks::story, password};
use crate::support::{
    Space,
    charts::{APP, hook},
    container,
    objects::{config_map, documents},
};

const OPTIONAL: &str = "
{{- if .Values.args }}
apiVersion: v1
kind: ConfigMap
metadata: { name: optional }
{{- end }}
";

/// What a restart or a new password would change.
async fn running(space: &Space) -> (Value, Value) {
    (
        space.get("Deployment", NAME).await.unwrap()["spec"].take(),
        password(space).await,
    )
}

fn publish(scene: &Scene) -> Value {
    let hook = hook("migrate", "'pre-install,pre-upgrade'");
    scene.repository.publish(
        "1.0.0",
        &[
            ("templates/app.yaml", APP),
            ("templates/optional.yaml", OPTIONAL),
            ("templates/hook.yaml", &hook),
        ],
    )
}

#[tokio::test]
async fn helms_release_is_adopted_with_no_hook_and_no_restart_and_handed_back() {
    // The second is how Helm 3 applies.
    for flag in ["--server-side=true", "--server-side=false"] {
        let scene = Scene::new("adopted").await;
        let (space, mut spec, url) = (
            &scene.space,
            json!({ "chart": publish(&scene), "values": { "args": ["a"] } }),
            scene.repository.url("1.0.0"),
        );
        scene
            .helm(&format!("install app {url} --set args={{a}} {flag}"))
            .await;
        let before = running(space).await;
        assert_says(&apply(space, &spec, "Conflict").await, &["spec.adopt"]);
        spec["adopt"] = true.into();
        apply(space, &spec, "Ready").await;
        assert_eq!(running(space).await, before);
        assert_eq!(story(&scene.fleet.members[0], space), "+migrate +app");
        assert_eq!(
            space.delete_and_await_repair("Secret", NAME).await["data"]["password"],
            before.1
        );

        spec["values"] = json!({});
        apply(space, &spec, "Ready").await;
        space.until_gone("ConfigMap", "optional").await;
        assert_eq!(
            container(&space.get("Deployment", NAME).await.unwrap())["args"],
            Value::Null
        );

        let released = scene.cli(&["release", "--yes"]).await;
        assert!(
            released.succeeded && !released.stderr.contains("warning"),
            "{released:#?}"
        );
        delete(space).await;
        scene
            .helm(&format!("upgrade app {url} --set args={{b}}"))
            .await;
        scene.helm("rollback app 2").await;
        assert_eq!(running(space).await, before);
        scene.helm("uninstall app").await;
        space.until_gone("Deployment", NAME).await;
    }
}

#[tokio::test]
async fn adopting_with_other_values_upgrades_and_trusts_no_stored_manifest() {
    let scene = Scene::new("upgraded").await;
    let (space, chart, name) = (&scene.space, publish(&scene), release::name(NAME, 1));
    scene
        .helm(&format!(
            "install app {} --set args={{a}}",
            scene.repository.url("1.0.0")
        ))
        .await;
    space.apply(config_map("victim", &json!({}))).await;
    let mut forged =
        release::read(&Object::try_from(&space.get("Secret", &name).await.unwrap()).unwrap())
            .unwrap();
    let more = documents(&[
        config_map("victim", &json!({})),
        config_map("planted", &json!({})),
    ]);
    forged["manifest"] = format!("{}\n---\n{more}", forged["manifest"].as_str().unwrap()).into();
    space
        .edit(
            "Secret",
            &name,
            &json!({ "data": release::secret(&forged)["data"] }),
        )
        .await;

    apply(
        space,
        &json!({ "chart": chart, "adopt": true, "onDelete": "Keep" }),
        "Ready",
    )
    .await;
    space.until_gone("ConfigMap", "optional").await;
    assert!(
        space.get("ConfigMap", "victim").await.is_some()
            && space.get("ConfigMap", "planted").await.is_none()
    );
    assert_eq!(
        story(&scene.fleet.members[0], space),
        "+migrate +app -migrate +migrate"
    );
    delete(space).await;
    assert_eq!(scene.history().await, "1 superseded, 2 deployed");
    scene.helm("rollback app 2").await;
}

#[tokio::test]
async fn what_argo_cd_has_applied_is_adopted_with_its_random_values() {
    let scene = Scene::new("argo").await;
    let (space, chart) = (&scene.space, publish(&scene));
    let rendered = scene
        .helm(&format!(
            "template app {} --no-hooks",
            scene.repository.url("1.0.0")
        ))
        .await;
    for object in serde_saphyr::from_multiple::<Value>(&rendered).unwrap() {
        space.apply(object).await;
    }
    let before = running(space).await;
    apply(space, &json!({ "chart": chart }), "Conflict").await;
    apply(space, &json!({ "chart": chart, "adopt": true }), "Ready").await;
    assert_eq!(
        (running(space).await, story(&scene.fleet.members[0], space)),
        (before.clone(), "+app".into())
    );

    // As `kubectl replace` would.
    space
        .edit(
            RELEASE,
            NAME,
            &json!({ "metadata": { "annotations": null }, "spec": { "adopt": null } }),
        )
        .await;
    space
        .until(RELEASE, NAME, |it| it["status"]["revision"] == 2)
        .await;
    space.until_condition(RELEASE, NAME, "Ready").await;
    assert_eq!(
        (running(space).await, story(&scene.fleet.members[0], space)),
        (before, "+app".into())
    );
}
