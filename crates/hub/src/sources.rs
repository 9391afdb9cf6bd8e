//! Follows the sources of clusters, and keeps one task running for each cluster in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fleetward_cluster::{
    kubeconfig::{self, Clusters, Contexts, Credentials, Memo, Source},
    sources::{Dispute, Found, Holders, LabelFile, Listing, Settlement, Sources},
};
use fleetward_model::{ClusterName, labels::KnownLabels};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    cluster_task,
    leader::Leader,
    panics::unwind,
    state::{ClusterLabels, Event},
};

/// Polling works on every file system, and through the symbolic links of a mounted Secret.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// What one poll misses may be being replaced, so a change takes two to come to rest.
const PASSES: u8 = 2;

struct Followed {
    /// `None` while the task is winding the cluster up.
    updates: Option<watch::Sender<Result<Credentials, kubeconfig::Error>>>,
    secret: Option<String>,
    was_usable: bool,
    /// The previous poll did not find it. One miss may be someone replacing its file or Secret.
    missed: bool,
}

struct Follower {
    leader: Arc<Leader>,
    clusters: BTreeMap<ClusterName, Followed>,
    tasks: JoinSet<ClusterName>,
    holders: Holders,
    /// The names whose claimants' clusters are being asked, and the tasks that do so.
    disputed: BTreeSet<ClusterName>,
    settling: JoinSet<(ClusterName, Settlement)>,
    /// What the files held when they could last be read.
    files: Option<Clusters>,
    memo: Memo,
    in_cluster: Clusters,
    /// How many more polls must go through every cluster, though no source has changed.
    passes_due: u8,
    label_file: LabelFile,
    /// What the sources give each cluster, before the labels file.
    given_labels: BTreeMap<ClusterName, KnownLabels>,
    problem: Option<kubeconfig::Error>,
    secrets: watch::Receiver<Option<Vec<Listing>>>,
    /// The task that feeds `secrets`, if there is one.
    watching: JoinSet<()>,
}

/// Checks that the sources can be used, before a hub starts.
pub(crate) fn prepare(sources: &mut Sources) -> Result<(), kubeconfig::Error> {
    for credentials in sources.load_in_cluster().into_values() {
        credentials?;
    }
    if let Some(secrets) = &sources.secrets {
        secrets.credentials()?;
    }
    if let Some(problem) = LabelFile::open(sources.labels.clone()).problem() {
        return Err(problem.clone());
    }
    let clusters = sources.load_files(&mut Memo::default())?;
    if let Some(Source::File { contexts, .. }) = &mut sources.files {
        if clusters.values().all(Result::is_err)
            && let Some(Err(error)) = clusters.values().next()
        {
            return Err(error.clone());
        }
        // Or `kubectl config use-context` would turn the hub on another cluster.
        if matches!(contexts, Contexts::Current) {
            *contexts = Contexts::Named(clusters.keys().map(ToString::to_string).collect());
        }
    }
    Ok(())
}

