//! A fleet of real hub and worker processes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::SocketAddr,
    path::PathBuf,
};

use fleetward_api::{
    client::{self, Connection},
    tls::ClientTls,
    v1::{self, State, fleet_client::FleetClient},
};
use fleetward_sandbox::{
    ApiProxy, Port,
    process::{Guarded, GuardedDir, Signal},
};
use fleetward_sharding::ownership::Ledger;
use futures::future::join_all;
use secrecy::SecretString;
use serde_json::json;

use super::{
    Member, Output, Space, admin_token, command, eventually, http, process::with_descriptors, run,
    until,
};

/// The name of the process that [`Fleet::start_hub`] starts.
const HUB: &str = "hub";

/// Processes and their clusters. If the test fails, the end of each log is printed.
pub struct Fleet {
    /// By name. They are dropped before the clusters go back to the pool.
    processes: BTreeMap<String, Guarded>,
    pub members: Vec<Member>,
    /// Set for every process that is started from now on.
    pub env: Vec<(&'static str, String)>,
    /// How many files each process that is started from now on may have open.
    pub descriptors: Option<u32>,
    /// What [`client`](Self::client) presents, and so every method that asks the hub. By default
    /// that is the hub's admin token.
    pub token: Option<SecretString>,
    /// How [`client`](Self::client) reaches a hub that has TLS.
    pub tls: Option<ClientTls>,
    /// Where the processes that are started from now on serve HTTP.
    pub http: SocketAddr,
    hub_port: Port,
    dir: GuardedDir,
    logs: Vec<PathBuf>,
}

impl Fleet {
    /// A hub and the workers `w1`, `w2`, … over pooled clusters, once every slot has an owner.
    pub async fn start(clusters: &[&str], workers: usize) -> Self {
        let mut fleet =
            Self::over(join_all(clusters.iter().map(|name| Member::pooled(name))).await);
        fleet.launch(&[], workers).await;
        fleet
    }

    /// As [`start`](Self::start), over one cluster `east` that is reached through a proxy.
    pub async fn behind_proxy(workers: usize) -> (Self, ApiProxy) {
        Self::through_proxy_to(Member::pooled("east").await, workers).await
    }

    pub async fn through_proxy_to(member: Member, workers: usize) -> (Self, ApiProxy) {
        let mut fleet = Self::over(vec![member]);
        let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
        fleet.route(0, proxy.address());
        fleet.launch(&[], workers).await;
        (fleet, proxy)
    }

    /// Has the fleet reach its member at `index` through a proxy.
    pub fn route(&self, index: usize, proxy: SocketAddr) {
        let member = &self.members[index];
        self.write_kubeconfig(&member.name, &member.hub_kubeconfig_via(proxy));
    }

    /// Kubeconfigs for `members` and a join token, with nothing running yet.
    pub fn over(members: Vec<Member>) -> Self {
        let (hub_port, dir) = (Port::reserve().unwrap(), GuardedDir::new().unwrap());
        let fleet = Self {
            processes: BTreeMap::new(),
            members,
            env: Vec::new(),
            descriptors: None,
            token: None,
            tls: None,
            http: ([127, 0, 0, 1], 0).into(),
            hub_port,
            dir,
            logs: Vec::new(),
        };
        fs::create_dir(fleet.path("kubeconfigs")).unwrap();
        fs::write(fleet.path("join-token"), "join-token-for-tests\n").unwrap();
        for member in &fleet.members {
            fleet.write_kubeconfig(&member.name, &member.hub_kubeconfig_via(member.address()));
        }
        fleet
    }

    /// Starts a hub with `flags` and the workers `w1`, `w2`, …, and waits until every slot has an owner.
    pub async fn launch(&mut self, flags: &[&str], workers: usize) {
        self.start_hub(flags);
        for n in 1..=workers {
            self.start_worker(&format!("w{n}"));
        }
        self.until_placed(workers).await;
    }

