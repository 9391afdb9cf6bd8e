//! `Pause` and `Resume`. A pause is stored in the cluster, on an instance or on its kind's CRD, so
//! it outlasts every hub and worker.

use fleetward_api::{
    access::Principal,
    v1::{
        ChangeResult, {self},
    },
};
use fleetward_driver::steer::{self};
use fleetward_model::{ApiError, Object, Reason, Selector, State, Summary, control};
use jiff::Timestamp;
use tonic::Status;

use super::{
    confirm::{keep_keys, selected, settle, warning},
    scope::{Scope, in_each, scopes},
};
use crate::leader::Leader;

const MAX_REASON_CHARS: usize = 200;

pub(crate) async fn pause(
    leader: &Leader,
    principal: &Principal,
    selector: &Selector,
    request: &v1::PauseRequest,
) -> Result<v1::PauseResponse, Status> {
    let note = &note(principal, &request.reason)?;
    let scopes = scopes(leader, principal, selector, request.dry_run)?;
    let pausing = in_each(&scopes, |scope| async move {
        if scope.is_whole_kind() {
            scope.set_kind_paused(Some(note)).await
        } else {
            scope.edit_each(&|object| steer::pause(&object, note)).await
        }
    });
    let results = pausing.await;
    let mut keys = selected(leader, selector, &results, scopes[0].is_whole_kind())?;
    if request.dry_run {
        keys.clear();
    }
    // An instance that was observed already has yet to have its own pause backed up.
    let is_alone = !scopes[0].is_whole_kind();
    let is_confirmed =
        |it: &Summary| it.state == State::Paused && (!is_alone || it.reason == Reason::Paused);
    settle(leader, &mut keys, is_confirmed).await;
    let warnings = warning(
        "the pause is stored, but no owner has confirmed it for",
        &keys,
    );
    let warnings = warnings.into_iter().collect();
    Ok(v1::PauseResponse { results, warnings })
}

pub(crate) async fn resume(
    leader: &Leader,
    principal: &Principal,
    selector: &Selector,
    request: &v1::ResumeRequest,
) -> Result<v1::ResumeResponse, Status> {
    let scopes = scopes(leader, principal, selector, request.dry_run)?;
    let lifts_cluster = scopes[0].is_whole_kind();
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
    let keys = selected(leader, selector, &results, lifts_cluster)?;

    let is_lifted = |it: &Summary| {
        (lifts_each && it.reason == Reason::Paused)
            || (lifts_cluster && it.reason == Reason::ClusterPaused)
    };
    if !request.dry_run {
        settle(leader, &mut keys.clone(), |it| !is_lifted(it)).await;
    }
    let staying = [
        (
            Reason::Paused,
            "still paused one by one, until resumed by name or with --each:",
        ),
        (
            Reason::ClusterPaused,
            "still paused, until the whole cluster is resumed:",
        ),
    ];
    let warnings = staying.into_iter().filter_map(|(reason, text)| {
        let mut keys = keys.clone();
        keep_keys(leader, &mut keys, |it| {
            it.reason == reason && !is_lifted(it)
        });
        warning(text, &keys)
    });
    let warnings = warnings.collect();
    Ok(v1::ResumeResponse { results, warnings })
}

/// What a paused instance's message says: who paused it, when and why.
fn note(principal: &Principal, reason: &str) -> Result<String, Status> {
    if reason.chars().count() > MAX_REASON_CHARS || reason.contains(char::is_control) {
        return Err(Status::invalid_argument(format!(
            "reason: it must be one line of at most {MAX_REASON_CHARS} characters"
        )));
    }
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
        Ok(vec![
            self.annotate(&crd, control::pause_annotations(note))
                .await?,
        ])
    }
}
