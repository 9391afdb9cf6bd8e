//! All that an open page is told, in one response that lasts: a JSON object on each line.
//!
//! A line has `events` of `WatchInstances`; or the hub's time as `now`, with an `overview` if that
//! has changed; or the `rollouts`, when they have changed; or, as the last line, an `error`.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};
use fleetward_api::{
    access::Principal,
    to_json,
    v1::{self, fleet_client::FleetClient},
    web::{Refusal, Visitor},
};
use fleetward_hub::{Gateway, Transport};
use fleetward_model::tenancy::Role;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status, Streaming};

/// The page takes a silence of several of these for a dead stream.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// Rollouts that take longer than this to list are no longer shown.
const ROLLOUTS_DEADLINE: Duration = Duration::from_secs(5);
const EVENTS_PER_LINE: usize = 500;

type Line = Result<Value, Status>;

pub(crate) async fn serve(
    State(gateway): State<Gateway>,
    visitor: Visitor,
) -> Result<Response, Refusal> {
    let mut fleet = gateway.fleet(&visitor)?;
    let everything = v1::WatchInstancesRequest::default();
    let watch = fleet.watch_instances(everything).await?.into_inner();
    let polled = stream::select(
        heartbeats(fleet.clone(), visitor.principal),
        rollouts(fleet),
    );
    let lines = stream::select(polled, events(watch));
    let headers = [
        ("content-type", "application/x-ndjson"),
        // Or else nginx, in front of the hub, would hold the lines back.
        ("x-accel-buffering", "no"),
    ];
    let text = until_error(lines).map(|line| Ok::<_, Infallible>(format!("{line}\n")));
    Ok((headers, Body::from_stream(text)).into_response())
}

/// It ends with an error, so that heartbeats never go on without it.
fn events(watch: Streaming<v1::WatchInstancesResponse>) -> impl Stream<Item = Line> {
    let ended = Status::unavailable("the hub ended the watch");
    let events = watch.chain(stream::iter([Err(ended)]));
    events.ready_chunks(EVENTS_PER_LINE).map(|batch| -> Line {
        let batch = batch.into_iter().map(|event| event.map(|it| to_json(&it)));
        Ok(json!({ "events": batch.collect::<Result<Vec<_>, _>>()? }))
    })
}

/// Each one follows an answer of the leader, and so proves that the leader is there.
fn heartbeats(fleet: FleetClient<Transport>, visitor: Principal) -> impl Stream<Item = Line> {
    stream::try_unfold(None, move |last: Option<Overview>| {
        let (mut fleet, visitor) = (fleet.clone(), visitor.clone());
        async move {
            if last.is_some() {
                sleep(HEARTBEAT_INTERVAL).await;
            }
            let overview = Overview::ask(&mut fleet).await?;
            let mut line = json!({ "now": Timestamp::now().as_millisecond() });
            if last.as_ref() != Some(&overview) {
                line["overview"] = overview.to_json(&visitor);
            }
            Ok::<_, Status>(Some((line, Some(overview))))
        }
    })
}

/// These are asked for apart from the heartbeats, so that a home which is slow or down hides
/// nothing else. It ends at once if the hub has no home.
fn rollouts(fleet: FleetClient<Transport>) -> impl Stream<Item = Line> {
    stream::unfold(None, move |last: Option<Value>| {
        let mut fleet = fleet.clone();
        async move {
            loop {
                if last.is_some() {
                    sleep(HEARTBEAT_INTERVAL).await;
                }
                let listing = list_rollouts(&mut fleet).await?;
                if last.as_ref() != Some(&listing) {
                    return Some((Ok(json!({ "rollouts": listing })), Some(listing)));
                }
            }
        }
    })
}

/// The reply to `ListRollouts`, or why there is none as `error`. `None` if rollouts are off.
async fn list_rollouts(fleet: &mut FleetClient<Transport>) -> Option<Value> {
    let asking = fleet.list_rollouts(v1::ListRolloutsRequest::default());
    match timeout(ROLLOUTS_DEADLINE, asking).await {
        Ok(Ok(reply)) => Some(to_json(reply.get_ref())),
        Ok(Err(status)) if status.code() == Code::FailedPrecondition => None,
        Ok(Err(status)) => Some(json!({ "error": status.message() })),
        Err(_) => Some(json!({ "error": "the hub did not list them in time" })),
    }
}

fn until_error(lines: impl Stream<Item = Line>) -> impl Stream<Item = Value> {
    stream::unfold(Some(Box::pin(lines)), |lines| async {
        let mut lines = lines?;
        Some(match lines.next().await? {
            Ok(line) => (line, Some(lines)),
            Err(status) => (json!({ "error": status.message() }), None),
        })
    })
}

/// What has no watch of its own.
#[derive(PartialEq)]
struct Overview {
    status: v1::GetStatusResponse,
    clusters: Vec<v1::ClusterInfo>,
    workers: Vec<v1::WorkerInfo>,
}

impl Overview {
    async fn ask(fleet: &mut FleetClient<Transport>) -> Result<Self, Status> {
        let status = fleet.get_status(v1::GetStatusRequest::default()).await?;
        let clusters = fleet
            .list_clusters(v1::ListClustersRequest::default())
            .await?;
        let workers = fleet
            .list_workers(v1::ListWorkersRequest::default())
            .await?;
        Ok(Self {
            status: status.into_inner(),
            clusters: clusters.into_inner().clusters,
            workers: workers.into_inner().workers,
        })
    }

    fn to_json(&self, visitor: &Principal) -> Value {
        json!({
            "status": to_json(&self.status),
            "clusters": self.clusters.iter().map(to_json).collect::<Value>(),
            "workers": self.workers.iter().map(to_json).collect::<Value>(),
            "visitor": {
                "name": (!visitor.is_anonymous()).then(|| visitor.to_string()),
                "role": visitor.role().to_string(),
                "tenant": visitor.tenant().map(ToString::to_string),
                // These only hide buttons. The `Fleet` service decides.
                "mayResync": visitor.role() >= Role::Operator,
                "mayPause": visitor.role() >= Role::Operator && !visitor.is_anonymous(),
                "mayApprove": visitor.role() >= Role::Admin,
            },
        })
    }
}
