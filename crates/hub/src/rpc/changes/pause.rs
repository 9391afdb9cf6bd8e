//! `Pause` and `Resume`. A pause is stored in the cluster, on an instance or on its kind's CRD, so
//! it outlasts every hub and worker.

use fleetward_api::{
    access::Principal,
    v1::{self, ChangeResult},
};
use fleetward_driver::steer;
use fleetward_model::{ApiError, Object, Reason, State, Summary, control};
use jiff::Timestamp;
use tonic::Status;

use crate::rpc::errors::check_reason;

use super::{
    confirm::{keep_keys, selected, settle, warning},
    scope::{ChangeCall, Scope, in_each},
};

pub(crate) async fn pause(
    call: &ChangeCall<'_>,
    request: &v1::PauseRequest,
) -> Result<v1::PauseResponse, Status> {
    let note = &note(&call.principal, &request.reason)?;
    let scopes = call.scopes(request.dry_run)?;
    let pausing = in_each(&scopes, |scope| async move {
        if call.is_whole_kind() {
            scope.set_kind_paused(Some(note)).await
        } else {
            scope.edit_each(&|object| steer::pause(&object, note)).await
        }
    });
    let results = pausing.await;
    let mut keys = selected(call, &results)?;
    if request.dry_run {
        keys.clear();
    }
    // An instance that was observed already has yet to have its own pause backed up.
    let is_alone = !call.is_whole_kind();
    let is_confirmed =
        |it: &Summary| it.state == State::Paused && (!is_alone || it.reason == Reason::Paused);
    settle(call.leader, &mut keys, is_confirmed).await;
    let text = "the pause is stored, but no owner has confirmed it for";
    let warnings = warning(text, &keys).into_iter().collect();
    Ok(v1::PauseResponse { results, warnings })
}

pub(crate) async fn resume(
    call: &ChangeCall<'_>,
    request: &v1::ResumeRequest,
) -> Result<v1::ResumeResponse, Status> {
    let scopes = call.scopes(request.dry_run)?;
    let lifts_cluster = call.is_whole_kind();
    // A pause of the whole cluster, for an upgrade say, must not end someone else's on the way out.
    let lifts_each = !lifts_cluster || request.each;
    let resuming = in_each(&scopes, |scope| async move {
        let mut results = Vec::new();
        if lifts_each {
            results = scope.edit_each(&|object| steer::resume(&object)).await?;
        }
        if lifts_cluster {
            results.extend(scope.set_kind_paused(None).await?);
        }
        Ok(results)
    });
    let results = resuming.await;
    let keys = selected(call, &results)?;

    let is_lifted = |it: &Summary| {
        (lifts_each && it.reason == Reason::Paused)
            || (lifts_cluster && it.reason == Reason::ClusterPaused)
    };
    if !request.dry_run {
        settle(call.leader, &mut keys.clone(), |it| !is_lifted(it)).await;
    }
    let alone = "still paused one by one, until resumed by name or with --each:";
    let together = "still paused, until the whole cluster is resumed:";
    let staying = [(Reason::Paused, alone), (Reason::ClusterPaused, together)];
    let warnings = staying.into_iter().filter_map(|(reason, text)| {
        let mut keys = keys.clone();
        keep_keys(call.leader, &mut keys, |it| {
            it.reason == reason && !is_lifted(it)
        });
        warning(text, &keys)
    });
    let warnings = warnings.collect();
    Ok(v1::ResumeResponse { results, warnings })
}

/// What a paused instance's message says: who paused it, when and why.
fn note(principal: &Principal, reason: &str) -> Result<String, Status> {
    check_reason(reason)?;
    let mut note = Timestamp::now()
        .strftime("at %Y-%m-%dT%H:%M:%SZ")
        .to_string();
    if !principal.is_anonymous() {
        note = format!("by {principal} {note}");
    }
    Ok(match reason.trim() {
        "" => note,
        reason => format!("{note}: {reason}"),
    })
}

impl Scope<'_> {
    /// Pauses the kind with `note`, or resumes it. There is no result if nothing is to change.
    async fn set_kind_paused(&self, note: Option<&str>) -> Result<Vec<ChangeResult>, ApiError> {
        let is_due = |crd: &Object| control::pause_note(crd).is_some() != note.is_some();
        let Some(crd) = self.crd().await?.filter(is_due) else {
            return Ok(Vec::new());
        };
        let annotations = control::pause_annotations(note);
        Ok(vec![self.annotate(&crd, annotations).await?])
    }
}