/// Waits until every source has been read, and returns the future that goes on following them.
pub(crate) async fn start(leader: Arc<Leader>) -> impl Future<Output = ()> {
    let (found, secrets) = watch::channel(None);
    let mut watching = JoinSet::new();
    if let Some(source) = leader.config.sources.secrets.clone() {
        tracing::info!("the hub serves once it has listed the Secrets");
        watching.spawn(async move { source.follow(&found).await });
    } else {
        found.send_replace(Some(Vec::new()));
    }
    let path = leader.config.sources.labels.clone();
    let label_file = unwind(tokio::task::spawn_blocking(|| LabelFile::open(path)).await);
    let files = leader.config.sources.files.is_none().then(Clusters::new);
    let mut follower = Follower {
        label_file,
        given_labels: BTreeMap::new(),
        leader,
        clusters: BTreeMap::new(),
        tasks: JoinSet::new(),
        holders: Holders::default(),
        disputed: BTreeSet::new(),
        settling: JoinSet::new(),
        files,
        memo: Memo::default(),
        in_cluster: Clusters::new(),
        passes_due: PASSES,
        problem: None,
        secrets,
        watching,
    };
    // This fails only if the task has panicked, which is passed on below.
    if follower.secrets.wait_for(Option::is_some).await.is_err() {
        follower.watching.join_next().await.map(unwind);
    }
    while !follower.poll().await {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    if follower.clusters.is_empty() {
        tracing::warn!("there are no kubeconfigs yet");
    }
    async move {
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        loop {
            tokio::select! {
                () = sleep_until(next_poll) => {
                    follower.poll().await;
                    next_poll = Instant::now() + POLL_INTERVAL;
                }
                Some(ended) = follower.settling.join_next() => {
                    let (name, settlement) = unwind(ended);
                    follower.disputed.remove(&name);
                    follower.holders.record(settlement);
                    follower.passes_due = PASSES;
                }
                Some(ended) = follower.tasks.join_next() => {
                    follower.clusters.remove(&unwind(ended));
                    follower.passes_due = PASSES;
                }
                Some(ended) = follower.watching.join_next() => unwind(ended),
            }
        }
    }
}

impl Follower {
    /// Returns whether every source has been read at some time. Until then, nothing happens.
    async fn poll(&mut self) -> bool {
        let (config, mut memo) = (self.leader.config.clone(), std::mem::take(&mut self.memo));
        let mut label_file = std::mem::take(&mut self.label_file);
        let load = move || {
            let has_changed = config.sources.files.is_some() && !memo.is_current();
            let files = has_changed.then(|| config.sources.load_files(&mut memo));
            let is_edited = label_file.poll();
            (
                config.sources.load_in_cluster(),
                files,
                is_edited,
                (memo, label_file),
            )
        };
        let (in_cluster, files, is_edited, kept) = unwind(tokio::task::spawn_blocking(load).await);
        (self.memo, self.label_file) = kept;
        let has_new_secrets = self.secrets.has_changed().unwrap_or_default();
        if files.is_some() || has_new_secrets || is_edited || in_cluster != self.in_cluster {
            self.passes_due = PASSES;
        }
        let Some(passes_due) = self.passes_due.checked_sub(1) else {
            return true;
        };
        self.passes_due = passes_due;
        self.in_cluster.clone_from(&in_cluster);
        if let Some(files) = files {
            self.apply_files(files);
        }
        let secrets = self.secrets.borrow_and_update().clone();
        let (Some(files), Some(secrets)) = (self.files.clone(), secrets) else {
            return false;
        };
        let found = Found {
            in_cluster,
            files,
            secrets,
        };
        let (found, disputes) = found.into_clusters(&mut self.holders);
        for dispute in disputes {
            self.settle(dispute);
        }
        self.relabel(&found, is_edited);
        for (name, followed) in &mut self.clusters {
            let missing = !found.contains_key(name);
            if std::mem::replace(&mut followed.missed, missing) && missing {
                followed.updates = None;
            }
        }
        for (name, credentials) in found {
            self.update(name, credentials);
        }
        true
    }

    /// Publishes the labels of the `found` clusters, before any has a task, and of those that are leaving.
    fn relabel(&mut self, found: &Clusters, is_edited: bool) {
        let mut given = self.given_labels.clone();
        given.retain(|name, _| self.clusters.contains_key(name));
        given.extend(
            found
                .keys()
                .map(|name| (name.clone(), self.holders.labels_of(name))),
        );
        if !is_edited && given == self.given_labels {
            return;
        }
        let file = &self.label_file;
        match (file.problem(), file.rules()) {
            (Some(problem), _) if is_edited => {
                tracing::warn!("{problem}; the labels stay as they are");
            }
            (None, Some(rules)) => {
                let unused = rules.unused(&given.keys().collect::<Vec<_>>());
                tracing::info!(entries_that_match_no_cluster = ?unused, "the labels file is in force");
            }
            _ => {}
        }
        let complete = |(name, given): (&ClusterName, &KnownLabels)| {
            (name.clone(), file.labels_of(name, given.clone()))
        };
        self.leader.fleet.set_labels(ClusterLabels {
            by_cluster: given.iter().map(complete).collect(),
            file_problem: file.problem().map(ToString::to_string),
        });
        self.given_labels = given;
    }

    /// In a task, since a claimant's cluster may be slow. The next poll acts on the outcome.
    fn settle(&mut self, dispute: Dispute) {
        let (name, fleet) = (dispute.name().clone(), self.leader.config.fleet.clone());
        if self.disputed.insert(name.clone()) {
            self.settling
                .spawn(async move { (name, dispute.settle(&fleet).await) });
        }
    }

    fn apply_files(&mut self, read: Result<Clusters, kubeconfig::Error>) {
        match read {
            Ok(found) => {
                self.problem = None;
                let is_half_written = self.is_half_written(&found);
                let files = self.files.get_or_insert_default();
                if !is_half_written {
                    files.clear();
                }
                files.extend(found);
            }
            Err(problem) if self.problem.as_ref() == Some(&problem) => {}
            Err(problem) => tracing::warn!(
                "{}; the clusters stay as they are",
                self.problem.insert(problem)
            ),
        }
    }

    /// A file that breaks some contexts, and may lack others, most likely is.
    fn is_half_written(&self, found: &Clusters) -> bool {
        let has_broken = |(name, followed): (&ClusterName, &Followed)| {
            followed.was_usable && found.get(name).is_some_and(Result::is_err)
        };
        matches!(self.leader.config.sources.files, Some(Source::File { .. }))
            && self.clusters.iter().any(has_broken)
    }

    fn update(&mut self, name: ClusterName, credentials: Result<Credentials, kubeconfig::Error>) {
        let secret = self.holders.secret_of(&name).map(String::from);

        if let Some(followed) = self.clusters.get_mut(&name) {
            if followed.secret != secret {
                followed.secret.clone_from(&secret);
                self.leader.fleet.send(&name, Event::Secret(secret));
            }
            followed.was_usable |= credentials.is_ok();
            if let Some(updates) = &followed.updates
                && *updates.borrow() != credentials
            {
                updates.send_modify(|current| *current = credentials);
            }
            return;
        }
        let was_usable = credentials.is_ok();
        let (updates, receiver) = watch::channel(credentials);
        let followed = Followed {
            updates: Some(updates),
            secret: secret.clone(),
            was_usable,
            missed: false,
        };
        self.clusters.insert(name.clone(), followed);

        let task = cluster_task::start(self.leader.clone(), name, receiver, secret);
        self.tasks.spawn(task);
    }
}
