//! The worker's stream to the hub, which it opens again whenever it breaks.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use fleetward_api::{
    client::{self, ConnectError},
    v1::{
        self, coordinator_client::CoordinatorClient, join_request::Message as Up,
        join_response::Message as Down,
    },
};
use fleetward_model::Backoff;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, sleep, sleep_until, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};

use crate::{error::Error, inspect, resync, shared::Shared};

/// Short, since the hub gives a closed stream one second to come back.
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));
const JOIN_DEADLINE: Duration = Duration::from_secs(5);
/// How long a stopping worker waits for the hub to take its slots. Past that, they fail over.
const HANDOVER_DEADLINE: Duration = Duration::from_secs(5);

/// An open stream.
struct Session {
    up: mpsc::Sender<v1::JoinRequest>,
    down: Streaming<v1::JoinResponse>,
    heartbeat_interval: Duration,
    timeout: Duration,
    /// What the hub welcomed the worker with.
    tenants: v1::Tenants,
}

/// Why a stream ended before the shard was handed over.
enum Break {
    Stream(Status),
    Worker(Error),
}

impl From<Status> for Break {
    fn from(status: Status) -> Self {
        Self::Stream(status)
    }
}

/// Stays connected until `stop`, and then until the shard is handed over.
pub(crate) async fn run(
    shared: &Arc<Shared>,
    address: SocketAddr,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let overdue = async {
        stop.cancelled().await;
        sleep(HANDOVER_DEADLINE).await;
    };
    tokio::select! {
        result = stay_connected(shared, address, stop) => result,
        () = overdue => {
            tracing::warn!("the hub did not take every slot in time; the rest will fail over");
            Ok(())
        }
    }
}

async fn stay_connected(
    shared: &Arc<Shared>,
    address: SocketAddr,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let (hub, worker) = (&shared.config.hub, &shared.id.name);
    let pool = shared.engines.lock().pool();
    let (mut failures, mut last_problem) = (0u32, String::new());
    // With no hub there is nobody to hand over to.
    while let Some(joining) = stop
        .run_until_cancelled(timeout(JOIN_DEADLINE, join(shared, address)))
        .await
    {
        let status = match joining
            .unwrap_or_else(|_| Ok(Err(Status::deadline_exceeded("the hub does not answer"))))?
        {
            Ok(mut session) => {
                shared.hear_tenants(std::mem::take(&mut session.tenants))?;
                tracing::info!(%worker, %hub, "joined");
                (failures, last_problem) = (0, String::new());
                shared.joined.store(true, Ordering::Relaxed);
                shared.connected.store(true, Ordering::Relaxed);
                pool.in_flight().connected();
                let result = session.serve(shared, stop).await;
                pool.in_flight().disconnected();
                shared.connected.store(false, Ordering::Relaxed);
                match result {
                    Ok(()) => break,
                    Err(Break::Stream(status)) => status,
                    Err(Break::Worker(error)) => return Err(error),
                }
            }
            Err(status) => status,
        };
        // A worker with a shard outlasts a hub that is misconfigured for a while. But once another
        // process has its name, it has been replaced.
        let is_refusal = matches!(
            status.code(),
            Code::Unauthenticated
                | Code::FailedPrecondition
                | Code::InvalidArgument
                | Code::Unimplemented
        );
        if status.code() == Code::AlreadyExists
            || (is_refusal && !shared.joined.load(Ordering::Relaxed))
        {
            let why = if status.code() == Code::Unimplemented {
                "it is not a Fleetward hub"
            } else {
                status.message()
            };
            return Err(Error::Refused {
                hub: hub.clone(),
                why: why.into(),
            });
        }
        if status.message() != last_problem {
            status.message().clone_into(&mut last_problem);
            tracing::warn!(%worker, "no stream to the hub, trying again: {last_problem}");
        }
        failures = failures.saturating_add(1);
        sleep(RECONNECT.delay(failures, rand::random())).await;
    }
    Ok(())
}