    /// A path in the fleet's own directory. `kubeconfigs` and `join-token` are there.
    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).to_str().unwrap().into()
    }

    /// Adds or replaces a cluster's kubeconfig, in one step.
    pub fn write_kubeconfig(&self, cluster: &str, text: &str) {
        fs::write(self.path("next-kubeconfig"), text).unwrap();
        fs::rename(
            self.path("next-kubeconfig"),
            self.path(&format!("kubeconfigs/{cluster}.yaml")),
        )
        .unwrap();
    }

    /// Writes the tenants file in one step, and returns its path, for `--tenants`.
    pub fn write_tenants(&self, text: &str) -> String {
        fs::write(self.path("next-tenants"), text).unwrap();
        fs::rename(self.path("next-tenants"), self.path("tenants.yaml")).unwrap();
        self.path("tenants.yaml")
    }

    /// Gives the instances of every namespace the reach of the original operators, under each hub
    /// that is started from now on.
    pub fn unconfine(&mut self) {
        let file = self.write_tenants("tenants: [{ name: default, unconfined: true }]");
        self.env.push(("FLEETWARD_TENANTS", file));
    }

    pub fn hub_address(&self) -> SocketAddr {
        self.hub_port.address()
    }

    /// Starts the process `hub`.
    pub fn start_hub(&mut self, flags: &[&str]) {
        self.start_hub_at(HUB, self.hub_address(), flags);
    }

    pub fn start_hub_at(&mut self, process: &str, listen: SocketAddr, flags: &[&str]) {
        let (listen, kubeconfigs) = (listen.to_string(), self.path("kubeconfigs"));
        self.spawn(
            process,
            &[
                &["hub", "--listen", &listen, "--kubeconfig-dir", &kubeconfigs],
                flags,
            ]
            .concat(),
        );
    }

    /// Starts a worker, as the process of the same name.
    pub fn start_worker(&mut self, name: &str) {
        self.start_worker_via(name, self.hub_address());
    }

    pub fn start_worker_via(&mut self, name: &str, hub: SocketAddr) {
        self.spawn(name, &["worker", "--name", name, "--hub", &hub.to_string()]);
    }

    /// Starts `fleetward` with `args` and the join token, in place of any process of that name.
    pub fn spawn(&mut self, process: &str, args: &[&str]) {
        self.processes.remove(process);
        let mut command = command(args);
        command
            .args([
                "--http",
                &self.http.to_string(),
                "--join-token-file",
                &self.path("join-token"),
            ])
            .envs(self.env.clone());
        if let Some(limit) = self.descriptors {
            command = with_descriptors(&command, limit);
        }
        let log = self
            .dir
            .path()
            .join(format!("{}-{process}.log", self.logs.len()));
        self.processes
            .insert(process.into(), Guarded::spawn(command, &log).unwrap());
        self.logs.push(log);
    }

    pub fn process(&self, name: &str) -> &Guarded {
        &self.processes[name]
    }

    /// Sends a process SIGKILL, and waits until it is dead.
    pub async fn kill(&self, process: &str) {
        self.process(process).signal(Signal::KILL).unwrap();
        self.process(process).wait().await;
    }

    /// Sends a process SIGTERM, and waits until it has ended well.
    pub async fn stop(&self, process: &str) {
        let status = self
            .process(process)
            .terminate(super::DEADLINE)
            .await
            .unwrap();
        assert!(status.success(), "{process} ended with {status}");
    }

    /// All that every process has logged.
    pub fn logs(&self) -> String {
        self.logs
            .iter()
            .map(|log| fs::read_to_string(log).unwrap())
            .collect()
    }

    /// Where a process's `grpc` or `http` listener is reached over loopback, once it is open.
    pub async fn address_of(&self, process: &str, listener: &str) -> SocketAddr {
        let logged = async || {
            let log = self.process(process).log();
            let (_, rest) = log.split_once(&format!(" {listener}="))?;
            rest.split_once([' ', '\n'])?.0.parse::<SocketAddr>().ok()
        };
        let bound = until("it listens", logged, Option::is_some).await.unwrap();
        ([127, 0, 0, 1], bound.port()).into()
    }

    /// The status code of a `GET` to a process's `--http` listener.
    pub async fn probe(&self, process: &str, path: &str) -> u16 {
        let address = self.address_of(process, "http").await;
        http::get(address, path, None).await.unwrap().0
    }

    /// Runs a client command against the hub.
    pub async fn cli(&self, args: &[&str]) -> Output {
        run(command(
            &[args, &["--hub", &self.hub_address().to_string()]].concat(),
        ))
        .await
    }

    /// Connects to the hub, as soon as it answers.
    pub async fn client(&self) -> FleetClient<Connection> {
        let address = self.hub_address().to_string().parse().unwrap();
        let connect = async |token: Option<SecretString>| {
            let connecting =
                async || client::connect(&address, self.tls.as_ref(), token.as_ref()).await;
            client::fleet_over(eventually("the hub answers", connecting).await)
        };
        let token = || (self.token.clone()).or_else(|| admin_token(self.hub_address()));
        if token().is_none() {
            // A hub that is starting has stored its token by the time of its first reply.
            let _ = (connect(None)
                .await
                .get_status(v1::GetStatusRequest::default()))
            .await;
        }
        connect(token()).await
    }

    pub async fn instances(&self) -> Vec<v1::Instance> {
        let list = async || {
            client::list_all(
                &mut self.client().await,
                v1::ListInstancesRequest::default(),
            )
            .await
        };
        eventually("the hub lists instances", list).await.instances
    }

    pub async fn clusters(&self) -> Vec<v1::ClusterInfo> {
        let list = async || {
            self.client()
                .await
                .list_clusters(v1::ListClustersRequest::default())
                .await
        };
        eventually("the hub lists clusters", list)
            .await
            .into_inner()
            .clusters
    }

    pub async fn workers(&self) -> Vec<v1::WorkerInfo> {
        let list = async || {
            self.client()
                .await
                .list_workers(v1::ListWorkersRequest::default())
                .await
        };
        eventually("the hub lists workers", list)
            .await
            .into_inner()
            .workers
    }

    /// Waits until exactly `workers` are listed, apart from lost ones, and they own every slot of every member.
    pub async fn until_placed(&self, workers: usize) {
        until(
            "every slot has an owner",
            async || self.workers().await,
            |listed| {
                let ready = listed
                    .iter()
                    .filter(|worker| worker.state() == v1::WorkerState::Ready);
                let present = listed
                    .iter()
                    .filter(|it| it.state() != v1::WorkerState::Lost);
                present.count() == workers
                    && ready.map(|worker| worker.slots as usize).sum::<usize>()
                        == 64 * self.members.len()
            },
        )
        .await;
    }

    /// Waits until the hub lists an instance that passes `test`.
    pub async fn until_instance(
        &self,
        space: &Space,
        name: &str,
        test: impl Fn(&v1::Instance) -> bool,
    ) -> v1::Instance {
        let is_it = |found: &v1::Instance| {
            (&found.cluster, &found.namespace, &*found.name)
                == (&space.cluster, &space.namespace, name)
        };
        let read = async || self.instances().await.into_iter().find(is_it);
        until(
            &format!("the hub lists {name} as expected"),
            read,
            |found| found.as_ref().is_some_and(&test),
        )
        .await
        .unwrap()
    }

    /// Waits until the hub lists a cluster that passes `test`.
    pub async fn until_cluster(
        &self,
        name: &str,
        test: impl Fn(&v1::ClusterInfo) -> bool,
    ) -> v1::ClusterInfo {
        let read = async || {
            self.clusters()
                .await
                .into_iter()
                .find(|cluster| cluster.name == name)
        };
        until(
            &format!("the hub lists {name} as expected"),
            read,
            |found| found.as_ref().is_some_and(&test),
        )
        .await
        .unwrap()
    }

    /// Waits until there are exactly `count` instances, all ready, and exactly `workers` own them.
    pub async fn until_ready_on(&self, count: usize, workers: &[&str]) -> Vec<v1::Instance> {
        eventually(
            &format!("{count} instances are ready on {workers:?}"),
            async || {
                let instances = self.instances().await;
                let owners: BTreeSet<&str> =
                    instances.iter().map(|instance| &*instance.worker).collect();
                let unready: Vec<_> = instances
                    .iter()
                    .filter(|instance| instance.state() != State::Ready)
                    .collect();
                if instances.len() == count
                    && unready.is_empty()
                    && owners == workers.iter().copied().collect()
                {
                    return Ok(instances);
                }
                Err(format!(
                    "{} instances on {owners:?}, of which {} are not ready, such as {:?}",
                    instances.len(),
                    unready.len(),
                    unready.first()
                ))
            },
        )
        .await
    }

    /// Creates `each` default Jaegers in a new namespace of every member. They are named `app00`,
    /// `app01`, …, and so is each one's Deployment.
    pub async fn populate(&self, each: usize) -> Vec<Space> {
        let populate = async |member: &Member| {
            let space = member.namespace("apps").await;
            for n in 0..each {
                space.jaeger(&format!("app{n:02}"), &json!({})).await;
            }
            space
        };
        join_all(self.members.iter().map(populate)).await
    }

    /// Forces a reconcile of every instance in `space`, waits, and returns how many writes they sent.
    pub async fn resync(&self, space: &Space) -> u32 {
        self.until_cluster(&space.cluster, |it| !it.uncounted).await;
        let request = v1::ResyncRequest {
            cluster: space.cluster.clone(),
            namespace: space.namespace.clone(),
            wait: true,
            ..Default::default()
        };
        let results = self
            .client()
            .await
            .resync(request)
            .await
            .unwrap()
            .into_inner()
            .results;
        assert!(
            results
                .iter()
                .all(|result| result.outcome() == v1::ResyncOutcome::Completed),
            "{results:#?}"
        );
        results.iter().map(|result| result.writes).sum()
    }

    /// The ledger that a member stores.
    pub async fn ledger(member: &Member) -> Ledger {
        let stored = member
            .space("fleetward-system")
            .until("ConfigMap", "fleetward-ledger", |_| true)
            .await;
        Ledger::decode(
            stored["data"]["ledger.json"].as_str().unwrap(),
            &"default".into(),
        )
        .unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for log in self.logs.iter().filter(|_| std::thread::panicking()) {
            let text = fs::read_to_string(log).unwrap_or_default();
            let lines: Vec<&str> = text
                .lines()
                .filter(|line| !(line.contains(" INFO ") && line.contains("reconciled")))
                .collect();
            eprintln!(
                "--- {}\n{}",
                log.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
