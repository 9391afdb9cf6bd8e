//! What goes when a parent drops a child or is deleted, and what must not.

use fleetward_driver::{
    Context, Desired, GroupKind, Halt, ObjectRef, Prune, Query, Readiness, Reason, State,
};
use fleetward_manifests::store;
use serde_json::{Value, json};

use super::sets::is_static;
use crate::kinds::{self, Component, OPERAND};

/// Whether `child` holds nothing that could not be made again.
fn is_disposable(child: &ObjectRef) -> bool {
    child.kind.group == kinds::SET.kind.group
        || child.kind == kinds::CRON_JOB
        || store::is_part(child)
}

/// Deletes what is no longer wanted. The operator makes a parent the owner of its namespace too.
pub fn prune(context: &Context<'_>, desired: &mut Desired) {
    desired.prune(context, |it| {
        if is_disposable(it) {
            Prune::DELETE
        } else {
            Prune::Release
        }
    });
}

/// Takes the owner references that pass `test` off `object`.
pub fn drop_owners(object: &mut Value, test: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") {
        owners.retain(|it| !test(it));
    }
}

/// Whether `owner` is one of the operator's kinds.
pub fn is_operators(owner: &Value) -> bool {
    let api_version = owner["apiVersion"].as_str().unwrap_or_default();
    GroupKind::from_api_version(api_version, "").group == kinds::SET.kind.group
}

/// Takes this parent off the owners of the CRDs with the label `operand`, and of the objects `kept`.
/// They have one only soon after a takeover.
pub fn let_go(
    context: &Context<'_>,
    operand: Option<&str>,
    kept: Vec<ObjectRef>,
    desired: &mut Desired,
) -> Result<(), Halt> {
    let mut found = Vec::new();
    if let Some(operand) = operand {
        let crds =
            context.read_labelled(Query::all(kinds::CRD, None), format!("{OPERAND}={operand}"))?;
        found.extend(
            crds.iter()
                .map(|it| (kinds::CRD.object(None, it.name()), it)),
        );
    }
    for reference in kept {
        found.extend(context.read(&reference)?.map(|it| (reference, it)));
    }
    for (reference, object) in found {
        if let Some(failure) = context.failure(&reference) {
            desired.readiness = failure.clone();
        }
        let live = json!({ "metadata": object.metadata });
        let mut wanted = live.clone();
        let is_secret = reference.kind == kinds::SECRET;
        drop_owners(&mut wanted, |it| {
            it["uid"] == context.instance.uid() || (is_secret && is_operators(it))
        });
        if let Some(amendment) = context.amendment(&reference, &live, &wanted) {
            desired.want_amended(amendment);
        }
    }
    Ok(())
}

/// For a parent that is being deleted. It first [lets go](let_go) of what garbage collection must not take.
pub fn finalize(
    context: &Context<'_>,
    operand: Option<&str>,
    kept: Vec<ObjectRef>,
) -> Result<Desired, Halt> {
    let why = "it first lets go of what holds data";
    let mut desired = Desired::unchanged(
        context,
        Readiness::new(State::Progressing, Reason::Deleting, why),
    );
    let_go(context, operand, kept, &mut desired)?;
    if desired.has_work() || desired.readiness.reason != Reason::Deleting {
        return Ok(desired);
    }
    // The others need Pipelines to their end, and webhooks that outlast their pods refuse every run.
    let is_last = |it: &ObjectRef| {
        *it == Component::Pipeline.instance()
            || (it.kind == kinds::SET.kind && !is_static(&it.name))
    };
    let rank = |it: &ObjectRef| is_disposable(it).then(|| is_last(it).into());
    let mut desired = Desired::after_deletion_in_order(context, rank, is_disposable)?;
    prune(context, &mut desired);
    Ok(desired)
}
