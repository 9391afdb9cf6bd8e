//! The instances that a change selects in one cluster, and how each is edited.

use std::sync::Arc;

use fleetward_api::{
    access::Principal,
    v1::{self, ChangeOutcome, ChangeResult},
};
use fleetward_cluster::{ApiServer, definitions};
use fleetward_driver::{Kind, steer::Edit};
use fleetward_model::{
    ApiError, Cause, ClusterName, InstanceKey, Object, Patch, Selector, control::Control,
    crd::CRDS, tenancy::Tenancy,
};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;
use tonic::Status;

use crate::leader::Leader;

/// In one cluster.
const CONCURRENT_EDITS: usize = 8;
/// For all of one tenant's calls, since the same client writes the ledger and fences.
const REQUESTS_IN_FLIGHT: usize = 8;
/// How often an edit may lose its race against the instance's owner, or its earlier operator.
const MAX_ATTEMPTS: usize = 5;

/// The selected instances of one kind in one cluster.
pub(super) struct Scope<'a> {
    pub call: &'a ChangeCall<'a>,
    tenancy: Arc<Tenancy>,
    pub dry_run: bool,
    pub cluster: ClusterName,
    pub driver: &'a Arc<Kind>,
    pub api: Option<ApiServer>,
}

/// One call that changes instances.
pub(crate) struct ChangeCall<'a> {
    pub leader: &'a Leader,
    pub principal: Principal,
    /// Confined to what the principal may change.
    pub selector: Selector,
}

/// The edit that an instance needs, if any.
pub(super) type Plan<'a> = &'a (dyn Fn(Object) -> Option<Edit> + Sync);

/// Makes `change` in all scopes at once. One that fails as a whole has one result, which says why.
pub(super) async fn in_each<'a, 'b, F: Future<Output = Result<Vec<ChangeResult>, ApiError>>>(
    scopes: &'a [Scope<'b>],
    change: impl Fn(&'a Scope<'b>) -> F,
) -> Vec<ChangeResult> {
    let endings = join_all(scopes.iter().map(change)).await;
    let results = scopes.iter().zip(endings);
    results
        .flat_map(|(scope, ending)| ending.unwrap_or_else(|error| vec![scope.failure(&error)]))
        .collect()
}

/// As [`in_each`], but within a cluster one driver's kinds change in the order of `scopes`.
pub(super) async fn in_turn<'a, 'b, F: Future<Output = Result<Vec<ChangeResult>, ApiError>>>(
    scopes: &'a [Scope<'b>],
    change: impl Fn(&'a Scope<'b>) -> F,
) -> Vec<ChangeResult> {
    let change_all = async |kinds: &'a [Scope<'b>]| {
        let mut results = Vec::new();
        for scope in kinds {
            results.extend(in_each(std::slice::from_ref(scope), &change).await);
            // Going on would leave a parent with another controller than its children have.
            if results
                .iter()
                .any(|it| it.outcome() == ChangeOutcome::Failed)
            {
                break;
            }
        }
        results
    };
    let drivers = scopes.chunk_by(Scope::has_driver_of);
    join_all(drivers.map(change_all)).await.concat()
}

impl ChangeCall<'_> {
    /// Whether the selection would also cover any instance that is created later.
    pub(super) fn is_whole_kind(&self) -> bool {
        let it = &self.selector;
        it.namespace.is_empty() && it.name.is_empty() && it.tenant.is_empty()
    }

    pub(super) fn scopes(&self, dry_run: bool) -> Result<Vec<Scope<'_>>, Status> {
        let (leader, selector) = (self.leader, &self.selector);
        let statuses = leader.fleet.statuses();
        let tenancy = leader.config.tenants.current();
        let tenant = tenancy.tenant(&selector.tenant);
        let has_tenant =
            |cluster| selector.tenant.is_empty() || tenant.is_some_and(|it| it.is_in(cluster));
        let caller = self.principal.tenant().map_or("", |it| it.as_str());
        let lane = format!("/changes/{caller}");
        let mut scopes = Vec::new();
        for (name, cluster) in &statuses {
            for driver in leader.config.drivers.iter() {
                let resource = driver.resource();
                // An account from before a kind has no say in it, which the cluster's status tells.
                let is_denied = cluster.standing.denied.contains(&resource.qualified_name())
                    && selector.kind.is_empty();
                if selector.covers(name, &resource.kind.kind) && has_tenant(name) && !is_denied {
                    scopes.push(Scope {
                        call: self,
                        tenancy: tenancy.clone(),
                        dry_run,
                        cluster: name.clone(),
                        driver,
                        api: (cluster.api.clone()).map(|it| it.in_lane(&lane, REQUESTS_IN_FLIGHT)),
                    });
                }
            }
        }
        if scopes.is_empty() {
            let why = format!("there is nothing with {selector}");
            return Err(Status::not_found(why));
        }
        Ok(scopes)
    }
}

