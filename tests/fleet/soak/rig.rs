//! A fleet in which every part can be broken and healed.

use std::{collections::BTreeMap, fs, io, os::unix::process::ExitStatusExt, path::Path, sync::Arc};

use fleetward_model::NAMESPACE;
use fleetward_sandbox::{TcpProxy, process::Signal};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::{sync::RwLock, time::timeout};

use super::{
    CLUSTERS, TENANTS, WORKERS,
    schedule::{Fault, HUB, Kind},
};
use crate::support::{DEADLINE, Fleet, Member, Space, policy};

const ACCOUNT: &str = "deployer";

/// If the soak fails, it keeps the processes' logs and the audit logs.
pub struct Rig {
    pub fleet: Fleet,
    /// A namespace for each tenant in each cluster.
    pub spaces: Vec<Space>,
    /// When each cluster's etcd went back to a backup.
    pub restores: BTreeMap<String, Vec<Timestamp>>,
    /// By cluster: held while its etcd is backed up or restored.
    pub etcd: BTreeMap<&'static str, Arc<RwLock<()>>>,
    /// By name: each worker's link to the hub, and the whole fleet's link to each cluster.
    links: BTreeMap<&'static str, TcpProxy>,
}

impl Rig {
    pub async fn start() -> Self {
        let mut fleet = Fleet::over(join_all(CLUSTERS.map(Member::dedicated)).await);
        let (mut links, mut spaces) = (BTreeMap::new(), Vec::new());
        for (cluster, member) in CLUSTERS.into_iter().zip(&fleet.members) {
            let link = TcpProxy::start(member.address()).await.unwrap();
            fleet.write_kubeconfig(cluster, &member.hub_kubeconfig_via(link.address()));
            links.insert(cluster, link);
            for tenant in TENANTS {
                spaces.push(namespace_with_account(member, tenant).await);
            }
        }
        let tenants = fleet.write_tenants(&tenants_file(TENANTS));
        fleet.env.push(("FLEETWARD_TENANTS", tenants));
        fleet.start_hub(&[]);
        for worker in WORKERS {
            let link = TcpProxy::start(fleet.hub_address()).await.unwrap();
            fleet.start_worker_via(worker, link.address());
            links.insert(worker, link);
        }
        fleet.until_placed(WORKERS.len()).await;
        // The collector only knows the CRDs that exist when it starts.
        let collect = async |member: &Member| member.start_controller_manager().await.unwrap();
        join_all(fleet.members.iter().map(collect)).await;
        Self {
            fleet,
            spaces,
            restores: BTreeMap::new(),
            etcd: CLUSTERS.map(|it| (it, Arc::default())).into(),
            links,
        }
    }

    /// Returns whether the fault took effect, which a drain does not while the hub is down.
    pub async fn inject(&self, fault: Fault) -> bool {
        let target = fault.target;
        match fault.kind {
            Kind::WorkerKilled | Kind::HubKilled => self.signal(target, Signal::KILL),
            Kind::WorkerFrozen | Kind::HubFrozen => self.signal(target, Signal::STOP),
            Kind::WorkerTerminated => self.signal(target, Signal::TERM),
            Kind::WorkerDrained => {
                let drain = ["drain", target, "--timeout", "3s"];
                return self.fleet.cli(&drain).await.succeeded;
            }
            Kind::WorkerCutOff | Kind::ClusterCutOff if fault.silent => {
                self.links[target].blackhole();
            }
            Kind::WorkerCutOff | Kind::ClusterCutOff => self.links[target].cut(),
            Kind::ApiServerKilled => {
                // A collector that has to list again can miss that an instance was replaced by one
                // of the same name, and then never collects the first one's children.
                self.member(target).stop_controller_manager().await;
                self.member(target).stop().await;
            }
            Kind::LedgerDeleted => {
                let system = self.member(target).space(NAMESPACE);
                system.delete("ConfigMap", "fleetward-ledger").await;
            }
            Kind::EtcdRestored => {
                let _no_edit = self.etcd[target].write().await;
                self.member(target).sandbox().back_up().await.unwrap();
            }
            Kind::AdmissionRefused => policy::ban_images(self.space(target), "").await,
            Kind::TenantsChanged => {
                let [first, second] = TENANTS;
                self.fleet.write_tenants(&tenants_file([second, first]));
            }
        }
        true
    }

