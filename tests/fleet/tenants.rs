//! The tenants file, and each tenant's share of the fleet.

use std::collections::BTreeMap;

use fleetward_api::v1::{self, State};
use jiff::Timestamp;
use serde_json::json;

use crate::support::{Fleet, Member, audit, until};

async fn tenants_error(fleet: &Fleet) -> String {
    let status = fleet
        .client()
        .await
        .get_status(v1::GetStatusRequest::default())
        .await;
    status.unwrap().into_inner().tenants_error
}

#[tokio::test]
async fn an_edit_takes_effect_and_a_bad_one_leaves_the_last_good_file_in_force() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let file = fleet.write_tenants("tenants: []");
    fleet.launch(&["--tenants", &file], 1).await;
    let space = fleet.members[0].namespace("shop").await;
    space.jaeger("traces", &json!({})).await;
    let is_ready_in =
        |tenant| move |it: &v1::Instance| it.tenant == tenant && it.state() == State::Ready;
    fleet
        .until_instance(&space, "traces", is_ready_in("default"))
        .await;

    let good = "tenants:\n- name: retail\n  namespaces: [shop*]\n";
    fleet.write_tenants(good);
    fleet
        .until_instance(&space, "traces", is_ready_in("retail"))
        .await;

    fleet.write_tenants("tenants:\n- name: other\n  namespace: [shop*]\n");
    let error = until(
        "the edit is refused",
        async || tenants_error(&fleet).await,
        |it| !it.is_empty(),
    )
    .await;
    assert!(
        error.contains("tenants.yaml: line 3: unknown field `namespace`"),
        "{error}"
    );
    assert!(fleet.cli(&["status"]).await.stdout.contains(&error));
    assert_eq!(fleet.instances().await[0].tenant, "retail");

    fleet.write_tenants(good);
    until(
        "the warning goes",
        async || tenants_error(&fleet).await,
        String::is_empty,
    )
    .await;
}

/// Waits until, of the names in order, the first `served` are ready and the rest are refused.
async fn until_served(fleet: &Fleet, names: &[&str], served: usize) {
    let expected = |(place, name): (usize, &&str)| {
        let (state, reason) = if place < served {
            (State::Ready, "Ready")
        } else {
            (State::Pending, "TooManyInstances")
        };
        (name.to_string(), (state, reason.to_owned()))
    };
    let expected: BTreeMap<_, _> = names.iter().enumerate().map(expected).collect();
    let actual = async || -> BTreeMap<_, _> {
        let instances = fleet.instances().await.into_iter();
        instances
            .map(|it| (it.name.clone(), (it.state(), it.reason)))
            .collect()
    };
    until("the oldest are served", actual, |it| *it == expected).await;
}

#[tokio::test]
async fn a_limit_holds_across_clusters_and_lowering_it_deletes_nothing() {
    let limit =
        |n| format!("tenants: [{{ name: retail, namespaces: [shop*], maxInstances: {n} }}]");
    let mut fleet = Fleet::over(vec![
        Member::pooled("east").await,
        Member::pooled("west").await,
    ]);
    let file = fleet.write_tenants(&limit(3));
    fleet.launch(&["--tenants", &file], 2).await;
    let east = fleet.members[0].namespace("shop").await;
    let west = fleet.members[1].namespace("shop").await;
    // The names run against the ages. The last four come in a burst.
    let names = ["z", "y", "x", "w", "v", "u"];
    for (space, name) in [(&east, "z"), (&west, "y")] {
        let jaeger = space.jaeger(name, &json!({})).await;
        let created: Timestamp =
            serde_json::from_value(jaeger["metadata"]["creationTimestamp"].clone()).unwrap();
        let is_later = |now: &Timestamp| now.as_second() > created.as_second();
        until(
            "a later one would be younger",
            async || Timestamp::now(),
            is_later,
        )
        .await;
    }
    for name in &names[2..] {
        west.jaeger(name, &json!({})).await;
    }
    until_served(&fleet, &names, 3).await;
    let why = west.until_reason("w", "TooManyInstances").await;
    assert!(why.contains("tenant retail may have 3 instances"), "{why}");
    assert_eq!(west.list("Deployment").await.len(), 2);

    // A new hub comes to the same answer, and writes nothing.
    let restarted = Timestamp::now();
    fleet.stop("hub").await;
    fleet.start_hub(&["--tenants", &file]);
    until_served(&fleet, &names, 3).await;
    assert_eq!(fleet.resync(&west).await, 0);
    assert!(audit::worker_writes(&fleet.members[1], &west, restarted).is_empty());

    fleet.write_tenants(&limit(1));
    until_served(&fleet, &names, 1).await;
    assert_eq!(west.list("Deployment").await.len(), 2);

    east.delete("Jaeger", "z").await;
    until_served(&fleet, &names[1..], 1).await;
    fleet.write_tenants("tenants: [{ name: retail, namespaces: [shop*] }]");
    until_served(&fleet, &names[1..], 5).await;
}
