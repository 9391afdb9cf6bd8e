//! The calls about one rollout: reading it, and steering it.

use std::num::NonZeroU32;

use axum::{
    Json, Router,
    extract::{Query, State},
    routing::{get, post},
};
use fleetward_api::{
    to_json, v1,
    web::{Refusal, Visitor},
};
use fleetward_hub::Gateway;
use serde::Deserialize;
use serde_json::Value;

type Reply = Result<Json<Value>, Refusal>;

pub(crate) fn routes() -> Router<Gateway> {
    Router::new()
        .route("/page/rollout", get(read))
        .route("/page/rollout/approve", post(approve))
        .route("/page/rollout/pause", post(pause))
        .route("/page/rollout/resume", post(resume))
        .route("/page/rollout/retry", post(retry))
        .route("/page/rollout/undo", post(undo))
}

/// One rollout, as a query names it.
#[derive(Deserialize)]
struct Named {
    namespace: String,
    name: String,
}

/// The revision that the visitor was shown. To the service, 0 would leave the choice to the hub.
#[derive(Deserialize)]
struct Shown {
    revision: NonZeroU32,
}

/// What is approved. The service insists on exactly one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Gate {
    wave: String,
    drops: bool,
    removals: u32,
}

async fn read(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
) -> Reply {
    let request = v1::GetRolloutRequest {
        namespace,
        name,
        ..Default::default()
    };
    let reply = gateway.fleet(&visitor)?.get_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}

async fn approve(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
    Query(shown): Query<Shown>,
    Query(gate): Query<Gate>,
) -> Reply {
    let request = v1::ApproveRolloutRequest {
        namespace,
        name,
        wave: gate.wave,
        drops: gate.drops,
        removals: gate.removals,
        revision: shown.revision.get(),
    };
    let reply = gateway.fleet(&visitor)?.approve_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}

async fn pause(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
) -> Reply {
    let request = v1::PauseRolloutRequest {
        namespace,
        name,
        ..Default::default()
    };
    let reply = gateway.fleet(&visitor)?.pause_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}

async fn resume(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
) -> Reply {
    let request = v1::ResumeRolloutRequest { namespace, name };
    let reply = gateway.fleet(&visitor)?.resume_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}

async fn retry(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
) -> Reply {
    let request = v1::RetryRolloutRequest { namespace, name };
    let reply = gateway.fleet(&visitor)?.retry_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}

async fn undo(
    State(gateway): State<Gateway>,
    visitor: Visitor,
    Query(Named { namespace, name }): Query<Named>,
    Query(target): Query<Shown>,
) -> Reply {
    let request = v1::UndoRolloutRequest {
        namespace,
        name,
        to_revision: target.revision.get(),
    };
    let reply = gateway.fleet(&visitor)?.undo_rollout(request).await?;
    Ok(Json(to_json(reply.get_ref())))
}
