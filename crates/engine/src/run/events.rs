//! The Events that a reconcile leaves on its instance. One that changes nothing leaves none.

use fleetward_model::{GroupKind, ObjectRef, Resource, State};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    fight::CONTESTED,
    reconcile::{Pass, RETRYING},
};
use crate::{Event, Verdict, Warning};

const EVENTS: Resource = Resource::namespaced(GroupKind::new("", "Event"), "v1", "events");

/// What a write to a child came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Adopted,
    Claimed,
    Repaired,
    Pruned,
    Released,
}

impl Pass<'_> {
    /// The children on which this reconcile has had `effect`.
    pub(super) fn affected(&self, effect: Effect) -> impl Iterator<Item = &ObjectRef> {
        let effects = self.effects.iter().filter(move |(it, _)| *it == effect);
        effects.map(|(_, child)| child)
    }

    pub(super) async fn announce(&self, verdict: &Verdict, status_changed: bool) {
        if self.instance.is_terminating() {
            return;
        }
        for (effect, reason, verb) in [
            (Effect::Adopted, "Adopted", "took over"),
            (Effect::Repaired, "Repaired", "restored"),
            (Effect::Pruned, "Pruned", "deleted"),
            (
                Effect::Released,
                "Released",
                "no longer manages, and has not deleted,",
            ),
        ] {
            let names: Vec<String> = self.affected(effect).map(ObjectRef::to_string).collect();
            // In a fight, one warning stands for all the repairs.
            let is_echo = effect == Effect::Repaired && verdict.reason == CONTESTED;
            if !names.is_empty() && !is_echo {
                self.emit(&Event::normal(
                    reason,
                    format!("{verb} {}", names.join(", ")),
                ))
                .await;
            }
        }
        // A new owner knows no previous state, and goes by whether the stored status changed.
        let is_news = match &self.job.previous {
            previous if previous.state == State::Pending || previous.reason == RETRYING => {
                status_changed
            }
            previous => previous.state != verdict.state || previous.message != verdict.message,
        };
        match verdict.state {
            State::Ready if is_news => {
                self.emit(&Event::normal(verdict.reason, "every child is healthy"))
                    .await;
            }
            State::Failed if is_news => {
                self.emit(&Event::warning(verdict.reason, &verdict.message))
                    .await;
            }
            _ => {}
        }
        for Warning { reason, message } in verdict.warnings.iter().filter(|_| is_news) {
            if !self.job.previous.message.contains(message) {
                self.emit(&Event::warning(reason, message)).await;
            }
        }
    }

    pub(super) async fn emit(&self, event: &Event) {
        let instance = &self.instance;
        if self.job.stop.is_cancelled() || self.draft.is_some() {
            return;
        }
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
            "reason": event.reason,
            "message": self.access.hide(&event.message),
            "source": { "component": "fleetward" },
            "reportingComponent": "fleetward",
            "reportingInstance": self.shared.settings.worker,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // Events of cluster-scoped objects live in `default`.
        let namespace = instance.namespace().unwrap_or("default");
        if let Err(error) = self
            .access
            .to_instance()
            .create::<IgnoredAny>(&EVENTS, Some(namespace), &event)
            .await
        {
            let error = self.access.hide(&error.to_string());
            tracing::debug!(%error, "an Event was lost");
        }
    }
}
