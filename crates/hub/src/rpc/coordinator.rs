//! The `Coordinator` gRPC service: lets workers join, and carries their streams.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use fleetward_api::v1::{
    self, coordinator_server, join_request::Message as Up, join_response::Message as Down,
};
use fleetward_model::{Account, ClusterName, Notice, Reason, WorkerId, check_name};
use futures::{StreamExt, stream::BoxStream};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::{
    sync::mpsc,
    time::{MissedTickBehavior, sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming, metadata::MetadataMap};

use crate::{
    leader::Leader,
    state::{Claim, Event, Fleet, Registration},
    worker_stream::{Outbox, WorkerStream, heartbeat_interval},
};

const HELLO_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct Coordinator(pub Arc<Leader>);

#[tonic::async_trait]
impl coordinator_server::Coordinator for Coordinator {
    type JoinStream = BoxStream<'static, Result<v1::JoinResponse, Status>>;

    async fn join(
        &self,
        request: Request<Streaming<v1::JoinRequest>>,
    ) -> Result<Response<Self::JoinStream>, Status> {
        let leader = &self.0;
        self.check_token(request.metadata())?;
        let mut inbound = request.into_inner();
        let first = timeout(HELLO_DEADLINE, inbound.message())
            .await
            .map_err(|_| Status::deadline_exceeded("no Hello came"))??;
        let Some(Up::Hello(hello)) = first.and_then(|request| request.message) else {
            return Err(Status::invalid_argument("the first message must be Hello"));
        };
        for name in [&hello.name, &hello.incarnation] {
            check_name(name).map_err(|error| Status::invalid_argument(error.to_string()))?;
        }
        if !are_neighbours(&leader.config.version, &hello.version) {
            let (hub, worker) = (&leader.config.version, &hello.version);
            return Err(Status::failed_precondition(format!(
                "the hub is release {hub} and the worker {worker:?}; they may differ by one minor release at most"
            )));
        }
        let (outbox, outbound) = mpsc::unbounded_channel();
        let id = WorkerId {
            name: hello.name.as_str().into(),
            incarnation: hello.incarnation.as_str().into(),
        };
        let stream = self.register(&id, &hello, outbox).await?;
        tracing::info!(worker = %id.name, incarnation = %id.incarnation, "a worker joined");

        let leader = leader.clone();
        // The reply stream owns the task, so whichever side ends, the session does.
        let task = AbortOnDropHandle::new(tokio::spawn(Session { leader, stream }.serve(inbound)));
        let replies = UnboundedReceiverStream::new(outbound).map(Ok);
        Ok(Response::new(replies.take_until(task).boxed()))
    }
}

impl Coordinator {
    fn check_token(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let offered = metadata
            .get("authorization")
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        // Comparing digests hides the token's length too.
        let expected = Sha256::digest(self.0.config.join_token.expose_secret());
        if offered.is_some_and(|offered| Sha256::digest(offered)[..].ct_eq(&expected[..]).into()) {
            return Ok(());
        }
        tracing::warn!("refused a worker with the wrong join token");
        Err(Status::unauthenticated(
            "wrong join token; hub and workers need the same --join-token-file",
        ))
    }

    /// If the name is taken, waits to see whether its holder is really alive.
    async fn register(
        &self,
        id: &WorkerId,
        hello: &v1::Hello,
        outbox: Outbox,
    ) -> Result<Arc<WorkerStream>, Status> {
        let Leader { config, fleet, .. } = &*self.0;
        // A worker of the release before may lack a driver. It can still run the others.
        let mut drivers = config.drivers.names().into_iter();
        let missing = drivers.find(|name| !hello.drivers.contains(name));
        let registration = Registration {
            version: hello.version.clone(),
            address: hello.address.clone(),
            is_returning: hello.returning,
            is_drained: hello.drained,
            problem: missing.map(|it| {
                format!("it lacks the driver {it}, whose instances stay pending in its slots")
            }),
        };
        let timeout = config.worker_timeout;
        let open = |serial, tenancy: &_| {
            WorkerStream::open(id.clone(), serial, outbox.clone(), timeout, tenancy)
        };
        let mut first_count = None;
        loop {
            let joined = fleet.update_workers(|workers| {
                let stream = workers.join(id, &registration, open).map_err(|taken| {
                    let holder = &workers.by_name[&id.name].stream;
                    (taken, holder.heartbeats.load(Relaxed))
                })?;
                // No cluster's task may see the worker connected before it has these.
                for holding in &hello.holdings {
                    route_holding(fleet, &stream, holding);
                }
                Ok(stream)
            });
            match joined {
                Ok(stream) => return Ok(stream),
                // One heartbeat may have been sent just before the holder died.
                Err((taken, count)) if count >= *first_count.get_or_insert(count) + 2 => {
                    return Err(Status::already_exists(taken.to_string()));
                }
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

/// Passes a holding on to its cluster's task, or dismisses it if there is no such cluster.
fn route_holding(fleet: &Fleet, from: &Arc<WorkerStream>, holding: &v1::Holding) {
    let cluster = ClusterName::from(&*holding.cluster);
    let account = Account::from(&*holding.account);
    let claim = Claim {
        account: account.clone(),
        holding: holding.into(),
        unreachable: Some(holding.unreachable.clone()).filter(|why| !why.is_empty()),
    };
    let event = Event::Holding(from.clone(), claim.into());
    if !fleet.send(&cluster, event) && !holding.retired {
        from.dismiss(&cluster, &account);
    }
}

/// Whether two versions have the same major release, and minor ones that differ by one at most.
fn are_neighbours(a: &str, b: &str) -> bool {
    let release = |version: &str| {
        let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
        numbers.next()?.zip(numbers.next()?)
    };
    release(a)
        .zip(release(b))
        .is_some_and(|(a, b)| a.0 == b.0 && a.1.abs_diff(b.1) <= 1)
}

/// One stream of one worker.
struct Session {
    leader: Arc<Leader>,
    stream: Arc<WorkerStream>,
}

impl Session {
    async fn serve(self, mut inbound: Streaming<v1::JoinRequest>) {
        let mut heartbeats =
            tokio::time::interval(heartbeat_interval(self.leader.config.worker_timeout));
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                request = inbound.message() => match request {
                    Ok(Some(request)) => self.hear(request.message),
                    Ok(None) | Err(_) => return,
                },
                _ = heartbeats.tick() => self.stream.send(Down::Heartbeat(v1::Heartbeat {})),
                () = self.leader.stopping.cancelled() => return,
            }
        }
    }

    /// A heartbeat touches nothing but its own stream.
    fn hear(&self, message: Option<Up>) {
        let (fleet, stream) = (&self.leader.fleet, &self.stream);
        if !stream.is_open() {
            return;
        }
        stream.note_heard();
        match message {
            Some(Up::Heartbeat(_)) => drop(stream.heartbeats.fetch_add(1, Relaxed)),
            Some(Up::Holding(holding)) => route_holding(fleet, stream, &holding),
            Some(Up::Summaries(summaries)) => self.route_summaries(summaries),
            Some(Up::Resync(report)) => stream.answer(report.id, Up::Resync(report)),
            Some(Up::Findings(response)) => stream.answer(response.id, Up::Findings(response)),
            Some(Up::Leaving(_)) => {
                fleet.update_workers(|workers| {
                    if let Some(worker) = workers.on_stream(stream) {
                        worker.leaving = true;
                        workers.deaths.forget(&stream.worker);
                    }
                });
                fleet.ask_for_placement();
            }
            Some(Up::InFlight(in_flight)) => self.hear_in_flight(in_flight.into()),
            Some(Up::Hello(_)) | None => {}
        }
    }

    fn route_summaries(&self, summaries: v1::Summaries) {
        let fleet = &self.leader.fleet;
        let removed = summaries.removed.iter().map(|it| (it.key(), None));
        let updated = summaries
            .updated
            .into_iter()
            .map(|it| (it.key(), Some(it.into_summary())));
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for (key, summary) in removed.chain(updated) {
            if let Some(summary) = summary.as_ref().filter(|it| it.reason == Reason::SetAside) {
                fleet.update_workers(|it| it.deaths.recall(&key, summary));
            }
            let of_cluster = by_cluster.entry(key.cluster.clone()).or_default();
            of_cluster.push((key, summary));
        }
        for (cluster, summaries) in by_cluster {
            fleet.send(&cluster, Event::Summaries(self.stream.serial, summaries));
        }
    }

    fn hear_in_flight(&self, notice: Notice) {
        let serial = notice.serial;
        self.leader.fleet.update_workers(|workers| {
            if let Some(is_leaving) = workers.on_stream(&self.stream).map(|it| it.leaving) {
                workers.deaths.hear(&self.stream.worker, notice);
                if is_leaving {
                    workers.deaths.forget(&self.stream.worker);
                }
            }
        });
        self.stream.send(Down::Noted(v1::Noted { serial }));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let fleet = &self.leader.fleet;
        if !self.leader.stopping.is_cancelled() {
            fleet
                .update_workers(|it| it.hang_up(&self.stream, |worker| fleet.slots_of(worker) > 0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbouring_releases_work_together() {
        for (worker, expected) in [
            ("0.3.9+abc", true),
            ("0.2.0", true),
            ("0.4.1", true),
            ("0.5.0", false),
            ("1.3.0", false),
            ("", false),
        ] {
            assert_eq!(are_neighbours("0.3.0+def", worker), expected, "{worker}");
        }
    }
}
