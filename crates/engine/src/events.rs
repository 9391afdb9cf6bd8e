//! The Events that a reconcile leaves on its instance. One that changes nothing leaves none.

use fleetward_cluster::ApiServer;
use fleetward_driver::{
    Event, Instance, Readiness,
    reconcile::{ChangeSet, Effect},
};
use fleetward_model::{
    ApiError, GroupKind, ObjectRef, Reason, Resource, State, Summary, WorkerName,
};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

static EVENTS: Resource = Resource::namespaced(GroupKind::new("", "Event"), "v1", "events");

/// What a reconcile has done to its instance's status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StatusWrite {
    None,
    First,
    Later,
}

impl StatusWrite {
    pub fn of(had_status: bool, has_written: bool) -> Self {
        match (has_written, had_status) {
            (false, _) => Self::None,
            (true, false) => Self::First,
            (true, true) => Self::Later,
        }
    }
}

/// The Events of a reconcile that made `changes`, and took its instance from `previous` to
/// `readiness`.
pub(crate) fn after(
    changes: &ChangeSet,
    previous: &Summary,
    readiness: &Readiness,
    status: StatusWrite,
) -> Vec<Event> {
    let mut events = Vec::new();
    let released = "no longer manages, and has not deleted,";
    for (effect, reason, verb) in [
        (Effect::Adopted, Reason::Adopted, "took over"),
        (Effect::Repaired, Reason::Repaired, "restored"),
        (Effect::Pruned, Reason::Pruned, "deleted"),
        (Effect::Released, Reason::Released, released),
    ] {
        let names: Vec<String> = changes.affected(effect).map(ObjectRef::to_string).collect();
        // While a child is contested, one warning stands for all the repairs.
        let is_echo = effect == Effect::Repaired && readiness.reason == Reason::Contested;
        if !names.is_empty() && !is_echo {
            let message = format!("{verb} {}", names.join(", "));
            events.push(Event::normal(reason, message));
        }
    }
    // A new owner knows no previous state, and goes by whether the stored status changed.
    let is_news = if previous.state == State::Pending || previous.reason == Reason::Retrying {
        status != StatusWrite::None
    } else {
        previous.state != readiness.state || previous.message != readiness.message
    };
    if is_news {
        events.extend(match readiness.state {
            // Nothing else was ever said of it.
            State::Ready if status == StatusWrite::First => None,
            State::Ready => Some(Event::normal(readiness.reason, "every child is healthy")),
            State::Failed => Some(Event::warning(readiness.reason, &readiness.message)),
            _ => None,
        });
        let new = (readiness.warnings.iter()).filter(|it| !previous.message.contains(&it.message));
        events.extend(new.map(|it| Event::warning(it.reason, &it.message)));
    }
    events
}

pub(crate) async fn create(
    api: &ApiServer,
    worker: &WorkerName,
    instance: &Instance,
    event: &Event,
) -> Result<(), ApiError> {
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let prefix: String = instance.name().chars().take(200).collect();
    let event = json!({
        "metadata": { "name": format!("{}.{:016x}", prefix.trim_end_matches(['-', '.']), rand::random::<u64>()) },
        "involvedObject": {
            "apiVersion": instance.resource.api_version(),
            "kind": instance.kind(),
            "namespace": instance.namespace(),
            "name": instance.name(),
            "uid": instance.uid(),
        },
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason.as_str(),
        "message": event.message,
        "source": { "component": "fleetward" },
        "reportingComponent": "fleetward",
        "reportingInstance": worker,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    // Events of cluster-scoped objects live in `default`.
    let namespace = instance.namespace().unwrap_or("default");
    let created = api.create::<IgnoredAny>(&EVENTS, Some(namespace), &event);
    created.await.map(drop)
}
