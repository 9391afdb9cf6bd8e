//! Watches one kind of workload, and writes each status that differs from what it should be.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
    runtime::watcher::{self, Event, watcher},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{
    Rules,
    workload::{Action, Key, Workload},
};
use crate::NODE_USER;

const CONCURRENT_WRITES: usize = 8;
/// Short and fixed: the server is local, and tests wait for the node after restarting it.
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// Runs until the node that sends `rules` is gone.
pub(super) async fn run<W: Workload>(client: &Client, mut rules: watch::Receiver<Rules>) {
    let watch = || watcher(Api::<W>::all(client.clone()), watcher::Config::default());
    let mut events = watch().boxed();
    let mut workloads = BTreeMap::<Key, W>::new();
    let mut unchecked = BTreeSet::new();
    let mut writes = FuturesUnordered::new();

    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(Event::Apply(workload) | Event::InitApply(workload)) => {
                    unchecked.insert(workload.key());
                    workloads.insert(workload.key(), workload);
                }
                Ok(Event::Delete(workload)) => drop(workloads.remove(&workload.key())),
                Ok(Event::Init) => workloads.clear(),
                Ok(Event::InitDone) => {}
                // Each error starts a new list: after a restore of etcd, a resumed watch would stay
                // silent.
                Err(_) => events = sleep(RETRY_DELAY).map(|()| watch()).flatten_stream().boxed(),
            },
            Some(retry) = writes.next() => unchecked.extend(retry),
            changed = rules.changed() => match changed {
                Ok(()) => unchecked.extend(workloads.keys().cloned()),
                Err(_) => return,
            },
        }

        while writes.len() < CONCURRENT_WRITES
            && let Some(key) = unchecked.pop_first()
        {
            let change = workloads.get(&key).and_then(|it| match it.action() {
                Some(_) => Some(it.clone()),
                None => settled(it, &rules.borrow()),
            });
            writes.extend(change.map(|workload| write(client, key, workload)));
        }
    }
}

/// The workload with the status that it should have, unless it has that already.
fn settled<W: Workload>(workload: &W, rules: &Rules) -> Option<W> {
    let rule = rules.get(&workload.key()).copied();
    let outcome = rule.unwrap_or_else(|| workload.own_outcome());
    let mut settled = workload.clone();
    settled.settle(outcome, &Time(Timestamp::now()));
    (settled != *workload).then_some(settled)
}

/// Does the workload's action, or else writes its status.
async fn send<W: Workload>(api: &Api<W>, name: &str, workload: &W) -> kube::Result<()> {
    let params = PostParams {
        field_manager: Some(NODE_USER.into()),
        ..PostParams::default()
    };
    let uid = workload.uid();
    match workload.action() {
        Some(Action::Bind) => {
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": { "name": name, "uid": uid },
                "target": { "name": NODE_USER },
            });
            let bound = api.create_subresource::<_, Value>("binding", name, &params, &binding);
            bound.await.map(drop)
        }
        Some(Action::Remove) => {
            let params = DeleteParams::default()
                .grace_period(0)
                .preconditions(Preconditions {
                    uid,
                    resource_version: None,
                });
            api.delete(name, &params).await.map(drop)
        }
        // A replace carries the resourceVersion, so a status never lands on a spec that it is not for.
        None => api.replace_status(name, &params, workload).await.map(drop),
    }
}

/// Returns the key if the write is to be tried again.
async fn write<W: Workload>(client: &Client, key: Key, workload: W) -> Option<Key> {
    let (namespace, name) = &key;
    let api = Api::<W>::namespaced(client.clone(), namespace);
    match send(&api, name, &workload).await {
        Ok(()) => None,
        // The object has changed or gone, and the watch is about to say so.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => None,
        Err(kube::Error::Api(status)) if status.code == 422 => {
            tracing::warn!(
                ?key,
                error = status.message,
                "the simulated node's status was refused"
            );
            None
        }
        Err(error) => {
            tracing::debug!(?key, %error, "the simulated node could not write a status");
            sleep(RETRY_DELAY).await;
            Some(key)
        }
    }
}
