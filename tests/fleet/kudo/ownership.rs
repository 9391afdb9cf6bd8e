//! Plans across workers.

use std::collections::BTreeSet;

use fleetward_api::v1::State;
use jiff::Timestamp;
use serde_json::json;

use super::{
    install, plan,
    shorthand::{application, instance, parent_of, resource},
    until_events, until_ready, until_saying,
};
use crate::support::{
    Fleet, Member, audit,
    collector::{Collector, attribute},
    shared,
};

#[tokio::test]
async fn a_plan_goes_on_when_its_worker_is_killed_and_each_job_runs_once() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.launch(&[], 2).await;
    let (member, space) = (
        &fleet.members[0],
        fleet.members[0].namespace("killed").await,
    );
    member.node().hold(&space.namespace, "app-second");
    let plans = "{ deploy: [config, job, second, third] }";
    install(&space, application("app-1", plans), &json!({})).await;
    let before = until_saying(&space, "app", "app-second: it has not completed").await;
    let owner = fleet
        .until_instance(&space, "app", |it| it.state() == State::Progressing)
        .await
        .worker;
    // As its time to live would. Only the plan's progress now says that it has run.
    space.delete("Job", "app-job").await;

    fleet.kill(&owner).await;
    fleet
        .until_instance(&space, "app", |it| {
            it.worker != owner && it.state() == State::Progressing
        })
        .await;
    assert!(space.get("Job", "app-third").await.is_none());
    member.node().release(&space.namespace, "app-second");
    let after = until_ready(&space, "app").await;
    assert_eq!(
        plan(&after, "deploy")["uid"],
        plan(&before, "deploy")["uid"]
    );

    let mut jobs = audit::worker_writes(member, &space, Timestamp::UNIX_EPOCH);
    jobs.retain(|write| write.resource == "jobs");
    let names: Vec<&str> = jobs.iter().map(|write| &*write.name).collect();
    assert_eq!(names, ["app-job", "app-second", "app-third"]);
    assert_ne!(jobs[1].user, jobs[2].user);
    assert_eq!(until_events(&space, "PlanStarted").await.len(), 1);
    space.delete_and_await_repair("ConfigMap", "app").await;
}

#[tokio::test]
async fn a_parent_awaits_its_child_instance_on_another_worker() {
    let fleet = shared().await;
    let (member, space) = (
        &fleet.members[0],
        fleet.members[0].namespace("family").await,
    );
    space.apply(resource("Operator", "db", &json!({}))).await;
    space
        .apply(application("db-1", "{ deploy: [config, server] }"))
        .await;
    space.apply(parent_of("shop-1", "db")).await;
    // Slots follow names, so about every other pair is split.
    for n in 0.. {
        assert!(n < 40, "no pair was split between the workers");
        let (parent, child) = (&format!("shop{n}"), &format!("shop{n}-db"));
        member.node().hold(&space.namespace, child);
        space.apply(instance(parent, "shop-1", &json!({}))).await;
        until_saying(&space, child, "replicas are ready").await;
        until_saying(&space, parent, "its plan deploy is running").await;
        let worker = async |name| {
            fleet
                .until_instance(&space, name, |it| !it.worker.is_empty())
                .await
                .worker
        };
        let is_split = worker(parent).await != worker(child).await;
        member.node().release(&space.namespace, child);
        until_ready(&space, parent).await;
        if !is_split {
            continue;
        }

        let change = json!({ "spec": { "parameters": { "replicas": "5" } } });
        space.edit("Instance", parent, &change).await;
        until_ready(&space, parent).await;
        let server = space.get("Deployment", child).await.unwrap();
        assert_eq!(server["status"]["readyReplicas"], 5);
        let made = until_ready(&space, child).await;
        let owner = &made["metadata"]["ownerReferences"][0];
        assert!(
            owner["name"] == **parent && owner["controller"].is_null(),
            "{owner}"
        );
        assert_eq!(fleet.resync(&space).await, 0);
        space.delete("Instance", parent).await;
        space.until_gone("Deployment", child).await;
        break;
    }
}

#[tokio::test]
async fn an_operator_version_wakes_only_the_instances_that_refer_to_it() {
    let collector = Collector::start().await;
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.env = collector.env();
    fleet.unconfine();
    fleet.launch(&[], 1).await;
    let (near, far) = (
        fleet.members[0].namespace("near").await,
        fleet.members[0].namespace("far").await,
    );
    for (space, name) in [(&near, "a-1"), (&near, "b-1"), (&far, "a-1")] {
        space.apply(application(name, "{ deploy: [done] }")).await;
    }
    for (space, name, version, home) in [
        (&near, "user", "a-1", &near),
        (&far, "distant-user", "a-1", &near),
        (&near, "neighbour", "b-1", &near),
        (&far, "namesake", "a-1", &far),
    ] {
        let mut instance = instance(name, version, &json!({ "greeting": "span-marker" }));
        instance["spec"]["operatorVersion"]["namespace"] = home.namespace.as_str().into();
        space.apply(instance).await;
        until_ready(space, name).await;
    }
    // These queue behind whatever reconcile is still to come.
    assert_eq!(fleet.resync(&near).await + fleet.resync(&far).await, 0);

    let edited = Timestamp::now().as_nanosecond();
    near.apply(application("a-1", "{ deploy: [done], backup: [done] }"))
        .await;
    for (space, name) in [(&near, "user"), (&far, "distant-user")] {
        space
            .until("Instance", name, |it| {
                plan(it, "backup")["status"] == "NEVER_RUN"
            })
            .await;
    }
    fleet.stop("w1").await;
    let spans = collector.spans();
    let woken: BTreeSet<&str> = spans
        .iter()
        .filter(|span| span.name == "reconcile" && i128::from(span.start_time_unix_nano) > edited)
        .map(|span| attribute(span, "fleetward.instance"))
        .collect();
    assert_eq!(woken, ["distant-user", "user"].into());
    assert!(!format!("{spans:?}").contains("span-marker"));
}
