//! `fleetward hub`, whose flags `run` and `demo` take too.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use fleetward_api::{
    client::Address,
    tls::{ClientTls, ServerTls},
};
use fleetward_cluster::kubeconfig::{ContextRef, Credentials};
use fleetward_hub::{Config, Election, Tenants};
use fleetward_model::FleetName;

use crate::{
    VERSION,
    clusters::{Clusters, DEFAULT_FLEET},
    daemon, drivers,
    listen::{self, DEFAULT_HUB, Ports},
    security::Protection,
    serve,
    token::JoinToken,
    values,
};

pub const DEFAULT_WORKER_TIMEOUT: &str = "3s";

/// Run the hub, which shares the clusters out among workers and serves the fleet's API
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward hub --kubeconfig-dir /etc/fleetward/clusters
  fleetward hub --context staging --context prod --worker-timeout 10s")]
pub struct Hub {
    #[command(flatten)]
    logging: daemon::Logging,

    #[command(flatten)]
    listeners: Listeners,

    #[command(flatten)]
    join_token: JoinToken,

    /// How long a worker may be silent before it is fenced and its slots move (500ms to 10m)
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_WORKER_TIMEOUT)]
    #[arg(value_parser = values::duration(Duration::from_millis(500)..=Duration::from_mins(10)))]
    worker_timeout: Duration,

    /// The drivers to run, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = drivers::name)]
    drivers: Vec<String>,

    /// Manage instances whose CRD someone else installed, instead of only observing them. Stop
    /// their old controller first
    #[arg(long)]
    manage_existing: bool,

    /// File that says who the tenants and callers are. Edits take effect as they are saved
    /// [default: each instance is confined to its own namespace]
    #[arg(long, value_name = "FILE")]
    tenants: Option<PathBuf>,

    /// The fleet's name. A cluster belongs to one fleet at a time
    #[arg(long, value_name = "NAME", default_value = DEFAULT_FLEET)]
    #[arg(value_parser = values::name::<FleetName>)]
    fleet: FleetName,

    /// A namespace whose Secrets may describe clusters that get rollouts, besides the hub's own; repeat
    /// it for several. Whoever can write a Secret there can have rollouts sent to a server of their own
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', value_parser = values::label)]
    trusted_secrets_namespace: Vec<String>,

    #[command(flatten)]
    driver_settings: drivers::Settings,

    #[command(flatten)]
    clusters: Clusters,

    #[command(flatten)]
    protection: Protection,

    #[command(flatten)]
    standby: Standby,
}

impl Hub {
    pub async fn run(self) -> Result<()> {
        self.run_with_workers("fleetward-hub", 0).await
    }

    /// Runs the hub and `workers` workers, in a process that traces call `service`.
    pub async fn run_with_workers(self, service: &'static str, workers: u32) -> Result<()> {
        let telemetry = self.logging.start(daemon::service(service, None))?;
        daemon::run(telemetry, async |stop| {
            let (config, ports) = self.prepare().await?;
            serve::hub(config, ports, (workers, None), stop).await
        })
        .await
    }

    /// Checks the flags against each other, and opens the ports.
    async fn prepare(self) -> Result<(Config, Ports)> {
        let (sources, home) = (self.clusters.sources()?, self.clusters.home()?);
        let home_context = home.as_ref().and_then(|it| it.context.clone());
        let pod = Credentials::in_cluster(None).map(|it| it.namespace().to_owned());
        let own_namespace = pod.unwrap_or_else(|_| fleetward_model::NAMESPACE.into());
        let tenants = self.tenants.map(Tenants::open).transpose()?;
        let tenants = tenants.unwrap_or_default();
        let mut security = self
            .protection
            .load(self.listeners.insecure, home_context.clone())?;
        if let Some(own) = &security.tls {
            security.hub_tls = Some(self.standby.tls(own.clone())?);
        }
        let has_callers = !tenants.current().callers().is_empty();
        let is_protected = security.tls.is_some() && has_callers;
        let mut ports = self.listeners.open(is_protected).await?;
        if !has_callers {
            ports.admit_own_user(&mut security);
        }
        let config = Config {
            fleet: self.fleet,
            version: VERSION.into(),
            sources,
            drivers: drivers::chosen(&self.drivers),
            driver_settings: self.driver_settings.into(),
            manage_existing: self.manage_existing,
            tenants,
            security,
            home,
            trusted_namespaces: [self.trusted_secrets_namespace, vec![own_namespace]].concat(),
            election: self
                .standby
                .election(ports.grpc.local_addr()?, home_context)?,
            join_token: self.join_token.load()?,
            worker_timeout: self.worker_timeout,
        };
        Ok((config, ports))
    }
}

