//! Adopts an instance that Fleetward has run before.
//!
//! If nobody else ran it in between, Fleetward goes on where it stopped. Otherwise its memory is out
//! of date, and what the other controller wrote would pass for drift, whose repair restarts pods.
//! So the instance is first made to look as it would at a first adoption.

use std::sync::Arc;

use fleetward_model::{ApiError, FIELD_MANAGER, Object, ObjectRef, Patch};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    Action, Decision, Instance, Observed, Record, Verdict,
    decide::marks::{HASH, KEPT_TEMPLATE, Owner},
    run::reconcile::{Interrupt, Pass, guarded},
    steer::{READOPTED, Unmanaged},
};

/// What starts the type of a Secret in which a driver keeps its own state.
const STATE_SECRET_TYPES: &str = "fleetward.io/";
/// The manager of what we applied before the other controller came.
const EARLIER_MANAGER: &str = "fleetward-before-release";

/// What became of a child while Fleetward was away.
enum Found {
    /// A workload that someone else has rewritten, and that now counts as inherited.
    Inherited(Observed),
    State(Observed),
}

impl Pass<'_> {
    pub(in crate::run) async fn adopt_again(&mut self) -> Result<(), Interrupt> {
        if !self.is_readopted() {
            return Ok(());
        }
        let mut children = self.record.children.clone();
        children.retain(|child| {
            let may_matter = matches!(
                (&*child.kind.group, &*child.kind.kind),
                ("apps", _) | ("batch", "CronJob") | ("", "Secret")
            );
            may_matter && self.access.confinement.may_touch(child).is_ok()
        });
        let found = try_join_all(children.iter().map(|child| self.examine(child))).await?;

        let instance: Value = self.instance.decode().unwrap_or_default();
        let mut has_changed_hands = later_writer(&instance, is_status).is_some();
        let record = Record {
            finished: self.record.finished.clone(),
            ..Record::default()
        };
        let mut forget = Decision::new(record, Verdict::ready());
        for (child, found) in children.into_iter().zip(found) {
            match found {
                Some(Found::Inherited(live)) => {
                    has_changed_hands = true;
                    self.world.children.insert(child, Some(Arc::new(live)));
                }
                Some(Found::State(live)) => {
                    let deletion = Action::Delete(child, live.precondition());
                    forget.actions.push(deletion);
                }
                None => {}
            }
        }
        if has_changed_hands {
            self.carry_out(&forget).await?;
            for deleted in forget.actions.iter().map(Action::target) {
                if self.world.failures.contains_key(deleted) {
                    return Err(Interrupt::Stale);
                }
                self.world.children.insert(deleted.clone(), None);
            }
            self.store(&forget).await?;
            self.world.applied_before.clear();
        }
        let done = json!({ "metadata": { "annotations": { READOPTED: null } } });
        self.patch_instance(done).await
    }

    /// A preview shows what `adopt` would lead to.
    fn is_readopted(&self) -> bool {
        let is_unmanaged = || {
            let stored = Instance::new(self.instance.resource.clone(), self.job.object.clone());
            guarded(|| Unmanaged::of(&**self.driver, &stored, self.control()))
        };
        self.instance.annotation(READOPTED).is_some()
            || (self.draft.is_some()
                && self.record != Record::default()
                && matches!(is_unmanaged(), Ok(Some(_))))
    }

    async fn examine(&self, child: &ObjectRef) -> Result<Option<Found>, ApiError> {
        let (api, namespace) = (self.access.to_object(child)?, child.namespace.as_deref());
        let resource = self.shared.resolve(&child.kind).await?;
        let observed = |live: &Object| Observed::new(&self.shared.settings.drivers, child, live);
        let is_own =
            |it: &Object| Owner::of(child, it).is_some_and(|it| it.uid == self.instance.uid());
        let live = api.get(&resource, namespace, &child.name).await?;
        let Some(live) = live.filter(is_own) else {
            return Ok(None);
        };
        let value: Value = live.decode().unwrap_or_default();
        if child.kind.kind == "Secret" {
            let kind = value["type"].as_str().unwrap_or_default();
            let is_state = kind.starts_with(STATE_SECRET_TYPES);
            return Ok(is_state.then(|| Found::State(observed(&live))));
        }
        let live = match as_inherited(&value) {
            Some(patch) => {
                (api.patch(&resource, namespace, &child.name, Patch::Merge(&patch))).await?
            }
            None => live,
        };
        let live = Some(observed(&live)).filter(Observed::is_inherited);
        Ok(live.map(Found::Inherited))
    }
}

fn is_status(entry: &Value) -> bool {
    entry["subresource"] == "status"
}

fn has_pod_template(entry: &Value) -> bool {
    let spec = &entry["fieldsV1"]["f:spec"];
    spec["f:template"].is_object() || spec["f:jobTemplate"].is_object()
}

/// The position of someone else's `managedFields` entry that passes `test`, and is no older than ours.
fn later_writer(object: &Value, test: fn(&Value) -> bool) -> Option<usize> {
    let entries = object["metadata"]["managedFields"].as_array()?;
    let is_ours = |entry: &Value| entry["manager"] == FIELD_MANAGER;
    // These are UTC times in whole seconds, which sort as text.
    let ours = entries.iter().filter(|it| is_ours(it) && test(it));
    let last_write = ours.filter_map(|it| it["time"].as_str()).max();
    let is_later = |it: &Value| !is_ours(it) && test(it) && it["time"].as_str() >= last_write;
    entries.iter().position(is_later)
}

/// If someone else has written the pod template of `workload` since we did, the merge patch after
/// which both count as its makers, and we have yet to apply it.
fn as_inherited(workload: &Value) -> Option<Value> {
    let writer = later_writer(workload, has_pod_template)?;
    let metadata = &workload["metadata"];
    let mut entries = metadata["managedFields"].as_array()?.clone();
    let ours = entries
        .iter_mut()
        .find(|it| it["manager"] == FIELD_MANAGER && it["operation"] == "Apply")?;
    ours["manager"] = EARLIER_MANAGER.into();
    ours["operation"] = "Update".into();
    let owners = ours["fieldsV1"]["f:metadata"]["f:ownerReferences"].clone();
    if owners.is_object() {
        entries[writer]["fieldsV1"]["f:metadata"]["f:ownerReferences"] = owners;
    }
    Some(json!({ "metadata": {
        "resourceVersion": metadata["resourceVersion"],
        "annotations": { HASH: null, KEPT_TEMPLATE: null },
        "managedFields": entries,
    } }))
}
