//! The Secrets and ConfigMaps that a rollout names in the home.

use std::collections::BTreeMap;

use fleetward_cluster::{ApiServer, Change};
use fleetward_driver::Readiness;
use fleetward_manifests::kinds::SECRETS;
use fleetward_model::{Object, Reason, Resource, Scope, State};
use futures::{StreamExt, future::select_all};

/// The fleet's own keys are in the same namespace as the platform's rollouts.
const DISTRIBUTE: &str = "fleetward.io/distribute";

/// Reads them, and remembers in which state it found each.
pub(super) struct Inputs {
    api: ApiServer,
    namespace: String,
    /// By plural and name.
    read: BTreeMap<(String, String), (Resource, Option<String>)>,
}

impl Inputs {
    pub fn new(api: ApiServer, namespace: &str) -> Self {
        Self {
            api,
            namespace: namespace.into(),
            read: BTreeMap::new(),
        }
    }

    /// The object that the spec names in `field`, or why it cannot be used.
    pub async fn get(
        &mut self,
        field: &str,
        resource: &Resource,
        name: &str,
    ) -> Result<Object, Readiness> {
        let held =
            |state, reason, why: String| Readiness::new(state, reason, format!("{field}: {why}"));
        let found = self.api.get(resource, Some(&self.namespace), name).await;
        let found =
            found.map_err(|error| held(State::Failed, Reason::SourceFailed, error.to_string()))?;
        let version = found.as_ref().map(|it| it.resource_version().into());
        self.read.insert(
            (resource.plural.to_string(), name.into()),
            (resource.clone(), version),
        );
        let is_secret = *resource == SECRETS;
        found
            .filter(|it| !is_secret || it.label(DISTRIBUTE) == Some("true"))
            .ok_or_else(|| {
                let object = resource.kind.clone().object(Some(&self.namespace), name);
                let label = if is_secret {
                    format!(", with the label {DISTRIBUTE}=true")
                } else {
                    String::new()
                };
                held(
                    State::Progressing,
                    Reason::AwaitingSource,
                    format!("waiting for {object} to exist{label}"),
                )
            })
    }

    /// Ends when one of them is no longer as it was read.
    pub async fn changed(self) {
        let Self {
            api,
            namespace,
            read,
        } = self;
        let watches = read.into_iter().map(|((_, name), (resource, version))| {
            let scope = Scope {
                namespace: Some(namespace.clone()),
                name: Some(name),
                metadata_only: true,
                labels: None,
            };
            let mut changes = api.watch(resource, scope);
            Box::pin(async move {
                let mut is_there = false;
                while let Some(change) = changes.next().await {
                    match change {
                        Change::Listing => is_there = false,
                        Change::Seen(it) if Some(it.resource_version()) == version.as_deref() => {
                            is_there = true;
                        }
                        Change::Listed if is_there == version.is_some() => {}
                        Change::Failed(_) => {}
                        Change::Seen(_) | Change::Listed | Change::Gone(_) => return,
                    }
                }
            })
        });
        match watches.collect::<Vec<_>>() {
            watches if watches.is_empty() => std::future::pending().await,
            watches => drop(select_all(watches).await),
        }
    }
}
