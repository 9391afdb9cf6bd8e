//! A set in an imaginary cluster.

use fleetward_driver::{
    Cause, Child, Drivers, GroupKind, Health, InMemoryCluster, Reason, State, action::Action,
};
use jiff::Timestamp;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

fn set(name: &str, manifests: &[Value]) -> Value {
    json!({
        "apiVersion": "operator.tekton.dev/v1alpha1",
        "kind": "TektonInstallerSet",
        "metadata": { "name": name, "uid": name },
        "spec": { "manifests": manifests },
    })
}

fn installed(manifests: &[Value]) -> InMemoryCluster {
    let drivers = fleetward_tekton::add_to(Drivers::default());
    let mut cluster = InMemoryCluster::new(&drivers, set("main", manifests)).unwrap();
    cluster.reconcile().unwrap();
    cluster
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "namespace": "ci", "name": name } })
}

fn deployment(spec: Value) -> Value {
    let mut deployment = object("apps/v1", "Deployment", "app");
    deployment["spec"] = spec;
    deployment
}

fn variable(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": value })
}

fn condition(cluster: &InMemoryCluster, kind: &str) -> Value {
    let status = cluster.instance().status();
    let mut conditions = status["conditions"].as_array().unwrap().iter();
    conditions.find(|it| it["type"] == kind).unwrap().clone()
}

fn relist(cluster: &mut InMemoryCluster, manifests: &[Value]) -> Vec<Action> {
    cluster.set_spec(json!({ "manifests": manifests }));
    cluster.reconcile().unwrap()
}

#[test]
fn the_hash_covers_the_manifest_with_its_owner() {
    let cluster = installed(&[object("v1", "ConfigMap", "a")]);
    let metadata = &cluster.children()[0].manifest()["metadata"];
    assert_eq!(
        metadata["annotations"]["operator.tekton.dev/last-applied-hash"],
        "c0544cc89a607f1ad087a8ed2646c5e97b047166ec4ff4810250abcaa8a28ae4"
    );
}

#[test]
fn containers_keep_their_own_proxy_variables_unless_the_cluster_sets_them() {
    let listed = json!([
        variable("Z", "1"),
        variable("NO_PROXY", "own"),
        variable("HTTP_PROXY", "own"),
        variable("Z", "2")
    ]);
    let pod = json!({ "containers": [{ "env": listed }, {}], "initContainers": [{}] });
    let mut cluster = installed(&[deployment(json!({ "template": { "spec": pod } }))]);
    let expect = |cluster: &InMemoryCluster, proxy: &str, second: Value| {
        let first = [("HTTP_PROXY", proxy), ("NO_PROXY", "own"), ("Z", "2")];
        let first = first.map(|(name, value)| variable(name, value));
        assert_eq!(
            cluster.children()[0].manifest()["spec"]["template"]["spec"],
            json!({ "containers": [{ "env": first }, second], "initContainers": [{}] })
        );
    };
    expect(&cluster, "own", json!({}));

    let mut settings = object("v1", "ConfigMap", "pod-proxy");
    settings["data"] = json!({ "HTTP_PROXY": "shared", "NO_PROXY": "" });
    cluster.provide(&settings).unwrap();
    assert_eq!(cluster.reconcile().unwrap(), []);
    settings["metadata"]["namespace"] = "fleetward-system".into();
    cluster.provide(&settings).unwrap();
    cluster.reconcile().unwrap();
    let added = json!({ "env": [variable("HTTP_PROXY", "shared")] });
    expect(&cluster, "shared", added);
}

#[test]
fn variables_are_not_sorted_if_that_would_change_a_value() {
    let listed = json!([variable("Z", "1"), variable("B", "$(Z)")]);
    let pod = json!({ "containers": [{ "env": listed }] });
    let cluster = installed(&[deployment(json!({ "template": { "spec": pod } }))]);
    let manifest = cluster.children()[0].manifest();
    assert_eq!(manifest["spec"]["template"]["spec"], pod);
}

#[test]
fn state_of_a_later_release_is_left_as_it_is() {
    let mut cluster = installed(&[]);
    let record = json!({ "format": 1, "uid": "main", "state": { "format": 2, "more": 1 } });
    let annotations = json!({ "fleetward.io/record": record.to_string() });
    cluster.edit(&json!({ "metadata": { "annotations": annotations } }));
    assert_eq!(relist(&mut cluster, &[object("v1", "Secret", "a")]), []);
    assert_eq!(cluster.record().state, record["state"]);
    assert!(cluster.readiness().message.contains("upgrade Fleetward"));
}

#[test]
fn volumes_and_claims_are_never_deleted_and_have_no_owner() {
    let mut volumes = ["PersistentVolume", "PersistentVolumeClaim"].map(|it| object("v1", it, "a"));
    for volume in &mut volumes {
        volume["metadata"]["ownerReferences"] = json!([{ "uid": "parent" }]);
    }
    let mut cluster = installed(&volumes);
    for child in cluster.children() {
        assert_eq!(child.manifest()["metadata"]["ownerReferences"], Value::Null);
    }
    let actions = relist(&mut cluster, &[]);
    assert!(matches!(
        actions[..],
        [Action::Release(..), Action::Release(..)]
    ));
}

