//! Hooks and tests.

use fleetward_sandbox::AuditEntry;
use serde_json::json;

use super::{NAME, RELEASE, Scene, apply, assert_says, delete, password, retry};
use crate::support::{
    Member, Space,
    charts::{APP, hook},
    container,
    objects::{config_map, declared},
};

/// The Jobs and Deployments that have been made or deleted in `space`, in order, such as `+migrate`.
pub fn story(member: &Member, space: &Space) -> String {
    let is_told = |it: &AuditEntry| {
        it.namespace == space.namespace
            && ["jobs", "deployments"].contains(&&*it.resource)
            && !it.is_dry_run()
    };
    let sign = |it: &AuditEntry| match (&*it.verb, it.code) {
        (_, 201) => Some("+"),
        ("delete", 200) => Some("-"),
        _ => None,
    };
    let steps = member
        .writes()
        .into_iter()
        .filter(is_told)
        .filter_map(|it| Some(format!("{}{}", sign(&it)?, it.name)));
    steps.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn hooks_keep_helms_order_weights_and_delete_policies() {
    let scene = Scene::new("hooks").await;
    let hooks = [
        hook(
            "a-late",
            "'pre-install,pre-upgrade', helm.sh/hook-weight: '5'",
        ),
        hook(
            "z-early",
            "pre-install, helm.sh/hook-weight: '-5', helm.sh/hook-delete-policy: hook-succeeded",
        ),
        hook("after", "post-install"),
        hook("back", "pre-rollback"),
        hook("check", "test"),
        hook(
            "farewell",
            "pre-delete, helm.sh/hook-delete-policy: hook-succeeded",
        ),
        hook(
            "sweep",
            "post-delete, helm.sh/hook-delete-policy: hook-succeeded",
        ),
    ];
    let chart = scene.repository.publish(
        "1.0.0",
        &[
            ("templates/app.yaml", APP),
            ("templates/hooks.yaml", &hooks.concat()),
        ],
    );
    let (space, story) = (&scene.space, || {
        story(&scene.fleet.members[0], &scene.space)
    });
    apply(space, &json!({ "chart": chart }), "Ready").await;
    let mut expected = "+z-early +a-late -z-early +app +after".to_owned();
    assert_eq!(story(), expected);
    assert_eq!(
        space.get("Job", "after").await.unwrap()["spec"]["ttlSecondsAfterFinished"],
        3600
    );

    assert!(scene.cli(&["pause"]).await.succeeded);
    space
        .edit(
            RELEASE,
            NAME,
            &json!({ "spec": { "values": { "args": ["1"] } } }),
        )
        .await;
    assert_says(
        &scene.cli(&["diff"]).await.stdout,
        &["would update Deployment/app"],
    );
    space
        .edit(RELEASE, NAME, &json!({ "spec": { "values": null } }))
        .await;
    assert!(scene.cli(&["resume"]).await.succeeded);

    for (spec, steps) in [
        (
            json!({ "chart": chart, "values": { "args": ["2"] }, "test": true }),
            " -a-late +a-late +check",
        ),
        (json!({ "chart": chart }), " +back"),
    ] {
        apply(space, &spec, "Ready").await;
        expected.push_str(steps);
        assert_eq!(story(), expected);
    }
    delete(space).await;
    assert!(
        story().starts_with(&format!(
            "{expected} +farewell -farewell -app +sweep -sweep"
        )),
        "{}",
        story()
    );
    assert!(space.list("Job").await.is_empty());
}

#[tokio::test]
async fn a_failed_hook_keeps_the_last_revision_repaired_until_a_retry_that_makes_no_revision() {
    let scene = Scene::new("failing").await;
    let hooks = [hook("migrate", "pre-upgrade"), hook("check", "test")].concat();
    let chart = scene.repository.publish(
        "1.0.0",
        &[
            ("templates/app.yaml", APP),
            ("templates/hooks.yaml", &hooks),
        ],
    );
    let (space, node) = (&scene.space, scene.fleet.members[0].node());
    apply(
        space,
        &json!({ "chart": chart, "values": { "args": ["1"] } }),
        "Ready",
    )
    .await;
    node.fail(&space.namespace, "migrate");
    node.fail(&space.namespace, "check");
    let message = apply(
        space,
        &json!({ "chart": chart, "values": { "args": ["2"] }, "test": true }),
        "HookFailed",
    )
    .await;
    assert_says(&message, &["pre-upgrade hook", "migrate"]);
    assert_eq!(
        container(&space.delete_and_await_repair("Deployment", NAME).await)["args"],
        json!(["1"])
    );
    assert_eq!(scene.history().await, "1 deployed, 2 failed");

    node.release(&space.namespace, "migrate");
    retry(space, "1").await;
    scene
        .fleet
        .until_instance(space, NAME, |it| {
            it.reason == "HookFailed" && it.message.contains("test hook")
        })
        .await;
    node.release(&space.namespace, "check");
    retry(space, "2").await;
    space.until_condition(RELEASE, NAME, "Ready").await;
    assert_eq!(scene.history().await, "1 superseded, 2 deployed");
    assert_eq!(
        story(&scene.fleet.members[0], space)
            .matches("+migrate")
            .count(),
        2
    );
}

#[tokio::test]
async fn a_hook_deletes_nothing_of_a_strangers() {
    let scene = Scene::new("stranger").await;
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: theirs, annotations: { helm.sh/hook: pre-install } }";
    let theirs = scene
        .space
        .apply(config_map("theirs", &json!({ "a": "1" })))
        .await;
    let spec =
        json!({ "chart": scene.repository.publish("1.0.0", &[("templates/hook.yaml", template)]) });
    assert_says(&apply(&scene.space, &spec, "Conflict").await, &["theirs"]);
    delete(&scene.space).await;
    assert_eq!(scene.space.get("ConfigMap", "theirs").await, Some(theirs));
}