async fn join(shared: &Shared, address: SocketAddr) -> Result<Result<Session, Status>, Error> {
    let config = &shared.config;
    let tls = config.security.hub_tls.as_ref();
    let connection = match client::connect(&config.hub, tls, Some(&config.join_token)).await {
        Ok(connection) => connection,
        Err(ConnectError::Token) => return Err(Error::Token),
        Err(unreachable) => return Ok(Err(Status::unavailable(unreachable.to_string()))),
    };
    let hello = Up::Hello(v1::Hello {
        name: shared.id.name.to_string(),
        incarnation: shared.id.incarnation.to_string(),
        version: config.version.clone(),
        address: address.to_string(),
        holdings: shared.engines.lock().start_stream(),
        drivers: config.drivers.names(),
        returning: shared.joined.load(Ordering::Relaxed),
        drained: shared.drained.load(Ordering::Relaxed),
        // Nothing here reads it, but the hub of the last release refuses a worker without it.
        knows_tenants: true,
    });
    let (up, outbox) = mpsc::channel(4);
    let requests = futures::stream::iter([hello.into()]).chain(ReceiverStream::new(outbox));
    let opening = async {
        let mut down = CoordinatorClient::new(connection)
            .join(requests)
            .await?
            .into_inner();
        let Some(Down::Welcome(welcome)) =
            down.message().await?.and_then(|response| response.message)
        else {
            return Err(Status::unavailable("the hub sent no welcome"));
        };
        let duration = |duration: Option<_>| {
            duration
                .and_then(|duration| Duration::try_from(duration).ok())
                .filter(|duration| !duration.is_zero())
        };
        let timing = duration(welcome.heartbeat_interval).zip(duration(welcome.timeout));
        let (heartbeat_interval, timeout) =
            timing.ok_or_else(|| Status::unavailable("the hub's welcome has no timing"))?;
        Ok(Session {
            up,
            down,
            heartbeat_interval,
            timeout,
            tenants: welcome.tenants.unwrap_or_default(),
        })
    };
    Ok(opening.await)
}

impl Session {
    /// Returns `Ok` once the shard has been handed over after `stop`.
    async fn serve(mut self, shared: &Arc<Shared>, stop: &CancellationToken) -> Result<(), Break> {
        let news = shared.engines.lock().news();
        let pool = shared.engines.lock().pool();
        let mut heartbeats = tokio::time::interval(self.heartbeat_interval);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut answers = FuturesUnordered::new();
        let mut outbox = VecDeque::new();
        let (mut heard, mut leaving) = (Instant::now(), false);
        loop {
            if leaving && outbox.is_empty() && shared.engines.lock().is_empty() {
                // The hub ends its side once it has read all that was sent.
                drop(self.up);
                while let Ok(Some(_)) = self.down.message().await {}
                return Ok(());
            }
            if outbox.is_empty() {
                outbox.extend(shared.engines.lock().next_message());
            }
            tokio::select! {
                response = self.down.message() => {
                    heard = Instant::now();
                    match response?.ok_or_else(|| Status::unavailable("the hub closed the stream"))?.message {
                        Some(Down::Orders(orders)) => shared.engines.lock().apply(&orders),
                        Some(Down::Dismissal(v1::Dismissal { cluster, account })) => shared.engines.lock().retire(&cluster.into(), &account.into()),
                        Some(Down::Resync(order)) => answers.push(resync::carry_out(shared, order).map(Up::Resync).boxed()),
                        Some(Down::Inquiry(asked)) => answers.push(inspect::answer(shared, asked).map(Up::Findings).boxed()),
                        Some(Down::Drained(_)) => shared.drained.store(true, Ordering::Relaxed),
                        Some(Down::Tenants(tenants)) => shared.hear_tenants(tenants).map_err(Break::Worker)?,
                        Some(Down::Admissions(admissions)) => shared.engines.lock().set_admissions(admissions),
                        Some(Down::Noted(noted)) => pool.in_flight().noted(noted.serial),
                        Some(Down::Heartbeat(_) | Down::Welcome(_)) | None => {}
                    }
                }
                permit = self.up.reserve(), if !outbox.is_empty() => {
                    let permit = permit.map_err(|_| Status::unavailable("the hub closed the stream"))?;
                    permit.send(outbox.pop_front().expect("checked above").into());
                }
                _ = heartbeats.tick() => outbox.push_front(Up::Heartbeat(v1::Heartbeat {})),
                Some(answer) = answers.next() => outbox.push_back(answer),
                () = news.notified() => {}
                () = stop.cancelled(), if !leaving => {
                    leaving = true;
                    outbox.push_back(Up::Leaving(v1::Leaving {}));
                }
                () = sleep_until(heard + self.timeout) => return Err(Status::deadline_exceeded("the hub went silent").into()),
            }
        }
    }
}