#[test]
fn replicas_are_the_autoscalers_when_it_scales_and_within_its_range_when_it_does_not() {
    for (target, listed, min, active, expected) in [
        ("other", Some(9), Some(2), Some("True"), Some(9)),
        ("other", None, Some(2), None, Some(1)),
        ("app", Some(9), Some(2), Some("True"), Some(3)),
        ("app", Some(9), Some(4), Some("Unknown"), Some(4)),
        ("app", Some(9), Some(2), Some("False"), Some(5)),
        ("app", Some(4), Some(2), None, Some(4)),
        ("app", None, Some(2), None, Some(2)),
        ("app", Some(0), Some(0), None, Some(1)),
        ("app", Some(0), None, None, Some(1)),
    ] {
        let mut autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "scaler");
        let reference = json!({ "kind": "Deployment", "name": target });
        autoscaler["spec"] =
            json!({ "scaleTargetRef": reference, "minReplicas": min, "maxReplicas": 5 });
        let conditions =
            active.map(|status| [json!({ "type": "ScalingActive", "status": status })]);
        autoscaler["status"] = json!({ "desiredReplicas": 3, "conditions": conditions });
        let mut cluster = installed(&[deployment(json!({ "replicas": listed }))]);
        cluster.provide(&autoscaler).unwrap();
        cluster.reconcile().unwrap();
        let replicas = cluster.children()[0].manifest()["spec"]["replicas"].as_i64();
        assert_eq!(replicas, expected, "{autoscaler}");
    }
}

#[test]
fn conditions_are_sorted_and_those_that_are_not_reached_keep_their_value_and_time() {
    let webhook = object("apps/v1", "Deployment", "webhook");
    let mut cluster = installed(&[webhook]);
    let before = condition(&cluster, "AllDeploymentsReady");
    let reference = GroupKind::new("apps", "Deployment").object(Some("ci"), "webhook");
    cluster.set_health(reference, Health::Waiting(String::new()));
    cluster.setup.now = Timestamp::from_second(60).unwrap();
    cluster.reconcile().unwrap();

    assert_eq!(condition(&cluster, "AllDeploymentsReady"), before);
    for kind in ["WebhooksReady", "Ready"] {
        let expected = json!({
            "type": kind, "status": "False", "reason": "Error",
            "message": "Webhook: webhook deployment not ready", "lastTransitionTime": "1970-01-01T00:01:00Z",
        });
        assert_eq!(condition(&cluster, kind), expected);
    }
    let status = cluster.instance().status();
    let conditions = status["conditions"].as_array().unwrap();
    assert!(conditions.len() == 10 && conditions.is_sorted_by_key(|it| it["type"].as_str()));
}

#[test]
fn a_failed_job_has_no_condition_and_a_finished_one_is_not_run_again() {
    let job = GroupKind::new("batch", "Job").object(Some("ci"), "migrate");
    let manifest = set("main", &[object("batch/v1", "Job", "migrate")]);
    let mut cluster =
        InMemoryCluster::new(&fleetward_tekton::add_to(Drivers::default()), manifest).unwrap();
    cluster.set_health(job.clone(), Health::Failed("it failed".into()));
    cluster.reconcile().unwrap();
    assert_eq!(cluster.readiness().state, State::Failed);
    let ready = condition(&cluster, "Ready");
    assert_eq!(
        [&ready["status"], &ready["message"]],
        ["Unknown", "Job ci/migrate: it failed"]
    );

    cluster.set_health(job.clone(), Health::Healthy);
    cluster.reconcile().unwrap();
    cluster.remove(&job);
    assert_eq!(cluster.reconcile().unwrap(), []);
    assert_eq!(condition(&cluster, "Ready")["status"], "True");
}

#[test]
fn what_another_set_lists_is_not_pruned_even_before_that_set_has_claimed_it() {
    let [moved, dropped] = ["moved", "dropped"].map(|name| object("v1", "Service", name));
    let mut cluster = installed(&[moved.clone(), dropped]);
    cluster.provide(&set("other", &[])).unwrap();
    assert_eq!(relist(&mut cluster, &[]), []);

    cluster.provide(&set("other", &[moved])).unwrap();
    cluster.setup.now = cluster.wake_at().unwrap();
    let actions = cluster.reconcile().unwrap();
    assert!(matches!(&actions[..], [Action::Delete(child, ..)] if child.name == "dropped"));
    assert_eq!(cluster.readiness().state, State::Ready);

    cluster.provide(&set("other", &[])).unwrap();
    cluster.reconcile().unwrap();
    assert_eq!(cluster.children(), []);
    assert_eq!(cluster.record().state, Value::Null);
}

