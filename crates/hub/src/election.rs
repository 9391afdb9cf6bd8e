//! Elects one of several hubs with a Kubernetes Lease.
//!
//! The Lease only saves hubs from working against each other. Exclusive rights never rest on it:
//! two hubs that both believe they lead are kept safe by the ledgers.
//!
//! `kubert` and `kube-lease-manager` both judge expiry by comparing the holder's `renewTime` with
//! the local clock, so skew between hubs would depose a live leader. `kube-lease-manager` also
//! keeps leading while it cannot renew, and does not say who leads, which a standby needs to know.

use std::time::Duration;

use fleetward_cluster::{
    ApiServer,
    accounts::ensure_namespace,
    kubeconfig::{self, Credentials},
};
use fleetward_model::{ApiError, Cause, FleetName, GroupKind, Object, Patch, Resource};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::config::Election;

const LEASES: Resource = Resource::namespaced(
    GroupKind::new("coordination.k8s.io", "Lease"),
    "v1",
    "leases",
);
const LEASE_DURATION: Duration = Duration::from_secs(10);
/// A leader that cannot renew steps down well before another may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(7);
const INTERVAL: Duration = Duration::from_secs(1);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(2);

/// Who leads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum LeaseHolder {
    #[default]
    Unknown,
    This,
    /// At this address.
    Other(String),
}

impl Election {
    pub(crate) fn credentials(&self) -> Result<Credentials, kubeconfig::Error> {
        Credentials::for_own_cluster(self.kubeconfig.as_ref())
    }
}

/// This hub's part in the election. A holder is known by its address, which only one process can
/// listen on, so a hub that restarts in place takes its Lease back at once.
pub(crate) struct Candidate<'a> {
    election: &'a Election,
    lease: String,
    api: Option<ApiServer>,
    /// The Lease's version and when it was first seen. Other hubs' clocks are never consulted.
    observed: Option<(String, Instant)>,
}

impl<'a> Candidate<'a> {
    pub fn new(election: &'a Election, fleet: &FleetName) -> Self {
        let fleet = fleet.as_str().to_lowercase().replace(['_', '.'], "-");
        Self {
            election,
            lease: format!("fleetward-hub-{fleet}"),
            api: None,
            observed: None,
        }
    }

    /// Keeps `leader` up to date. It never returns.
    pub async fn campaign(&mut self, leader: &watch::Sender<LeaseHolder>) {
        let (mut confirmed_at, mut last_problem) = (Instant::now(), String::new());
        loop {
            let started = Instant::now();
            let now_leading = match self.attempt().await {
                Ok(leading) => {
                    (confirmed_at, last_problem) = (started, String::new());
                    Some(leading)
                }
                Err(problem) => {
                    if problem != last_problem {
                        tracing::warn!("leader election: {problem}");
                        last_problem = problem;
                    }
                    (confirmed_at.elapsed() > RENEW_DEADLINE).then_some(LeaseHolder::Unknown)
                }
            };
            if let Some(now_leading) =
                now_leading.filter(|now_leading| *now_leading != *leader.borrow())
            {
                leader.send_replace(now_leading);
            }
            sleep(INTERVAL).await;
        }
    }

    /// Gives the Lease up if this hub holds it, so that a standby need not wait for it to expire.
    pub async fn resign(&self) {
        let resigning = async {
            let api = self.api.as_ref()?;
            let lease = api
                .get(&LEASES, Some(&self.election.namespace), &self.lease)
                .await
                .ok()??;
            (holder(&lease) == self.election.advertise.to_string()).then_some(())?;
            self.write(api, Some(&lease), &json!({ "holderIdentity": "" }))
                .await
                .ok()
        };
        let _ = timeout(ATTEMPT_DEADLINE, resigning).await;
    }

    async fn attempt(&mut self) -> Result<LeaseHolder, String> {
        if self.api.is_none() {
            let credentials = self.election.credentials().map_err(|it| it.to_string())?;
            self.api = Some(credentials.connect().await.map_err(|it| it.to_string())?);
        }
        let api = self.api.clone().expect("connected above");
        let result = timeout(ATTEMPT_DEADLINE, self.contend(&api))
            .await
            .map_err(|_| "the cluster does not answer")?;
        result.map_err(|error| {
            self.api
                .take_if(|_| matches!(error.cause, Cause::Unauthorized(_)));
            error.to_string()
        })
    }

    async fn contend(&mut self, api: &ApiServer) -> Result<LeaseHolder, ApiError> {
        let namespace = &self.election.namespace;
        let me = self.election.advertise.to_string();
        loop {
            let lease = api.get(&LEASES, Some(namespace), &self.lease).await?;
            let holder = lease.as_ref().map(holder).unwrap_or_default();
            if let Some(lease) = lease
                .as_ref()
                .filter(|_| !holder.is_empty() && holder != me)
            {
                let version = lease.resource_version();
                self.observed.take_if(|(seen, _)| seen != version);
                let (_, since) = (self.observed).get_or_insert((version.into(), Instant::now()));
                if since.elapsed() < LEASE_DURATION {
                    return Ok(LeaseHolder::Other(holder));
                }
            }
            let now = format!("{:.6}", Timestamp::now());
            let mut spec = json!({ "holderIdentity": me, "leaseDurationSeconds": LEASE_DURATION.as_secs(), "renewTime": now });
            if holder != me {
                spec["acquireTime"] = now.into();
            }
            match self.write(api, lease.as_ref(), &spec).await {
                Ok(()) => return Ok(LeaseHolder::This),
                Err(error) if error.is_conflict() => {}
                Err(error) if error.is_not_found() && lease.is_none() => {
                    ensure_namespace(api, namespace).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn write(
        &self,
        api: &ApiServer,
        over: Option<&Object>,
        spec: &Value,
    ) -> Result<(), ApiError> {
        let namespace = Some(&*self.election.namespace);
        let body = json!({ "metadata": { "name": self.lease, "resourceVersion": over.map(Object::resource_version) }, "spec": spec });
        let written = match over {
            Some(_) => (api.patch(&LEASES, namespace, &self.lease, Patch::Merge(&body))).await,
            None => api.create(&LEASES, namespace, &body).await,
        };
        written.map(drop)
    }
}

fn holder(lease: &Object) -> String {
    let lease: Value = lease.decode().unwrap_or_default();
    let holder = lease["spec"]["holderIdentity"].as_str();
    holder.unwrap_or_default().into()
}
