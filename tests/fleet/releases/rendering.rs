//! What a chart sees as it is rendered, and charts that do not render.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{NAME, RELEASE, Scene, apply, assert_says, password};
use crate::support::{
    Fleet, Member,
    charts::{APP, Repository},
    command,
    objects::{config_map, declared, documents, secret},
    run,
};

#[tokio::test]
async fn a_chart_sees_the_real_cluster_and_its_own_revision() {
    let scene = Scene::new("lookup").await;
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: seen }
data:
  one: {{ (lookup "v1" "ConfigMap" .Release.Namespace "given").data.a | quote }}
  many: {{ len (lookup "v1" "Secret" .Release.Namespace "").items | gt 99 | quote }}
  none: {{ len (lookup "v1" "ConfigMap" .Release.Namespace "absent") | quote }}
  removed: {{ .Capabilities.APIVersions.Has "policy/v1beta1" | quote }}
  release: "{{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Values.n }}"
"#;
    let (space, chart) = (
        &scene.space,
        scene
            .repository
            .publish("1.0.0", &[("templates/seen.yaml", template)]),
    );
    space.apply(config_map("given", &json!({ "a": "1" }))).await;
    for (values, release) in [(json!({ "n": 7 }), "1 false 7"), (json!({}), "2 true ")] {
        apply(space, &json!({ "chart": chart, "values": values }), "Ready").await;
        let expected = json!({ "one": "1", "many": "true", "none": "0", "removed": "false", "release": release });
        assert_eq!(
            space.get("ConfigMap", "seen").await.unwrap()["data"],
            expected
        );
    }
}

#[tokio::test]
async fn a_chart_that_does_not_render_fails_alone_and_what_runs_is_still_repaired() {
    let scene = Scene::new("unrendered").await;
    let Scene {
        space, repository, ..
    } = &scene;
    apply(
        space,
        &json!({ "chart": repository.publish("1.0.0", &[("templates/app.yaml", APP)]) }),
        "Ready",
    )
    .await;
    let (original, schema_file) = (password(space).await, scene.fleet.path("schema.json"));
    fs::write(&schema_file, "{}").unwrap();
    space
        .apply(secret("private", &json!({ "key": "lookup-marker" })))
        .await;
    let mut random = StdRng::seed_from_u64(1);
    let noise = STANDARD.encode((0..900_000).map(|_| random.random()).collect::<Vec<u8>>());
    let schema = |url: String| json!({ "$ref": url }).to_string();
    let cases = [
        (
            "templates/bad.yaml",
            "\n\n{{ .Values.a.b }}".into(),
            "RenderFailed",
            "app/templates/bad.yaml:3",
        ),
        (
            "templates/bad.yaml",
            r#"{{ fail ((lookup "v1" "Secret" .Release.Namespace "private").data.key | b64dec) }}"#
                .into(),
            "RenderFailed",
            "(hidden)",
        ),
        (
            "templates/bad.yaml",
            "{{ $s := \"x\" }}{{ range until 40 }}{{ $s = print $s $s }}{{ end }}".into(),
            "RenderFailed",
            "512 MiB",
        ),
        (
            "templates/bad.yaml",
            "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}".into(),
            "RenderFailed",
            "helm",
        ),
        (
            "templates/bad.yaml",
            "apiVersion: absent.test/v1\nkind: Absent\nmetadata: { name: a }".into(),
            "RenderFailed",
            "Absent",
        ),
        (
            "values.schema.json",
            schema(format!("file://{schema_file}")),
            "RenderFailed",
            "permission denied",
        ),
        (
            "values.schema.json",
            schema(repository.server.put("/schema.json", "{}")),
            "RenderFailed",
            "permission denied",
        ),
        ("files/noise", noise, "RenderFailed", "Helm's Secret holds"),
        (
            "templates/bad.yaml",
            documents(&[secret("private", &json!({}))]),
            "Conflict",
            "private",
        ),
    ];
    for (number, (path, text, reason, words)) in cases.into_iter().enumerate() {
        let chart = repository.publish(
            &format!("2.0.{number}"),
            &[("templates/app.yaml", APP), (path, &text)],
        );
        let message = apply(space, &json!({ "chart": chart }), reason).await;
        assert!(
            message.contains(words) && !message.contains("lookup-marker"),
            "{number}: {message}"
        );
        assert_eq!(
            space.delete_and_await_repair("Secret", NAME).await["data"]["password"],
            original
        );
    }
    assert!(repository.server.requests("/schema.json").is_empty());
    assert_eq!(scene.history().await, "1 deployed");
}

#[tokio::test]
async fn without_helm_a_release_and_check_say_so_and_other_drivers_work() {
    let (mut fleet, repository) = (
        Fleet::over(vec![Member::pooled("east").await]),
        Repository::start().await,
    );
    fleet.unconfine();
    fleet.env.push(("PATH", fleet.path("")));
    fleet.launch(&[], 1).await;
    let space = fleet.populate(1).await.remove(0);
    let spec = json!({ "chart": repository.publish("1.0.0", &[("templates/app.yaml", APP)]) });
    assert_says(
        &apply(&space, &spec, "HelmUnavailable").await,
        &["helm is not installed", "PATH"],
    );
    space.until_ready("app00").await;
    let mut check = command(&["check", "--kubeconfig-dir", &fleet.path("kubeconfigs")]);
    check.env("PATH", fleet.path(""));
    assert_says(
        &run(check).await.stdout,
        &["Warning", "helm is not installed"],
    );

    std::os::unix::fs::symlink(
        fleetward_sandbox::tools::helm().unwrap(),
        fleet.path("helm"),
    )
    .unwrap();
    space.until_condition(RELEASE, NAME, "Ready").await;
}

#[tokio::test]
async fn render_prints_a_charts_objects_and_hooks_without_its_secrets() {
    let (repository, dir) = (Repository::start().await, tempfile::tempdir().unwrap());
    let hook = crate::support::charts::hook("migrate", "pre-install");
    let chart = repository.publish(
        "1.0.0",
        &[("templates/app.yaml", APP), ("templates/hook.yaml", &hook)],
    );
    let release = declared(
        RELEASE,
        NAME,
        &json!({ "chart": chart, "valuesFrom": [{ "secret": "private" }] }),
    );
    let path = dir.path().join("release.yaml");
    fs::write(
        &path,
        documents(&[
            release,
            secret(
                "private",
                &json!({ "values.yaml": "args: [render-marker]" }),
            ),
        ]),
    )
    .unwrap();
    let printed = run(command(&[
        "render",
        "-f",
        path.to_str().unwrap(),
        "-o",
        "json",
    ]))
    .await
    .json();
    let kinds: Vec<_> = printed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["kind"])
        .collect();
    assert_eq!(kinds, ["Job", "Secret", "Deployment"]);
    assert_eq!(
        crate::support::container(&printed["items"][2])["args"],
        json!(["(hidden)"])
    );
}