#[test]
fn a_manifest_that_was_copied_from_a_cluster_or_is_listed_twice_is_applied_once() {
    let mut copied = object("v1", "ConfigMap", "a");
    copied["metadata"]["uid"] = "old".into();
    copied["data"] = json!({ "last": "wins" });
    let cluster = installed(&[
        object("v1", "ConfigMap", "a"),
        object("v1", "ConfigMap", "b"),
        copied,
    ]);
    let [a, _] = cluster.children() else {
        panic!("{:?}", cluster.children());
    };
    assert_eq!(a.manifest()["data"]["last"], "wins");
    assert_eq!(a.manifest()["metadata"]["uid"], Value::Null);
}

#[test]
fn a_set_may_have_workloads_in_more_namespaces_than_a_reconcile_has_decisions() {
    let in_own_namespace = |n| {
        let mut deployment = deployment(json!({}));
        deployment["metadata"]["namespace"] = format!("team-{n}").into();
        deployment
    };
    let manifests: Vec<Value> = (0..1100).map(in_own_namespace).collect();
    assert_eq!(installed(&manifests).children().len(), manifests.len());
}

/// Manifests of the kinds that have rules, with junk in the places that those rules read.
fn manifests() -> impl Strategy<Value = Vec<Value>> {
    let kinds = select(vec![
        ("v1", "ConfigMap"),
        ("v1", "Namespace"),
        ("v1", "PersistentVolumeClaim"),
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("batch/v1", "Job"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        (
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
        ),
    ]);
    let junk = select(vec![
        json!(null),
        json!(1),
        json!("x"),
        json!([1]),
        json!({}),
        json!([{}]),
    ]);
    let manifest = (kinds, select(vec!["a", "webhook"]), junk, 0..6).prop_map(
        |((version, kind), name, junk, place)| {
            let mut manifest = object(version, kind, name);
            match place {
                0 => manifest["spec"] = junk,
                1 => manifest["spec"]["selector"] = junk,
                2 => manifest["spec"]["template"]["spec"]["containers"] = junk,
                3 => manifest["spec"]["template"]["spec"]["containers"] = json!([{ "env": junk }]),
                4 => manifest["spec"]["replicas"] = junk,
                _ => manifest["metadata"]["annotations"] = junk,
            }
            manifest
        },
    );
    proptest::collection::vec(manifest, 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_edit_settles_at_once_and_never_deletes_what_holds_data(before in manifests(), after in manifests()) {
        let mut cluster = installed(&before);
        for action in relist(&mut cluster, &after) {
            let holds_data = ["Namespace", "PersistentVolumeClaim", "CustomResourceDefinition"].contains(&&*action.target().kind.kind);
            prop_assert!(!(holds_data && matches!(action, Action::Delete(..))), "{action:?}");
        }
        let readiness = cluster.readiness();
        prop_assert!(readiness.state == State::Ready || readiness.message.starts_with("spec.manifests["), "{readiness:?}");
        let status = cluster.instance().status();
        prop_assert_eq!(cluster.reconcile().unwrap(), []);
        prop_assert_eq!(cluster.instance().status(), status);
    }
}

#[test]
fn drift_is_repaired_and_a_refused_write_holds_back_what_comes_after_it() {
    let manifests = ["first", "second"].map(|name| object("v1", "ConfigMap", name));
    let [first, second] = manifests
        .each_ref()
        .map(|it| Child::reference_in(it).unwrap());
    let mut cluster = installed(&manifests);
    cluster.setup.drifted.insert(second.clone());
    let actions = cluster.reconcile().unwrap();
    assert!(matches!(&actions[..], [Action::Update(child, _)] if *child.reference() == second));
    assert_eq!(cluster.reconcile().unwrap(), []);

    let refusal = Cause::Forbidden("over quota".into());
    cluster.setup.refusals.insert(first, refusal);
    let labelled = manifests.map(|mut it| {
        it["metadata"]["labels"] = json!({ "release": "2" });
        it
    });
    assert_eq!(relist(&mut cluster, &labelled), []);
    assert_eq!(cluster.readiness().reason, Reason::Forbidden);
    assert!(cluster.readiness().message.starts_with("spec.manifests[0]"));
    cluster.setup.refusals.clear();
    assert_eq!(cluster.reconcile().unwrap().len(), 2);
}

#[test]
fn a_set_whose_leftover_cannot_go_says_so_in_its_own_status() {
    let manifests = ["kept", "dropped"].map(|name| object("v1", "ConfigMap", name));
    let mut cluster = installed(&manifests);
    let dropped = Child::reference_in(&manifests[1]).unwrap();
    let refusal = Cause::Forbidden("a policy protects it".into());
    cluster.setup.refusals.insert(dropped, refusal);
    assert_eq!(relist(&mut cluster, &manifests[..1]), []);
    assert_eq!(cluster.readiness().state, State::Failed);
    let status = cluster.instance().status();
    let ready = fleetward_driver::conditions::find(&status, "Ready");
    assert!(
        ready["message"]
            .to_string()
            .contains("a policy protects it"),
        "{ready}"
    );
}
