//! Rollouts as the API's messages.

use fleetward_api::{convert::timestamp, v1};
use fleetward_model::Selector;
use fleetward_rollout::{
    Act, Gate, Rollout,
    view::{self, ClusterState, Phase, View, WaveState},
};
use fleetward_telemetry::TraceParent;

/// With a cause for each of 5,000 clusters, a reply must still fit gRPC's 4 MiB.
const MAX_MESSAGE_BYTES: usize = 600;
/// Of the objects that a gate names.
const MAX_DROPS: usize = 1000;

fn number(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

/// `rollout`, with those of its clusters that `listed` selects.
pub(super) fn rollout(rollout: &Rollout, listed: Option<&Selector>) -> v1::Rollout {
    v1::Rollout {
        namespace: rollout.key.namespace.clone(),
        name: rollout.key.name.clone(),
        tenant: rollout.tenant.to_string(),
        generation: rollout.generation,
        observed_generation: rollout.observed_generation,
        created_at: rollout.created_at.map(timestamp),
        error: rollout.error.clone().unwrap_or_default(),
        paused: rollout.is_paused,
        ..view(&rollout.view, listed)
    }
}

/// The fields of a rollout that `view` has.
pub(super) fn view(view: &View, listed: Option<&Selector>) -> v1::Rollout {
    let clusters = |all: &[view::Cluster]| {
        let chosen = all
            .iter()
            .filter(|it| listed.is_some_and(|selector| selector.has_cluster(&it.name)));
        chosen.map(cluster).collect()
    };
    let wave = |wave: &view::Wave| v1::Wave {
        name: wave.name.clone(),
        state: match wave.state {
            WaveState::Waiting => v1::WaveState::Waiting,
            WaveState::AwaitingApproval => v1::WaveState::AwaitingApproval,
            WaveState::Active => v1::WaveState::Active,
            WaveState::Soaking => v1::WaveState::Soaking,
            WaveState::Passed => v1::WaveState::Passed,
            WaveState::Stopped => v1::WaveState::Stopped,
        }
        .into(),
        size: number(wave.clusters.len()),
        healthy: number(view.healthy(&wave.clusters)),
        soak_ends_at: wave.soak_ends_at.map(timestamp),
        clusters: clusters(&wave.clusters),
    };
    v1::Rollout {
        phase: match view.phase {
            Phase::Progressing => v1::RolloutPhase::Progressing,
            Phase::AwaitingApproval => v1::RolloutPhase::AwaitingApproval,
            Phase::Paused => v1::RolloutPhase::Paused,
            Phase::Halted => v1::RolloutPhase::Halted,
            Phase::Complete => v1::RolloutPhase::Complete,
        }
        .into(),
        reason: view.reason.into(),
        message: view.message.clone(),
        revision: number(view.revision),
        clusters: number(view.selected().count()),
        healthy: number(view.healthy(view.selected())),
        waves: view.waves.iter().map(wave).collect(),
        gates: view.gates.iter().map(gate).collect(),
        other_clusters: clusters(&view.others),
        ..v1::Rollout::default()
    }
}

fn cluster(cluster: &view::Cluster) -> v1::RolloutCluster {
    use v1::RolloutClusterState as State;
    v1::RolloutCluster {
        name: cluster.name.to_string(),
        revision: number(cluster.revision),
        state: match cluster.state {
            ClusterState::Waiting => State::Waiting,
            ClusterState::Updating => State::Updating,
            ClusterState::Healthy => State::Healthy,
            ClusterState::Unhealthy => State::Unhealthy,
            ClusterState::Failed => State::Failed,
            ClusterState::RolledBack => State::RolledBack,
            ClusterState::Unavailable => State::Unavailable,
            ClusterState::Removing => State::Removing,
            ClusterState::LeftBehind => State::LeftBehind,
            ClusterState::Ignored => State::Ignored,
        }
        .into(),
        message: cluster.message[..cluster.message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
    }
}

fn gate(gate: &Gate) -> v1::Gate {
    let mut shown = v1::Gate {
        description: gate.describe(),
        ..v1::Gate::default()
    };
    match gate {
        Gate::Wave(name) => shown.wave.clone_from(name),
        Gate::Drops(objects) => shown.drops = objects.iter().take(MAX_DROPS).cloned().collect(),
        Gate::Removal(count) => shown.removals = number(*count),
    }
    shown
}

pub(super) fn revisions(
    Rollout {
        revisions, view, ..
    }: &Rollout,
) -> Vec<v1::Revision> {
    let event = |act: &Act, description| v1::RevisionEvent {
        by: act.by.clone(),
        at: Some(timestamp(act.at)),
        description,
    };
    let revisions = revisions.iter().map(|it| v1::Revision {
        number: number(it.number),
        digest: it.digest.clone(),
        generation: it.generation,
        created_at: Some(timestamp(it.created_at)),
        completed_at: it.completed_at.map(timestamp),
        withdrawal: it
            .withdrawal
            .as_ref()
            .map(|act| event(act, act.note.clone())),
        approvals: it
            .approvals
            .iter()
            .map(|it| event(&it.act, it.gate.describe()))
            .collect(),
        clusters: number(
            view.selected()
                .chain(&view.others)
                .filter(|cluster| cluster.revision == it.number)
                .count(),
        ),
        trace_id: (it
            .trace
            .as_deref()
            .and_then(TraceParent::parse)
            .and_then(TraceParent::sampled_trace))
        .map(|it| it.to_string())
        .unwrap_or_default(),
    });
    revisions.collect()
}
