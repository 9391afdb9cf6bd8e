//! A worker that is killed at every write of an install and of an upgrade.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use fleetward_sandbox::ApiProxy;
use serde_json::{Value, json};

use super::{NAME, RELEASE, hooks::story};
use crate::support::{
    Fleet, Member, Space,
    charts::{APP, Helm, Repository, hook},
    objects::declared,
};

/// Returns every password that the Secret has had meanwhile.
async fn kill_until_ready(
    fleet: &mut Fleet,
    proxy: &ApiProxy,
    space: &Space,
    spec: &Value,
    workers: &mut usize,
) -> BTreeSet<String> {
    let (mut passwords, mut spared) = (BTreeSet::new(), 0);
    loop {
        let (place, seen) = (
            format!("/namespaces/{}/", space.namespace),
            AtomicUsize::new(0),
        );
        let held = proxy.hold(move |it| {
            it.is_write()
                && it.path().contains(&place)
                && !it.path().ends_with("/events")
                && seen.fetch_add(1, Ordering::SeqCst) == spared
        });
        space.apply(declared(RELEASE, NAME, spec)).await;
        let request = tokio::select! {
            request = held.arrived() => request,
            _ = space.until_condition(RELEASE, NAME, "Ready") => return passwords,
        };
        fleet.kill(&format!("w{workers}")).await;
        held.release().await;
        // A new worker may repeat a write to the instance, so it is let get further each time.
        spared = if request.path().contains("/chartreleases/") {
            spared + 1
        } else {
            0
        };
        let secrets = space.list("Secret").await;
        assert!(secrets.iter().all(|it| {
            !it["metadata"]["labels"]["status"]
                .to_string()
                .contains("pending")
        }));
        passwords.extend(
            secrets
                .iter()
                .filter_map(|it| it["data"]["password"].as_str())
                .map(String::from),
        );
        *workers += 1;
        fleet.start_worker(&format!("w{workers}"));
    }
}

#[tokio::test]
async fn no_death_changes_a_password_runs_a_hook_twice_or_leaves_a_release_pending() {
    let (mut fleet, repository) = (
        Fleet::over(vec![Member::pooled("east").await]),
        Repository::start().await,
    );
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    fleet.route(0, proxy.address());
    fleet.unconfine();
    fleet.launch(&[], 1).await;
    let (space, mut workers) = (fleet.members[0].namespace("killed").await, 1);
    let hooks = [
        hook(
            "before",
            "'pre-install,pre-upgrade', helm.sh/hook-delete-policy: hook-succeeded",
        ),
        hook("after", "post-upgrade"),
    ];
    let chart = repository.publish(
        "1.0.0",
        &[
            ("templates/app.yaml", APP),
            ("templates/hooks.yaml", &hooks.concat()),
        ],
    );

    let first = kill_until_ready(
        &mut fleet,
        &proxy,
        &space,
        &json!({ "chart": chart }),
        &mut workers,
    )
    .await;
    let second = kill_until_ready(
        &mut fleet,
        &proxy,
        &space,
        &json!({ "chart": chart, "values": { "args": ["2"] } }),
        &mut workers,
    )
    .await;
    assert!(workers > 20, "only {workers} workers have run");
    assert_eq!((first.len(), second.difference(&first).count()), (1, 1));
    assert_eq!(
        story(&fleet.members[0], &space),
        "+before -before +app +before -before +after"
    );
    let history = Helm::new(&fleet.members[0])
        .history(&space.namespace, NAME)
        .await;
    assert_eq!(history, [(1, "superseded".into()), (2, "deployed".into())]);
}