#[tokio::test]
async fn an_install_that_goes_on_repeats_no_hook_and_a_lost_record_changes_no_password() {
    let scene = Scene::new("resumed").await;
    let hooks = [
        hook("before", "pre-install"),
        hook("after", "post-install"),
        hook("farewell", "pre-delete"),
    ]
    .concat();
    let chart = scene.repository.publish(
        "1.0.0",
        &[
            ("templates/app.yaml", APP),
            ("templates/hooks.yaml", &hooks),
        ],
    );
    let (space, member) = (&scene.space, &scene.fleet.members[0]);
    let until_awaited = async |revision: u32| {
        let mark = format!("/{revision}/post-install/");
        space
            .until("Job", "after", |it| {
                it["metadata"]["annotations"]["fleetward.io/hook"]
                    .as_str()
                    .unwrap()
                    .contains(&mark)
            })
            .await;
    };
    member.node().hold(&space.namespace, "after");
    for revision in [1, 2] {
        space
            .apply(declared(
                RELEASE,
                NAME,
                &json!({ "chart": chart, "values": { "args": [revision.to_string()] } }),
            ))
            .await;
        until_awaited(revision).await;
    }
    let original = password(space).await;
    // As `kubectl replace` would.
    space
        .edit(
            RELEASE,
            NAME,
            &json!({ "metadata": { "annotations": null } }),
        )
        .await;
    until_awaited(3).await;
    assert_eq!(password(space).await, original);
    delete(space).await;
    let story = story(member, space);
    assert_eq!(
        ["+before", "+farewell"].map(|it| story.matches(it).count()),
        [1, 1],
        "{story}"
    );
}

#[tokio::test]
async fn namesakes_run_in_turn_and_a_hook_that_is_also_a_template_settles() {
    let scene = Scene::new("namesakes").await;
    let both = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: both }\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: both, annotations: { helm.sh/hook: post-install } }";
    let template = [
        hook("twice", "pre-install"),
        hook("twice", "pre-install, helm.sh/hook-weight: '1'"),
        both.into(),
    ]
    .concat();
    let chart = scene
        .repository
        .publish("1.0.0", &[("templates/all.yaml", &template)]);
    apply(&scene.space, &json!({ "chart": chart }), "Ready").await;
    assert_eq!(
        story(&scene.fleet.members[0], &scene.space),
        "+twice -twice +twice"
    );
}

#[tokio::test]
async fn a_render_that_was_never_applied_is_not_used_again() {
    let scene = Scene::new("stale").await;
    let template = r#"
{{- if .Values.database }}
apiVersion: v1
kind: Secret
metadata: { name: app }
data: { password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) (lookup "v1" "Secret" .Release.Namespace "app") }} }
{{- end }}"#;
    let chart = scene.repository.publish(
        "1.0.0",
        &[
            ("templates/secret.yaml", template),
            ("templates/hook.yaml", &hook("migrate", "pre-upgrade")),
        ],
    );
    let (space, node) = (&scene.space, scene.fleet.members[0].node());
    let spec = |database: u32| json!({ "chart": chart, "values": { "database": database } });
    apply(space, &spec(0), "Ready").await;
    node.fail(&space.namespace, "migrate");
    apply(space, &spec(1), "HookFailed").await;
    node.release(&space.namespace, "migrate");
    apply(space, &spec(2), "Ready").await;
    let original = password(space).await;
    apply(space, &spec(1), "Ready").await;
    assert_eq!(password(space).await, original);
}

#[tokio::test]
async fn after_helm_uninstall_a_retry_installs_and_a_release_made_by_hand_stays() {
    let scene = Scene::new("uninstalled").await;
    let files = [
        ("templates/app.yaml", APP),
        ("templates/hook.yaml", &*hook("first", "pre-install")),
    ];
    let (space, spec) = (
        &scene.space,
        json!({ "chart": scene.repository.publish("1.0.0", &files) }),
    );
    apply(space, &spec, "Ready").await;
    scene.helm("uninstall app").await;
    space.until_gone("Deployment", NAME).await;
    space.until_condition(RELEASE, NAME, "ReleaseLost").await;
    retry(space, "1").await;
    space.until_condition(RELEASE, NAME, "Ready").await;
    assert_says(
        &story(&scene.fleet.members[0], space),
        &["-first +first +app"],
    );

    scene.helm("uninstall app").await;
    scene
        .helm(&format!(
            "install app {} --no-hooks",
            scene.repository.url("1.0.0")
        ))
        .await;
    space.until_condition(RELEASE, NAME, "ChangedByHand").await;
    delete(space).await;
    assert_eq!(scene.history().await, "1 deployed");
}
