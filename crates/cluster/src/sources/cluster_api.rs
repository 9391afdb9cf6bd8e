//! The labels of Cluster API's `Cluster` objects, which their kubeconfig Secrets do not have.

use std::{collections::BTreeMap, future::ready, sync::Arc, time::Duration};

use fleetward_model::{GroupKind, Scope, labels::Labels};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};

use super::listing::{self, Listing};
use crate::{ApiServer, Change, discovery::Discovery};

const CLUSTER: GroupKind = GroupKind::new("cluster.x-k8s.io", "Cluster");
/// How often to ask for a kind that is not served.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);

/// The labels of the Clusters in one namespace, or in all, by their namespace and name.
#[derive(Default)]
pub(super) struct ClusterObjects {
    /// As of the last complete list, and the events since.
    known: Option<BTreeMap<String, Labels>>,
    /// What the list under way has shown.
    listing: Option<BTreeMap<String, Labels>>,
    /// Since the last complete list.
    problem: Option<String>,
    /// The kind has been served at some time, so a Secret whose Cluster is missing lacks labels.
    is_installed: bool,
}

/// Follows the Clusters in whichever version is served. `None` says that none is.
pub(super) fn changes(
    api: ApiServer,
    namespace: Option<String>,
) -> BoxStream<'static, Option<Change>> {
    let scope = Scope {
        namespace,
        metadata_only: true,
        ..Scope::default()
    };
    let pauses = stream::iter([Duration::ZERO]).chain(stream::repeat(DISCOVERY_INTERVAL));
    let attempts = pauses.then(move |pause| attempt(api.clone(), scope.clone(), pause));
    attempts.flatten().boxed()
}

async fn attempt(
    api: ApiServer,
    scope: Scope,
    pause: Duration,
) -> BoxStream<'static, Option<Change>> {
    tokio::time::sleep(pause).await;
    let is_served =
        |change: &Change| ready(!matches!(change, Change::Failed(it) if it.is_not_found()));
    match Discovery::new(api.clone()).resolve(&CLUSTER).await {
        Ok(Some(resource)) => api
            .watch(resource, scope)
            .take_while(is_served)
            .map(Some)
            .boxed(),
        Ok(None) => stream::iter([None]).boxed(),
        Err(error) => stream::iter([Some(Change::Failed(error))]).boxed(),
    }
}

impl ClusterObjects {
    /// As they are now.
    pub async fn list(api: ApiServer, namespace: Option<String>) -> Self {
        let (mut this, mut changes) = (Self::default(), changes(api, namespace));
        while let Some(change) = changes.next().await
            && !this.take_in(change)
        {}
        this
    }

    /// Returns whether that changes what is known. A failure leaves the last labels in force.
    pub fn take_in(&mut self, change: Option<Change>) -> bool {
        let Some(change) = change else {
            (self.known, self.listing, self.problem) = (Some(BTreeMap::new()), None, None);
            return true;
        };
        let (object, labels) = match change {
            Change::Listing => {
                (self.listing, self.is_installed) = (Some(BTreeMap::new()), true);
                return false;
            }
            Change::Listed => {
                (self.known, self.problem) = (self.listing.take(), None);
                return true;
            }
            Change::Failed(error) => {
                let problem =
                    format!("{error}; the hub needs list and watch on clusters.cluster.x-k8s.io");
                let is_news = self.problem.is_none();
                if is_news {
                    tracing::warn!(
                        "Cluster API's labels are not followed: {}",
                        problem.escape_default()
                    );
                }
                self.problem = Some(problem);
                return is_news;
            }
            Change::Seen(object) => (
                listing::id(&object),
                Some(object.metadata.labels.unwrap_or_default()),
            ),
            Change::Gone(object) => (listing::id(&object), None),
        };
        let Some(entries) = self.listing.as_mut().or(self.known.as_mut()) else {
            return false;
        };
        // Most events are about a Cluster's status.
        let is_news = entries.remove(&object) != labels;
        entries.extend(labels.map(|labels| (object, labels)));
        is_news && self.listing.is_none()
    }

    /// Adds the labels of its Cluster to `listing`, if that is of Cluster API's form.
    pub fn complete(&self, mut listing: Listing) -> Listing {
        match (&listing.cluster_object, &self.known, &mut listing.labels) {
            (Some(object), Some(known), Ok(labels)) => match known.get(object) {
                Some(more) => Arc::make_mut(labels).extend(more.clone()),
                None if self.is_installed => {
                    listing.labels = Err(format!("there is no Cluster {object} for its Secret"));
                }
                None => {}
            },
            (Some(_), None, labels) => {
                let why = self
                    .problem
                    .as_deref()
                    .unwrap_or("its Cluster is yet to be read");
                *labels = Err(why.into());
            }
            _ => {}
        }
        listing
    }
}