/// Where a hub listens.
#[derive(clap::Args)]
pub struct Listeners {
    /// Where to serve gRPC, to workers and clients
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_HUB)]
    listen: Address,

    /// Where to serve the status page, /metrics, /healthz and /readyz
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7401")]
    http: Address,

    /// Answer beyond loopback even without TLS, or without callers
    #[arg(long)]
    pub insecure: bool,
}

impl Listeners {
    /// Opens the ports. `is_protected` says that there are both TLS and callers.
    pub async fn open(&self, is_protected: bool) -> Result<Ports> {
        let needs = "TLS (--tls-cert-file) and callers (--tenants), or anyone who reaches it could \
                     read the fleet's status";
        let is_allowed = is_protected || self.insecure;
        listen::check_exposure("--listen", &self.listen, is_allowed, needs)?;
        Ports::open(&self.listen, &self.http).await
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Standby hubs")]
struct Standby {
    /// Elect one of several hubs with a Kubernetes Lease. The others pass callers on to it
    #[arg(long)]
    leader_elect: bool,

    /// Kubeconfig of the cluster that holds the Lease [default: the home, or else the default kubeconfig]
    #[arg(long, value_name = "FILE")]
    leader_elect_kubeconfig: Option<PathBuf>,

    /// The namespace of the Lease
    #[arg(long, value_name = "NAMESPACE", default_value = fleetward_model::NAMESPACE)]
    #[arg(value_parser = values::name::<String>)]
    leader_elect_namespace: String,

    /// Where standbys reach this hub while it leads [default: the address of --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,

    /// PEM authorities of the other hubs' certificates [default: trust only this hub's own]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// The name to expect in the other hubs' certificates [default: the host that is dialled]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
}

impl Standby {
    /// How the pages and the workers in this process recognize the leader, which may be this hub.
    fn tls(&self, own: ServerTls) -> Result<ClientTls> {
        let tls = ClientTls {
            authorities: self.ca_file.clone(),
            server_name: self.tls_server_name.clone(),
            identity: None,
            own: Some(own),
        };
        tls.check()?;
        Ok(tls)
    }

    fn election(self, bound: SocketAddr, home: Option<ContextRef>) -> Result<Option<Election>> {
        if !self.leader_elect {
            return Ok(None);
        }
        ensure!(
            self.advertise.is_some() || !bound.ip().is_unspecified(),
            "--leader-elect needs --advertise, because --listen {bound} does not tell other hubs \
             where to reach this one"
        );
        Ok(Some(Election {
            kubeconfig: self.leader_elect_kubeconfig.map(Into::into).or(home),
            namespace: self.leader_elect_namespace,
            advertise: self
                .advertise
                .map_or_else(|| listen::local_address(bound), Ok)?,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::parse_words;

    #[test]
    fn a_hub_on_a_wildcard_must_say_where_it_is() {
        let advertised = |words, bound: &str| {
            let election = parse_words::<Standby>(words)
                .unwrap()
                .election(bound.parse().unwrap(), None);
            election.map(|election| election.map(|it| it.advertise.to_string()))
        };
        assert_eq!(advertised("", "0.0.0.0:1").unwrap(), None);
        assert_eq!(
            advertised("--leader-elect", "[::1]:1").unwrap().unwrap(),
            "[::1]:1"
        );
        assert!(advertised("--leader-elect", "0.0.0.0:1").is_err());
        let named = advertised("--leader-elect --advertise hub.test:2", "0.0.0.0:1");
        assert_eq!(named.unwrap().unwrap(), "hub.test:2");
    }

    #[test]
    fn a_bad_value_is_refused_with_its_flag_and_the_cause() {
        for (flag, value, cause) in [
            ("--drivers", "jaeger,kafka", "choose from: jaeger"),
            ("--fleet", "a/b", "not a valid name"),
            ("--listen", "7400", "expected host:port"),
            ("--worker-timeout", "100ms", "from 500ms to 10m"),
        ] {
            let error = parse_words::<Hub>(&format!("{flag} {value}"))
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(flag) && error.contains(cause), "{error}");
        }
    }
}
