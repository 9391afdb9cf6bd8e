//! A rollout's `status`, which stays small whatever the number of clusters.

use fleetward_driver::{Readiness, conditions};
use fleetward_model::{Reason, State};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::view::{
    Cluster,
    ClusterState::{
        self, Failed, Ignored, LeftBehind, RolledBack, Unavailable, Unhealthy, Updating,
    },
    Phase, View,
};

const PROBLEMS: usize = 5;

/// What `status` is to become, for `view` of the spec of this `generation`.
pub fn after(status: &Value, view: &View, generation: i64, now: Timestamp) -> Value {
    let count = |clusters: &[Cluster], states: &[ClusterState]| {
        clusters
            .iter()
            .filter(|it| states.contains(&it.state))
            .count()
    };
    let waves = view.waves.iter().map(|wave| {
        json!({
            "name": wave.name,
            "state": <&str>::from(wave.state),
            "clusters": wave.clusters.len(),
            "healthy": view.healthy(&wave.clusters),
            "updating": count(&wave.clusters, &[Updating]),
            "failed": count(&wave.clusters, &[Failed, Unhealthy, RolledBack]),
            "unavailable": count(&wave.clusters, &[Unavailable]),
        })
    });
    let in_state = |state| {
        view.selected()
            .chain(&view.others)
            .filter(move |it| it.state == state)
    };
    let problems = [Failed, RolledBack, Unhealthy, Unavailable, Ignored]
        .into_iter()
        .flat_map(in_state)
        .take(PROBLEMS);
    let problems = problems.map(
        |it| json!({ "cluster": it.name, "state": <&str>::from(it.state), "message": it.message }),
    );
    let mut status = json!({
        "phase": <&str>::from(view.phase),
        "revision": view.revision,
        "clusters": view.selected().count(),
        "healthy": view.healthy(view.selected()),
        "leftBehind": count(&view.others, &[LeftBehind]),
        "waves": waves.collect::<Vec<_>>(),
        "problems": problems.collect::<Vec<_>>(),
        "conditions": status["conditions"],
    });
    let state = match view.phase {
        Phase::Halted => State::Failed,
        Phase::Complete if view.reason == Reason::ClustersFailed => State::Failed,
        Phase::Complete => State::Ready,
        _ => State::Progressing,
    };
    conditions::set_standard(
        &mut status,
        &Readiness::new(state, view.reason, &*view.message),
        generation,
        now,
    );
    status
}

/// Whether two statuses differ in what people and tools wait for.
pub fn is_news(before: &Value, after: &Value) -> bool {
    let reason = |status| &conditions::find(status, "Ready")["reason"];
    reason(before) != reason(after)
        || ["phase", "revision", "observedGeneration"]
            .iter()
            .any(|it| before[it] != after[it])
}
