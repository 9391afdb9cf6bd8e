//! A tenant's instance stays inside its tenant, and keeps its secrets to itself.

mod accounts;
mod defaults;
mod jaeger;
mod kudo;
mod limits;
mod secrets;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    jaeger::OPERATORS,
    support::{Fleet, Member, Space, audit},
};

const RECORD: &str = "fleetward.io/record";

/// Only one test uses `lab`, and narrows it.
const TENANTS: &str = "
tenants:
  - { name: shop, namespaces: [shop-*] }
  - { name: vault, namespaces: [vault-*] }
  - { name: wide, namespaces: [wide-*], clusterScoped: true }
  - { name: bank, namespaces: [bank-*], serviceAccount: deployer }
  - { clusterScoped: true, name: lab, namespaces: [lab-*] }
";

/// One fleet with the [`TENANTS`], over a cluster that passes for OpenShift. It collects no garbage,
/// so whatever goes was deleted by a worker.
async fn fleet() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    let start = async || {
        let member = Member::pooled("east").await;
        for api in OPERATORS {
            api.install(&member).await;
        }
        let mut fleet = Fleet::over(vec![member]);
        let file = fleet.write_tenants(TENANTS);
        fleet.launch(&["--tenants", &file], 1).await;
        fleet
    };
    FLEET.get_or_init(start).await
}

/// A new namespace of `tenant`.
async fn namespace(tenant: &str) -> Space {
    fleet().await.members[0].namespace(tenant).await
}

/// Waits until an instance's `Ready` condition has `reason`, and `text` in its message.
async fn until_told(space: &Space, kind: &str, name: &str, reason: &str, text: &str) {
    let is_told = |instance: &Value| {
        let ready = &instance["status"]["conditions"][0];
        ready["reason"] == reason && ready["message"].as_str().unwrap().contains(text)
    };
    space.until(kind, name, is_told).await;
}

/// What workers have tried to write in `space`, apart from instances, their Events and their records.
async fn children_written(space: &Space) -> Vec<fleetward_sandbox::AuditEntry> {
    let mut writes = audit::worker_writes(&fleet().await.members[0], space, Timestamp::UNIX_EPOCH);
    writes.retain(|it| !["jaegers", "instances", "events"].contains(&&*it.resource));
    writes.retain(|it| !it.name.starts_with("fleetward-record-"));
    writes
}

/// How often workers have tried to write a cluster-scoped object whose name has `part` in it.
async fn cluster_writes(part: &str) -> usize {
    let member = &fleet().await.members[0];
    let writes = audit::worker_writes(member, &member.space(""), Timestamp::UNIX_EPOCH);
    writes.iter().filter(|it| it.name.contains(part)).count()
}

async fn forge_record(space: &Space, kind: &str, name: &str, forge: impl FnOnce(&mut Value)) {
    let instance = space.get(kind, name).await.unwrap();
    let record = instance["metadata"]["annotations"][RECORD].as_str();
    let mut record = serde_json::from_str(record.unwrap()).unwrap();
    forge(&mut record);
    let patch = json!({ "metadata": { "annotations": { RECORD: record.to_string() } } });
    space.edit(kind, name, &patch).await;
}

/// Has a ready instance's record list a Secret of `vault`. That even names the instance as its
/// controller, so nothing but confinement keeps it from being pruned.
async fn claim_foreign_secret(space: &Space, kind: &str, name: &str, vault: &Space) {
    let instance = space.get(kind, name).await.unwrap();
    let owner = json!({
        "apiVersion": instance["apiVersion"], "kind": kind, "name": name,
        "uid": instance["metadata"]["uid"], "controller": true,
    });
    let metadata = json!({ "name": "key", "ownerReferences": [owner] });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata });
    vault.apply(secret).await;

    let child = format!("/Secret/{}/key", vault.namespace);
    let claim = |record: &mut Value| {
        let children = record["children"].as_array_mut().unwrap();
        children.push(child.into());
    };
    forge_record(space, kind, name, claim).await;
    let why = "outside the tenant's namespaces; the annotation fleetward.io/record names it";
    until_told(space, kind, name, "Confined", why).await;
}

async fn delete_and_await(space: &Space, kind: &str, name: &str) {
    space.delete(kind, name).await;
    space.until_gone(kind, name).await;
}
