//! Answers the hub's questions about one instance: `DescribeInstance` and `Diff`.

use std::time::Duration;

use fleetward_api::{
    convert::timestamp,
    v1::{self, Question, findings::Answer},
};
use fleetward_driver::{Blocker, Health, PlanProgress};
use fleetward_engine::inspect::{
    DescribedChild, Description, Draft, ObjectDiff, Operation, Presence, Preview, Reconciled,
};
use fleetward_model::ObjectRef;
use serde_json::Value;
use tokio::{task::spawn_blocking, time::timeout};

use crate::shared::Shared;

/// Whoever may write an instance's status decides how much is in it.
const MAX_CONDITIONS: usize = 50;
const MAX_TEXT_CHARS: usize = 1000;
const MAX_ANSWER_BYTES: usize = 3 << 20;
/// The hub has given up by then, and does not say so.
const DIFF_DEADLINE: Duration = Duration::from_secs(125);

pub(crate) async fn answer(shared: &Shared, request: v1::Inquiry) -> v1::Findings {
    let answer = async {
        let key = request.instance.as_ref()?.key();
        // Only `ClusterEngines` may keep the engine alive, so no diff holds it while it waits.
        let engine = || shared.engines.lock().engine(&key.cluster);
        match request.question() {
            Question::Describe => {
                // Hiding secrets can take long, and this task also sends the heartbeats.
                let (engine, key) = (engine()?, key.clone());
                let found = spawn_blocking(move || engine.describe(&key)).await.ok()??;
                Some(Answer::Description(description(found)))
            }
            question @ (Question::Diff | Question::DiffDraft) => {
                let mut draft = None;
                if question == Question::DiffDraft {
                    let json = request.draft.clone();
                    draft = Some(
                        spawn_blocking(move || Draft::new(serde_json::from_str(&json).ok()?))
                            .await
                            .ok()??,
                    );
                }
                let preview = timeout(DIFF_DEADLINE, engine()?.preview(&key, draft)?);
                Some(Answer::Diff(diff(preview.await.ok()?.ok()?)))
            }
            Question::Unspecified => None,
        }
    };
    v1::Findings {
        id: request.id,
        answer: answer.await.map(fitted),
    }
}

/// A message past gRPC's limit would break the stream, and with it the whole shard.
fn fitted(answer: Answer) -> Answer {
    let why = "the answer is too large to send".to_owned();
    match answer {
        _ if answer.encoded_len() <= MAX_ANSWER_BYTES => answer,
        Answer::Description(_) => Answer::Description(v1::DescribeInstanceResponse {
            unavailable: why,
            ..Default::default()
        }),
        Answer::Diff(diff) => Answer::Diff(v1::DiffResponse {
            changes: Vec::new(),
            error: why,
            ..diff
        }),
    }
}

fn description(found: Description) -> v1::DescribeInstanceResponse {
    let conditions = found.conditions.iter().take(MAX_CONDITIONS);
    let reconciles = found.history.reconciles.into_iter();
    v1::DescribeInstanceResponse {
        children: found.children.into_iter().map(child).collect(),
        conditions: conditions.map(condition).collect(),
        obstacles: found.history.blockers.into_iter().map(obstacle).collect(),
        plans: found.plans.into_iter().map(progress).collect(),
        reconciles: reconciles.map(reconcile).collect(),
        ..Default::default()
    }
}

fn reference(object: ObjectRef) -> v1::ObjectReference {
    v1::ObjectReference {
        group: object.kind.group.into(),
        kind: object.kind.kind.into(),
        namespace: object.namespace.unwrap_or_default(),
        name: object.name,
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

fn child(child: DescribedChild) -> v1::Child {
    let (health, message) = match &child.presence {
        Presence::Live(Health::Healthy) => (v1::Health::Healthy, ""),
        Presence::Live(Health::Waiting(why)) => (v1::Health::Waiting, &**why),
        Presence::Live(Health::Failed(why)) => (v1::Health::Failed, &**why),
        Presence::Missing => (v1::Health::Missing, ""),
        Presence::Unseen(why) => (v1::Health::Unknown, *why),
    };
    v1::Child {
        health: health.into(),
        message: shortened(message),
        is_instance: child.is_instance,
        object: Some(reference(child.reference)),
    }
}

fn condition(condition: &Value) -> v1::Condition {
    let text = |field| shortened(condition[field].as_str().unwrap_or_default());
    v1::Condition {
        r#type: text("type"),
        status: text("status"),
        reason: text("reason"),
        message: text("message"),
        since: text("lastTransitionTime").parse().ok().map(timestamp),
    }
}

fn obstacle(Blocker { child, readiness }: Blocker) -> v1::Obstacle {
    v1::Obstacle {
        child: child.map(reference),
        stage: readiness.stage.unwrap_or_default().into(),
        reason: readiness.reason.into(),
        message: readiness.message,
    }
}

fn progress(part: PlanProgress) -> v1::Progress {
    v1::Progress {
        name: part.name,
        status: part.status,
        state: v1::State::from(part.state).into(),
        message: shortened(&part.message),
        parts: part.parts.into_iter().map(progress).collect(),
    }
}

fn reconcile(done: Reconciled) -> v1::Reconcile {
    let hexadecimal = |id| format!("{:032x}", u128::from_be_bytes(id));
    v1::Reconcile {
        started_at: Some(timestamp(done.started_at)),
        duration: done.duration.try_into().ok(),
        trigger: done.trigger.into(),
        outcome: done.outcome.into(),
        writes: done.writes,
        error: shortened(&done.error.unwrap_or_default()),
        trace_id: done.trace_id.map(hexadecimal).unwrap_or_default(),
    }
}

fn diff(preview: Preview) -> v1::DiffResponse {
    let change = |change: ObjectDiff| {
        let operation = match change.operation {
            Operation::Create => v1::Operation::Create,
            Operation::Update => v1::Operation::Update,
            Operation::Delete => v1::Operation::Delete,
        };
        v1::ObjectDiff {
            object: Some(reference(change.reference)),
            operation: operation.into(),
            diff: change.hunks,
            note: change.notes.join("; "),
        }
    };
    v1::DiffResponse {
        instance: None,
        changes: preview.changes.into_iter().map(change).collect(),
        state: v1::State::from(preview.readiness.state).into(),
        message: preview.readiness.message,
        error: preview.error.unwrap_or_default(),
    }
}
