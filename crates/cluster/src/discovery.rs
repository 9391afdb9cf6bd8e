//! Finds out how a cluster serves a kind.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Instant,
};

use fleetward_model::{ApiError, GroupKind, Resource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;

use crate::{ApiServer, api_server::api_root};

/// Asks about one API group at a time, so that a broken group affects no other, and remembers the
/// kinds that it found. A kind that was not found is asked about again.
pub struct Discovery {
    api: ApiServer,
    found: Mutex<HashMap<GroupKind, Resource>>,
    /// Thousands may ask about one kind at once, and only one of them needs to.
    asking: Mutex<HashMap<GroupKind, Weak<LastRequest>>>,
}

/// When the server was last asked about a kind, and how that ended.
type LastRequest = tokio::sync::Mutex<Option<(Instant, Result<(), ApiError>)>>;

/// A record can name any number of kinds, and asking about them must leave room for other work.
const REQUESTS_IN_FLIGHT: usize = 16;

impl Discovery {
    /// Knows nothing yet.
    pub fn new(api: ApiServer) -> Self {
        Self {
            api: api.in_lane("/discovery", REQUESTS_IN_FLIGHT),
            found: Mutex::default(),
            asking: Mutex::default(),
        }
    }

    /// The kind in the most preferred version that has it, or `None` if it is not served.
    pub async fn resolve(&self, kind: &GroupKind) -> Result<Option<Resource>, ApiError> {
        let known = || self.found.lock().get(kind).cloned();
        if let Some(resource) = known() {
            return Ok(Some(resource));
        }
        let (wanted_at, request) = (Instant::now(), self.last_request_for(kind));
        let mut last = request.lock().await;
        match &*last {
            _ if known().is_some() => {}
            // An answer to an earlier question could be from before the kind was added.
            Some((asked_at, ending)) if *asked_at > wanted_at => ending.clone()?,
            _ => {
                let (_, ending) = last.insert((Instant::now(), self.discover(kind).await));
                ending.clone()?;
            }
        }
        Ok(known())
    }

    fn last_request_for(&self, kind: &GroupKind) -> Arc<LastRequest> {
        let mut asking = self.asking.lock();
        asking.get(kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let request = Arc::default();
            asking.retain(|_, other| other.strong_count() > 0);
            asking.insert(kind.clone(), Arc::downgrade(&request));
            request
        })
    }

    /// Whether the kind is served in this very version.
    pub async fn serves(&self, kind: &GroupKind, version: &str) -> Result<bool, ApiError> {
        Ok(match self.resolve(kind).await? {
            None => false,
            Some(preferred) if preferred.version == version => true,
            Some(_) => self.look_up(kind, version).await?.is_some(),
        })
    }

    /// The kinds that have been found.
    pub fn known(&self) -> Vec<Resource> {
        self.found.lock().values().cloned().collect()
    }

    /// Forgets a kind that the server no longer seems to serve as it did.
    pub fn forget(&self, kind: &GroupKind) {
        self.found.lock().remove(kind);
    }

    async fn discover(&self, kind: &GroupKind) -> Result<(), ApiError> {
        for version in self.versions(&kind.group).await? {
            if let Some(resource) = self.look_up(kind, &version).await? {
                self.found.lock().insert(kind.clone(), resource);
                break;
            }
        }
        Ok(())
    }

    async fn look_up(&self, kind: &GroupKind, version: &str) -> Result<Option<Resource>, ApiError> {
        let path = api_root(&kind.group, version);
        let list: APIResourceList = self.api.document(&path).await?.unwrap_or_default();
        let mut resources = list.resources.into_iter();
        let served = resources.find(|it| it.kind == kind.kind && !it.name.contains('/'));
        Ok(served.map(|served| Resource {
            kind: kind.clone(),
            version: version.to_owned().into(),
            plural: served.name.into(),
            namespaced: served.namespaced,
        }))
    }

    /// The server lists a group's versions in its order of preference.
    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let group: Option<APIGroup> = self.api.document(&["apis", group]).await?;
        let versions = group.unwrap_or_default().versions;
        Ok(versions.into_iter().map(|it| it.version).collect())
    }
}
