//! The `Coordinator` gRPC service: admits workers, and carries their streams.

use std::{sync::Arc, time::Duration};

use fleetward_api::v1::{
    coordinator_server,
    join_request::Message as Up,
    join_response::Message as Down,
    {self},
};
use fleetward_model::{WorkerId, check_name};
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

use crate::term::Term;

const HELLO_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct Coordinator(pub Arc<Term>);

#[tonic::async_trait]
impl coordinator_server::Coordinator for Coordinator {
    type JoinStream = BoxStream<'static, Result<v1::JoinResponse, Status>>;

    async fn join(
        &self,
        request: Request<Streaming<v1::JoinRequest>>,
    ) -> Result<Response<Self::JoinStream>, Status> {
        let term = &self.0;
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
        if !are_neighbours(&term.config.version, &hello.version) {
            let (hub, worker) = (&term.config.version, &hello.version);
            return Err(Status::failed_precondition(format!(
                "the hub is release {hub} and the worker {worker:?}; they may differ by one minor release at most"
            )));
        }
        if !hello.knows_tenants {
            return Err(Status::failed_precondition(
                "this worker is too old to confine tenants",
            ));
        }

        let (outbox, outbound) = mpsc::unbounded_channel();
        let heartbeat_interval = (term.config.worker_timeout / 6).min(Duration::from_millis(500));
        let welcome = v1::Welcome {
            heartbeat_interval: heartbeat_interval.try_into().ok(),
            timeout: term.config.worker_timeout.try_into().ok(),
            tenants: None,
        };
        let id = WorkerId {
            name: hello.name.as_str().into(),
            incarnation: hello.incarnation.as_str().into(),
        };
        let serial = self.admit(&id, &hello, &welcome, outbox).await?;
        tracing::info!(worker = %id.name, incarnation = %id.incarnation, "a worker joined");

        let session = Session {
            term: term.clone(),
            id,
            serial,
        };
        session.check_drivers(&hello.drivers);
        // The reply stream owns the task, so whichever side ends, the session does.
        let task = AbortOnDropHandle::new(tokio::spawn(session.serve(inbound, heartbeat_interval)));
        Ok(Response::new(
            UnboundedReceiverStream::new(outbound)
                .map(Ok)
                .take_until(task)
                .boxed(),
        ))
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
    async fn admit(
        &self,
        id: &WorkerId,
        hello: &v1::Hello,
        welcome: &v1::Welcome,
        outbox: mpsc::UnboundedSender<v1::JoinResponse>,
    ) -> Result<u64, Status> {
        let mut first_count = None;
        loop {
            {
                let mut fleet = self.0.fleet.lock();
                match fleet.join(id, hello, welcome, outbox.clone()) {
                    Ok(serial) => return Ok(serial),
                    Err(taken) => {
                        // One heartbeat may have been sent just before the holder died.
                        let count = fleet.workers[&id.name].heartbeats;
                        if count >= *first_count.get_or_insert(count) + 2 {
                            return Err(Status::already_exists(taken.to_string()));
                        }
                    }
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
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
    term: Arc<Term>,
    id: WorkerId,
    serial: u64,
}

impl Session {
    /// A worker of the release before may lack a driver. It can still run the others.
    fn check_drivers(&self, drivers: &[String]) {
        let missing = self
            .term
            .config
            .drivers
            .names()
            .into_iter()
            .find(|name| !drivers.contains(name));
        if let Some((missing, worker)) =
            missing.zip(self.term.fleet.lock().workers.get_mut(&self.id.name))
        {
            worker.last_error =
                format!("it lacks the driver {missing}, whose instances stay pending in its slots");
        }
    }

    async fn serve(self, mut inbound: Streaming<v1::JoinRequest>, heartbeat_interval: Duration) {
        let mut heartbeats = tokio::time::interval(heartbeat_interval);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                request = inbound.message() => match request {
                    Ok(Some(request)) => self.hear(request.message),
                    Ok(None) | Err(_) => return,
                },
                _ = heartbeats.tick() => {
                    if let Some(worker) = self.term.fleet.lock().worker(&self.id) {
                        worker.send(Down::Heartbeat(v1::Heartbeat {}));
                    }
                }
                () = self.term.over.cancelled() => return,
            }
        }
    }

    fn hear(&self, message: Option<Up>) {
        let fleet = &mut *self.term.fleet.lock();
        let worker = fleet
            .workers
            .get_mut(&self.id.name)
            .filter(|worker| worker.serial == self.serial);
        let Some((stream, heartbeats, leaving)) = worker.and_then(|worker| {
            Some((
                worker.stream.as_mut()?,
                &mut worker.heartbeats,
                &mut worker.leaving,
            ))
        }) else {
            return;
        };
        fleet.roster.heard(&self.id.name);
        match message {
            Some(Up::Heartbeat(_)) => *heartbeats += 1,
            Some(Up::Holding(holding)) => fleet.hear_holding(&self.id, &holding),
            Some(Up::Summaries(summaries)) => {
                for instance in summaries.removed {
                    fleet.index.report(&self.id, &instance.key(), None);
                }
                for instance in summaries.updated {
                    fleet.deaths.recall(&instance);
                    fleet
                        .index
                        .report(&self.id, &instance.key(), Some(instance.into_summary()));
                }
            }
            Some(Up::Resync(report)) => {
                if let Some(waiter) = stream.resyncs.remove(&report.id) {
                    let _ = waiter.send(report.results);
                }
            }
            Some(Up::Findings(findings)) => {
                if let Some(waiter) = stream.inquiries.remove(&findings.id) {
                    let _ = waiter.send(findings.answer);
                }
            }
            Some(Up::Leaving(_)) => {
                *leaving = true;
                fleet.deaths.excuse(&self.id);
                fleet.ask_for_placement();
            }
            Some(Up::InHand(in_hand)) => {
                let noted = v1::Noted {
                    serial: in_hand.serial,
                };
                fleet.deaths.hear(&self.id, in_hand);
                if *leaving {
                    fleet.deaths.excuse(&self.id);
                }
                let _ = stream.outbox.send(Down::Noted(noted).into());
            }
            Some(Up::Hello(_)) | None => {}
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut fleet = self.term.fleet.lock();
        if !self.term.over.is_cancelled()
            && fleet
                .worker(&self.id)
                .is_some_and(|worker| worker.serial == self.serial)
        {
            fleet.hang_up(&self.id.name, "its connection closed");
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
