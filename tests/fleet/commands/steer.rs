//! `pause`, `diff`, `resume` and `resync`.

use serde_json::json;

use super::{assert_line, at_a_terminal, cli, fleetward, into_a_closed_pipe, succeeds};
use crate::support::{Fleet, has_arg, log_level, shared};

const GREEN: &str = "\x1b[32m+";

#[tokio::test]
async fn an_edit_to_a_paused_instance_shows_in_diff_until_it_is_resumed() {
    let fleet = shared().await;
    let space = fleet.members[0].namespace("steer").await;
    space.jaeger("app", &log_level("info")).await;
    succeeds(fleet, &space, "wait jaeger/app").await;
    assert_eq!(succeeds(fleet, &space, "diff").await, "");
    assert_eq!(cli(fleet, &space, "diff jaeger/typo").await.code, Some(2));
    assert_eq!(fleet.cli(&["diff"]).await.code, Some(2));
    fleet.cli(&["pause"]).await.assert_fails_with(&["--all"]);

    assert_line(
        &succeeds(fleet, &space, "pause --dry-run").await,
        &["app", "Planned"],
    );
    let pause = "pause jaeger app --reason storage";
    assert_line(&succeeds(fleet, &space, pause).await, &["app", "Done"]);
    assert_line(&succeeds(fleet, &space, pause).await, &["paused already"]);
    let listed = succeeds(fleet, &space, "get instances --not-ready").await;
    assert_line(&listed, &["app", "Paused", "storage"]);

    space.jaeger("app", &log_level("debug")).await;
    let diff = cli(fleet, &space, "diff").await;
    assert_eq!(diff.code, Some(1), "{diff:#?}");
    assert_line(&diff.stdout, &["+++ shared/", "/Deployment/app"]);
    assert_line(&diff.stdout, &["+ ", "log-level=debug"]);
    assert!(!diff.stdout.contains('\x1b'));
    let mut command = fleetward(fleet.hub_address(), &space, "diff");
    assert!(at_a_terminal(&command).await.stdout.contains(GREEN));
    let plain = at_a_terminal(command.env("NO_COLOR", "1")).await.stdout;
    assert!(
        plain.contains("log-level=debug") && !plain.contains('\x1b'),
        "{plain}"
    );

    let planned = cli(fleet, &space, "resume --dry-run -o json").await.json();
    assert_eq!(planned["results"][0]["outcome"], "CHANGE_OUTCOME_PLANNED");
    let deployment = async || space.get("Deployment", "app").await.unwrap();
    assert!(has_arg(&deployment().await, "--log-level=info"));
    assert_line(
        &succeeds(fleet, &space, "resume").await,
        &["Done", "storage"],
    );
    succeeds(fleet, &space, "wait").await;
    assert!(has_arg(&deployment().await, "--log-level=debug"));
    assert_eq!(succeeds(fleet, &space, "diff").await, "");

    // A user's own annotation pauses too, and its text cannot steer the terminal.
    let note = json!({ "fleetward.io/paused": "v1:\u{1b}[2J\u{9b}2Jhidden" });
    (space.edit(
        "Jaeger",
        "app",
        &json!({ "metadata": { "annotations": note } }),
    ))
    .await;
    for words in [
        "wait --for paused",
        "get instances",
        "describe",
        "describe -o json",
    ] {
        let text = succeeds(fleet, &space, words).await;
        assert!(
            text.contains("hidden") && !text.contains(['\x1b', '\u{9b}']),
            "{text:?}"
        );
    }
    space.delete("Service", "app-query").await;
    let piped = fleetward(fleet.hub_address(), &space, "diff");
    assert_eq!(into_a_closed_pipe(piped).await, Some(1));
}

#[tokio::test]
async fn a_whole_cluster_is_paused_with_the_instances_that_come_later() {
    let fleet = Fleet::start(&["east"], 1).await;
    let paused = fleet.cli(&["pause", "--cluster", "east"]).await;
    assert_line(&paused.stdout, &["east", "Jaeger", "*", "Done"]);
    let space = fleet.populate(1).await.remove(0);
    succeeds(&fleet, &space, "wait jaeger/app00 --for paused").await;
    let alone = cli(&fleet, &space, "resume jaeger/app00").await;
    assert_line(&alone.stderr, &["warning:", "whole cluster"]);
    assert!(fleet.cli(&["resume", "--cluster", "east"]).await.succeeded);
    succeeds(&fleet, &space, "wait").await;
}

#[tokio::test]
async fn resync_shows_a_bar_at_a_terminal_and_none_to_a_script() {
    let fleet = shared().await;
    let space = fleet.populate(2).await.remove(0);
    space
        .jaeger("bad", &json!({ "storage": { "type": "floppy" } }))
        .await;
    for words in ["jaeger/app00", "jaeger/app01", "jaeger/bad --for failed"] {
        succeeds(fleet, &space, &format!("wait {words}")).await;
    }
    let output = at_a_terminal(&fleetward(fleet.hub_address(), &space, "resync --wait")).await;
    let text = &output.stdout;
    assert_eq!(output.code, Some(1), "{text}");
    assert!(
        text.contains("/3 ") && text.contains("failed: Jaeger"),
        "{text}"
    );
    let table = &text[text.find("CLUSTER").unwrap()..];
    let rows: Vec<_> = table.lines().collect();
    assert_line(rows[1], &["app00", "Completed", "Ready"]);
    assert_line(rows[2], &["app01", "Completed", "Ready"]);
    assert_line(rows[3], &["bad", "Failed", "floppy"]);
    assert_line(rows[4], &["1 of 3 resyncs failed"]);
    let scripted = cli(fleet, &space, "resync jaeger/app00 --wait -o json").await;
    assert_eq!(
        scripted.json()["results"][0]["outcome"],
        "RESYNC_OUTCOME_COMPLETED"
    );
    assert_eq!(scripted.stderr, "");
}
