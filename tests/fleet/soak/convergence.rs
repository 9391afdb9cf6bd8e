//! What must hold once the faults and the edits have stopped.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleetward_api::v1::State;
use fleetward_driver::{Drivers, InMemoryCluster};
use fleetward_jaeger::Jaeger;
use fleetward_model::{Account, NAMESPACE};
use futures::future::join_all;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{WORKERS, edits::Editor};
use crate::support::{Fleet, Member, Space, eventually, jaeger, within};

/// Jaegers and every kind of their children, in the versions that the driver writes.
const KINDS: [(&str, &str); 10] = [
    ("jaegertracing.io/v1", "Jaeger"),
    ("v1", "ConfigMap"),
    ("v1", "Service"),
    ("v1", "ServiceAccount"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("networking.k8s.io/v1", "Ingress"),
];

/// Everything can look right while a last status is on its way, so it must also stay as it is for
/// this long. That is also how long the hub takes to start moving slots after the last edit.
const STILLNESS: Duration = Duration::from_millis(1500);

/// A restored instance waits two minutes for a child that its backup lacks.
const LONGEST_WAIT: Duration = Duration::from_mins(4);

/// Objects by `Kind/name`.
type Objects = BTreeMap<String, Value>;

/// Waits until every cluster is as its editor expects, and checks that a resync then does nothing.
pub async fn check(fleet: &Fleet, editors: &[Editor]) {
    let instances = editors.iter().map(|editor| editor.specs.len()).sum();
    let have_ended = async || {
        let mut waiting = fleet.instances().await;
        waiting.retain(|it| it.state() != State::Ready);
        none_of(waiting.iter().map(|it| format!("{it:?}")).collect())
    };
    within(LONGEST_WAIT, "every instance is ready", have_ended).await;
    let check_one = async |editor: &Editor| {
        let mut members = fleet.members.iter();
        let member = members.find(|it| it.name == editor.space.cluster).unwrap();
        // The resync comes last, as it would repair what the fleet has missed by itself.
        let settled = eventually("the cluster is right, and at rest", async || {
            fleet.until_ready_on(instances, &WORKERS).await;
            let before = survey(member, editor).await?;
            sleep(STILLNESS).await;
            let after = survey(member, editor).await?;
            none_of(changes(&before, &after)).map(|()| after.0)
        })
        .await;
        assert_eq!(fleet.resync(&editor.space).await, 0, "a resync wrote");
        let resynced = list(&editor.space).await.unwrap();
        assert_eq!(differing(&settled, &resynced), [""; 0], "a resync wrote");
    };
    join_all(editors.iter().map(check_one)).await;
}

/// The editor's objects and the ledger's revision, or all that is wrong with the cluster.
async fn survey(member: &Member, editor: &Editor) -> Result<(Objects, u64), Vec<String>> {
    let live = list(&editor.space).await.unwrap();
    none_of(flaws(&expected(editor, &live), &live))?;
    Ok((live, ledger_revision(member).await?))
}

fn changes(before: &(Objects, u64), after: &(Objects, u64)) -> Vec<String> {
    let ledger = (before.1 != after.1).then_some("the ledger");
    let changed = differing(&before.0, &after.0).into_iter().chain(ledger);
    changed.map(|what| format!("{what} changed")).collect()
}

fn differing<'a>(before: &'a Objects, after: &'a Objects) -> Vec<&'a str> {
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let keys = keys.into_iter().map(String::as_str);
    keys.filter(|&key| before.get(key) != after.get(key))
        .collect()
}

fn none_of(problems: Vec<String>) -> Result<(), Vec<String>> {
    if problems.is_empty() {
        Ok(())
    } else {
        Err(problems)
    }
}

pub async fn list(space: &Space) -> kube::Result<Objects> {
    let mut objects = Objects::new();
    for (version, kind) in KINDS {
        let api = space.api_for(&json!({ "apiVersion": version, "kind": kind }));
        for object in api.list(&ListParams::default()).await? {
            let key = format!("{kind}/{}", object.name_any());
            // Only some kinds' lists repeat these on each item.
            let mut object = json!(object);
            (object["apiVersion"], object["kind"]) = (json!(version), json!(kind));
            objects.insert(key, object);
        }
    }
    // Kubernetes puts this into every namespace.
    objects.remove("ServiceAccount/default");
    // The copy of a record is no orphan while its instance lives.
    let uids: Vec<Value> = objects
        .values()
        .map(|it| it["metadata"]["uid"].clone())
        .collect();
    objects.retain(|key, it| {
        let owner = &it["metadata"]["ownerReferences"][0]["uid"];
        !(key.starts_with("ConfigMap/fleetward-record-") && uids.contains(owner))
    });
    Ok(objects)
}

/// The editor's instances, ready, and the children that each would get in an empty cluster.
fn expected(editor: &Editor, live: &Objects) -> Objects {
    let drivers = Drivers::default().with(Jaeger::default());
    let mut objects = Objects::new();
    for (name, spec) in &editor.specs {
        let key = format!("Jaeger/{name}");
        let stored = &live.get(&key).unwrap_or(&Value::Null)["metadata"];
        let mut instance = jaeger(name, spec);
        instance["metadata"]["namespace"] = json!(editor.space.namespace);

        let mut cluster = InMemoryCluster::new(&drivers, instance.clone()).unwrap();
        cluster.reconcile().unwrap();
        for child in cluster.children() {
            let (reference, mut manifest) = (child.reference(), child.manifest().clone());
            manifest["metadata"]["ownerReferences"] = json!([{ "uid": stored["uid"] }]);
            objects.insert(
                format!("{}/{}", reference.kind.kind, reference.name),
                manifest,
            );
        }
        instance["status"] = json!({
            "observedGeneration": stored["generation"],
            "conditions": [{ "type": "Ready", "status": "True" }],
        });
        objects.insert(key, instance);
    }
    objects
}

fn flaws(expected: &Objects, live: &Objects) -> Vec<String> {
    let wrong = expected.iter().filter_map(|(key, wanted)| {
        let Some(found) = live.get(key) else {
            return Some(format!("{key} is lost"));
        };
        mismatch(wanted, found).map(|field| format!("{key}: {field}"))
    });
    let orphans = live.keys().filter(|key| !expected.contains_key(*key));
    wrong
        .chain(orphans.map(|key| format!("{key} is an orphan")))
        .collect()
}

/// The first field of `wanted` that `found` does not have. The server may add fields, but no items.
fn mismatch(wanted: &Value, found: &Value) -> Option<String> {
    match (wanted, found) {
        (Value::Object(fields), _) => fields
            .iter()
            .find_map(|(name, field)| Some(format!(".{name}{}", mismatch(field, &found[name])?))),
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => (0..wanted
            .len())
            .find_map(|n| Some(format!("[{n}]{}", mismatch(&wanted[n], &found[n])?))),
        _ => (wanted != found).then(|| format!(" is {found}, not {wanted}")),
    }
}

/// Fails unless every slot has its owner, and the ledger's members are the only accounts left.
async fn ledger_revision(member: &Member) -> Result<u64, Vec<String>> {
    let (ledger, system) = (Fleet::ledger(member).await, member.space(NAMESPACE));
    let mut accounts = system.list("ServiceAccount").await;
    accounts.retain(|account| account["metadata"]["name"] != "default");
    let mut bindings = system.list("ClusterRoleBinding").await;
    bindings.retain(|binding| binding["roleRef"]["name"] == "fleetward-worker");

    let members: BTreeSet<&str> = ledger.members.keys().map(Account::as_str).collect();
    let mut problems = Vec::new();
    for (what, objects) in [("accounts", accounts), ("bindings", bindings)] {
        let names = objects.iter().map(|it| it["metadata"]["name"].as_str());
        let names: BTreeSet<&str> = names.flatten().collect();
        if names != members {
            problems.push(format!("the {what} are {names:?}, not {members:?}"));
        }
    }
    let mut lines = ledger.slots.values();
    if !ledger.fencing.is_empty() || lines.any(|line| line.owner.is_none() || line.releasing) {
        problems.push(format!("slots are on the move: {}", ledger.encode()));
    }
    none_of(problems).map(|()| ledger.revision)
}

#[test]
fn a_child_that_is_lost_orphaned_or_wrong_is_a_flaw_and_a_default_is_not() {
    let objects = |objects| serde_json::from_value::<Objects>(objects).unwrap();
    let wanted = json!({ "ports": [{ "port": 80 }] });
    let expected = json!({ "defaulted": wanted, "edited": wanted, "grown": wanted, "lost": {} });
    let live = json!({
        "defaulted": { "ports": [{ "port": 80, "protocol": "TCP" }] },
        "edited": { "ports": [{ "port": 81 }] },
        "grown": { "ports": [{ "port": 80 }, {}] },
        "stray": {},
    });
    assert_eq!(
        flaws(&objects(expected), &objects(live)),
        [
            "edited: .ports[0].port is 81, not 80",
            r#"grown: .ports is [{"port":80},{}], not [{"port":80}]"#,
            "lost is lost",
            "stray is an orphan",
        ]
    );
}