impl Scope<'_> {
    /// Whether `other` is in the same cluster, and of a kind of the same driver.
    pub fn has_driver_of(&self, other: &Self) -> bool {
        self.cluster == other.cluster && self.driver.info.driver == other.driver.info.driver
    }

    pub async fn crd(&self) -> Result<Option<Object>, ApiError> {
        let name = self.driver.resource().qualified_name();
        self.api()?.get(&CRDS, None, &name).await
    }

    pub fn control(&self, crd: &Object) -> Control {
        self.driver
            .control(Control::of(crd), self.call.leader.config.manage_existing)
    }

    /// Changes the whole kind, by the annotations of its CRD.
    pub async fn annotate(
        &self,
        crd: &Object,
        annotations: Value,
    ) -> Result<ChangeResult, ApiError> {
        let name = crd.name();
        if !self.dry_run {
            definitions::annotate(self.api()?, name, annotations).await?;
        }
        let summary = format!("every instance of {name}, and those created later");
        Ok(self.result(&self.key("", ""), Ok(summary)))
    }

    /// Makes the edit that `plan` gives for each selected instance.
    pub async fn edit_each(&self, plan: Plan<'_>) -> Result<Vec<ChangeResult>, ApiError> {
        Ok(self.edit_these(self.selected().await?, plan).await)
    }

    pub async fn selected(&self) -> Result<Vec<Object>, ApiError> {
        let (api, resource) = (self.api()?, self.driver.resource());
        let selector = &self.call.selector;
        let (namespace, name) = (&selector.namespace, &selector.name);
        let namespace = Some(namespace.as_str()).filter(|it| resource.namespaced && !it.is_empty());
        let is_selected = |object: &Object| {
            let key = self.key_of(object);
            selector.matches(&key, &self.tenancy.tenant_of(&key).name)
        };
        if namespace.is_none() || name.is_empty() {
            return api.list_where(&resource, namespace, "", is_selected).await;
        }
        let named = api.get(&resource, namespace, name).await?;
        Ok(Vec::from_iter(named.filter(is_selected)))
    }

    pub async fn edit_these(&self, objects: Vec<Object>, plan: Plan<'_>) -> Vec<ChangeResult> {
        let mut edits = Vec::new();
        for object in objects {
            let key = self.key_of(&object);
            edits.push(async move {
                let edited = self.edit(&key, object, plan).await.transpose()?;
                Some(self.result(&key, edited))
            });
        }
        let results = stream::iter(edits).buffered(CONCURRENT_EDITS);
        results.flat_map(stream::iter).collect().await
    }

    /// Returns the edit's summary, or `None` if there was nothing to do.
    async fn edit(
        &self,
        key: &InstanceKey,
        mut object: Object,
        plan: Plan<'_>,
    ) -> Result<Option<String>, ApiError> {
        let (api, resource) = (self.api()?, self.driver.resource());
        let namespace = resource.namespaced.then_some(&*key.namespace);
        let mut attempts = 0;
        while let Some(Edit { summary, patch }) = plan(object) {
            if self.dry_run {
                return Ok(Some(summary));
            }
            attempts += 1;
            match (api.patch(&resource, namespace, &key.name, Patch::Merge(&patch))).await {
                Ok(_) => {
                    tracing::info!(instance = %key, ?summary, "changed on request");
                    return Ok(Some(summary));
                }
                Err(error) if error.is_conflict() && attempts < MAX_ATTEMPTS => {}
                Err(error) => return Err(error),
            }
            let Some(current) = api.get(&resource, namespace, &key.name).await? else {
                break;
            };
            object = current;
        }
        Ok(None)
    }

    fn api(&self) -> Result<&ApiServer, ApiError> {
        self.api.as_ref().ok_or_else(|| ApiError {
            request: format!("use {}", self.cluster),
            cause: Cause::Unreachable("it is not ready; `fleetward get clusters` says why".into()),
        })
    }

    fn key(&self, namespace: &str, name: &str) -> InstanceKey {
        let kind = self.driver.resource().kind.kind;
        InstanceKey::new(self.cluster.clone(), &kind, namespace, name)
    }

    pub fn key_of(&self, object: &Object) -> InstanceKey {
        self.key(object.namespace().unwrap_or_default(), object.name())
    }

    pub fn failure(&self, error: &ApiError) -> ChangeResult {
        self.result(&self.key("", ""), Err(error.clone()))
    }

    fn result(&self, key: &InstanceKey, ending: Result<String, ApiError>) -> ChangeResult {
        let (outcome, message) = match ending {
            Ok(summary) if self.dry_run => (ChangeOutcome::Planned, summary),
            Ok(summary) => (ChangeOutcome::Done, summary),
            Err(error) => {
                let mut message = error.to_string();
                if key.name.is_empty() || error.is_outage() {
                    self.call.principal.screen_error(&mut message);
                }
                (ChangeOutcome::Failed, message)
            }
        };
        ChangeResult {
            instance: Some(self.instance(key)),
            outcome: outcome.into(),
            message,
        }
    }

    pub fn instance(&self, key: &InstanceKey) -> v1::Instance {
        // A whole kind has no tenant.
        match &*key.name {
            "" => key.into(),
            _ => v1::Instance::named(key, &self.tenancy.tenant_of(key).name),
        }
    }
}
