//! etcd goes back to a backup under a running worker.

use fleetward_api::v1::{self, State};
use fleetward_sandbox::proxy::Request;
use jiff::Timestamp;
use serde_json::json;

use super::is_from;
use crate::{
    kudo::{self, shorthand},
    support::{Fleet, Member, audit, until},
};

fn lists_jaegers(request: &Request) -> bool {
    is_from("", request) && request.path().ends_with("/v1/jaegers")
}

async fn until_only_kept_is_ready(fleet: &Fleet) {
    let is_so = |all: &Vec<v1::Instance>| {
        let mut jaegers = all.iter().filter(|it| it.kind == "Jaeger");
        jaegers.clone().count() == 1
            && jaegers.all(|it| it.name == "kept" && it.state() == State::Ready)
    };
    until(
        "one Jaeger is left",
        async || fleet.instances().await,
        is_so,
    )
    .await;
}

#[tokio::test]
async fn a_worker_lists_again_before_it_writes_to_a_restored_cluster() {
    let (fleet, proxy) = Fleet::through_proxy_to(Member::dedicated("east").await, 1).await;
    let member = &fleet.members[0];
    let space = member.namespace("restored").await;
    space.jaeger("kept", &json!({})).await;
    space.until_ready("kept").await;
    member.sandbox().back_up().await.unwrap();
    space.jaeger("lost", &json!({})).await;
    space.until_ready("lost").await;

    // The list of children comes back first, and shows that those of `lost` are missing.
    member.stop().await;
    let since = Timestamp::now();
    let late = proxy.answer(lists_jaegers, 503);
    member.sandbox().restore().await.unwrap();
    member.start().await.unwrap();
    assert_eq!(space.get("Jaeger", "lost").await, None);

    // Another kind of instance shows that the worker is at work, and has listed Deployments.
    let package = shorthand::application("app-1", "{ deploy: [config, server] }");
    kudo::install(&space, package, &json!({})).await;
    kudo::until_ready(&space, "app").await;
    drop(late);
    until_only_kept_is_ready(&fleet).await;
    let mut writes = audit::worker_writes(member, &space, since);
    writes.retain(|write| write.name.starts_with("lost"));
    assert_eq!(writes, []);

    // This time no watch is seen to end, as behind a proxy that keeps its connections.
    space.jaeger("lost", &json!({})).await;
    space.until_ready("lost").await;
    let _silent = proxy.withhold(|request| is_from("", request));
    member.stop().await;
    (fleet.until_instance(&space, "kept", |it| it.state() == State::Unknown)).await;
    member.sandbox().restore().await.unwrap();
    member.start().await.unwrap();
    until_only_kept_is_ready(&fleet).await;
}
