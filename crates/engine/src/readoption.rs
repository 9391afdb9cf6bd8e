//! Adopts an instance that Fleetward has run before.
//!
//! If nobody else ran it in between, Fleetward goes on where it stopped. Otherwise its memory is out
//! of date, and what the other controller wrote would pass for drift, whose repair restarts pods.
//! So the instance is first made to look as it would at a first adoption.

use std::sync::Arc;

use fleetward_driver::{
    Observed, Record,
    action::{Action, Order},
    marks::{HASH, KEPT_TEMPLATE},
    reconcile::{Interrupt, Reconcile},
    steer::READOPTED,
};
use fleetward_model::{ApiError, FIELD_MANAGER, Object, ObjectRef, Patch, Propagation};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::live::LiveIo;

/// The manager of what we applied before the other controller came.
const EARLIER_MANAGER: &str = "fleetward-before-release";

/// What became of a child while Fleetward was away.
enum Found {
    /// A workload that someone else has rewritten, and that now counts as inherited.
    Inherited(Observed),
    State(Observed),
}

pub(crate) async fn adopt_again(run: &mut Reconcile<impl LiveIo>) -> Result<(), Interrupt> {
    let mut children = run.known.record.children.clone();
    children.retain(|child| {
        let may_matter = matches!(
            (&*child.kind.group, &*child.kind.kind),
            ("apps", _) | ("batch", "CronJob") | ("", "Secret")
        );
        may_matter && run.io.live().access.confinement.may_touch(child).is_ok()
    });
    let found = try_join_all(children.iter().map(|child| examine(run, child))).await?;

    let instance: Value = run.known.instance.decode().unwrap_or_default();
    let mut has_changed_hands = later_writer(&instance, is_status).is_some();
    let record = Record {
        finished: run.known.record.finished.clone(),
        ..Record::default()
    };
    let mut deletions = Vec::new();
    for (child, found) in children.into_iter().zip(found) {
        match found {
            Some(Found::Inherited(live)) => {
                has_changed_hands = true;
                (run.known.snapshot.children).insert(child, Some(Arc::new(live)));
            }
            Some(Found::State(live)) => {
                let deletion = Action::Delete(child, live.precondition(), Propagation::Background);
                deletions.push(deletion);
            }
            None => {}
        }
    }
    if has_changed_hands {
        run.carry_out(&deletions, Order::Concurrent).await?;
        for deleted in deletions.iter().map(Action::target) {
            if run.known.snapshot.failures.contains_key(deleted) {
                return Err(Interrupt::Stale);
            }
            run.known.snapshot.children.insert(deleted.clone(), None);
        }
        run.store_record(record).await?;
        run.known.snapshot.applied_before.clear();
    }
    let done = json!({ "metadata": { "annotations": { READOPTED: null } } });
    run.patch_instance(done).await
}

async fn examine(
    run: &Reconcile<impl LiveIo>,
    child: &ObjectRef,
) -> Result<Option<Found>, ApiError> {
    let (io, instance) = (run.io.live(), &run.known.instance);
    let target = io.target(instance, child, None).await?;
    let observed = |live: &Object| Observed::new(&io.shared.settings.drivers, child, live);
    let is_own = |it: &Object| observed(it).belongs_to(instance);
    let live = target.get().await?;
    let Some(live) = live.filter(is_own) else {
        return Ok(None);
    };
    let value: Value = live.decode().unwrap_or_default();
    if child.kind.kind == "Secret" {
        let is_state = fleetward_driver::marks::is_own_format(&value);
        return Ok(is_state.then(|| Found::State(observed(&live))));
    }
    let live = match as_inherited(&value) {
        Some(patch) => target.send(Patch::Merge(&patch)).await?,
        None => live,
    };
    let live = Some(observed(&live)).filter(Observed::is_inherited);
    Ok(live.map(Found::Inherited))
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
/// which both count as its previous manager, and we have yet to apply it.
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