    pub async fn heal(&mut self, Fault { kind, target, .. }: Fault) {
        match kind {
            Kind::WorkerKilled => self.restart_worker(target),
            Kind::WorkerFrozen | Kind::HubFrozen => self.signal(target, Signal::CONT),
            Kind::WorkerTerminated => {
                let exit = timeout(DEADLINE, self.fleet.process(target).wait()).await;
                let status = exit.expect("a worker ends on SIGTERM");
                // One that has only just started has no handler yet.
                assert!(
                    status.success() || status.signal() == Some(15),
                    "{target} ended with {status}"
                );
                self.restart_worker(target);
            }
            Kind::WorkerDrained => {
                self.assert_running(target);
                self.restart_worker(target);
            }
            Kind::WorkerCutOff | Kind::ClusterCutOff => self.links[target].heal(),
            Kind::HubKilled => self.fleet.start_hub(&[]),
            Kind::ApiServerKilled => {
                let member = self.member(target);
                member.start().await.unwrap();
                member.start_controller_manager().await.unwrap();
            }
            Kind::EtcdRestored => {
                let _no_edit = self.etcd[target].clone().write_owned().await;
                let member = self.member(target);
                member.stop_controller_manager().await;
                member.stop().await;
                let when = Timestamp::now();
                member.sandbox().restore().await.unwrap();
                member.start().await.unwrap();
                member.start_controller_manager().await.unwrap();
                self.restores.entry(target.into()).or_default().push(when);
            }
            Kind::AdmissionRefused => policy::lift_ban(self.space(target)).await,
            Kind::TenantsChanged => drop(self.fleet.write_tenants(&tenants_file(TENANTS))),
            // That is the hub's job.
            Kind::LedgerDeleted => {}
        }
    }

    pub fn assert_nothing_crashed(&self) {
        for process in WORKERS.into_iter().chain([HUB]) {
            self.assert_running(process);
        }
        let logs = self.fleet.logs();
        assert_eq!(logs.lines().find(|line| line.contains("panicked")), None);
    }

    fn assert_running(&self, process: &str) {
        let exit = self.fleet.process(process).try_wait();
        assert_eq!(exit, None, "{process} ended by itself");
    }

    fn signal(&self, process: &str, signal: Signal) {
        // Or the restart that follows would cover up a crash.
        self.assert_running(process);
        self.fleet.process(process).signal(signal).unwrap();
    }

    fn restart_worker(&mut self, name: &str) {
        self.fleet
            .start_worker_via(name, self.links[name].address());
    }

    fn space(&self, cluster: &str) -> &Space {
        self.spaces.iter().find(|it| it.cluster == cluster).unwrap()
    }

    fn member(&self, name: &str) -> &Member {
        let mut members = self.fleet.members.iter();
        members.find(|member| member.name == name).unwrap()
    }

    fn keep_logs(&self, kept: &Path) -> io::Result<()> {
        copy_logs(self.fleet.path("").as_ref(), kept)?;
        let mut members = self.fleet.members.iter();
        members.try_for_each(|member| copy_logs(member.dir(), &kept.join(&member.name)))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let name = format!("soak-{}", std::process::id());
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            match self.keep_logs(&kept) {
                Ok(()) => eprintln!("the logs are in {}", kept.display()),
                Err(error) => eprintln!("cannot keep the logs in {}: {error}", kept.display()),
            }
        }
    }
}

/// The namespaces that start with `first` go to a tenant that has an account of its own.
fn tenants_file([first, second]: [&str; 2]) -> String {
    let tenants = json!([
        { "name": TENANTS[0], "namespaces": [format!("{first}-*")], "serviceAccount": ACCOUNT },
        { "name": TENANTS[1], "namespaces": [format!("{second}-*")], "weight": 3 },
    ]);
    json!({ "tenants": tenants }).to_string()
}

async fn namespace_with_account(member: &Member, prefix: &str) -> Space {
    let space = member.namespace(prefix).await;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": { "name": ACCOUNT },
        "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "name": ACCOUNT }],
    });
    space.apply(binding).await;
    space
}

fn copy_logs(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension() == Some("log".as_ref()) {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
