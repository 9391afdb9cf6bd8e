//! A reconcile's way to the API server: for what it may ask, as whom, and how much at once.

use std::sync::Arc;

use fleetward_cluster::ApiServer;
use fleetward_driver::{Kind, Query, Refusal, confinement::Confinement, secrets::SharedSecrets};
use fleetward_model::{ApiError, Cause, GroupKind, ObjectRef};
use fleetward_renderer::{Cluster, Place};

use crate::job::Job;

/// Of a cluster's 64, so that it takes eight stuck tenants to hold up another. On a busy API server,
/// each of one tenant's requests also lengthens the wait of every other's.
const TENANT_REQUESTS_IN_FLIGHT: usize = 8;

/// Decisions are confined already. This checks again, for what the engine does of its own accord.
#[derive(Clone)]
pub(crate) struct Access {
    pub confinement: Confinement,
    /// Outside the tenant's part of the requests, since other tenants wait for the same answers.
    for_facts: ApiServer,
    as_worker: ApiServer,
    as_tenant: ApiServer,
}

impl Access {
    pub fn new(api: &ApiServer, job: &Job, kind: &Kind, secrets: SharedSecrets) -> Self {
        let (key, allowances) = (&job.key, kind.info.allowances.clone());
        let confinement = Confinement::new(&job.tenancy, &key.cluster, &key.namespace, allowances);
        let mut as_worker = api.clone().censoring(move |path| secrets.read().hide(path));
        if job.tenancy.has_named_tenants() {
            let tenant = job.tenancy.tenant_of(key).name.as_str();
            as_worker = as_worker.in_lane(tenant, TENANT_REQUESTS_IN_FLIGHT);
        }
        Self {
            for_facts: api.clone(),
            as_tenant: as_worker.clone().impersonating(confinement.user()),
            as_worker,
            confinement,
        }
    }

    /// For the instance itself, and its Events.
    pub fn to_instance(&self) -> &ApiServer {
        &self.as_worker
    }

    /// For a child, an object to amend, or a pod to run a command in.
    pub fn to_object(&self, object: &ObjectRef) -> Result<&ApiServer, ApiError> {
        self.confinement.may_touch(object).map_err(forbidden)?;
        Ok(&self.as_tenant)
    }

    pub fn to_input(&self, query: &Query) -> Result<&ApiServer, ApiError> {
        self.confinement.may_read(query).map_err(forbidden)?;
        Ok(if self.confinement.is_fact(query) {
            &self.for_facts
        } else {
            &self.as_tenant
        })
    }

    /// For a chart.
    pub fn for_render(&self) -> Place {
        let cluster = Arc::new(self.clone());
        if self.confinement.is_confined() {
            Place::Confining(cluster)
        } else {
            Place::Trusting(cluster)
        }
    }

    /// Whether a cached answer will do. Only the cluster knows what an account may read now.
    pub fn may_use_cache(&self, query: &Query) -> bool {
        self.to_input(query).is_ok_and(|api| api.user().is_none())
    }

    /// Whether `error` says that the tenant's account lacks a permission. The same status also
    /// comes from quotas, from admission, and when the worker may not impersonate.
    pub fn is_denied_to_account(&self, error: &ApiError) -> bool {
        let (Cause::Forbidden(message), Some(user)) = (&error.cause, self.as_tenant.user()) else {
            return false;
        };
        message.contains(&format!("User \"{user}\" cannot "))
    }
}

impl Cluster for Access {
    fn facts(&self) -> &ApiServer {
        &self.for_facts
    }

    /// A chart chooses the kind as well as the place, so it may read only what it might write.
    fn reader(
        &self,
        kind: &GroupKind,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<&ApiServer, String> {
        let query = Query {
            name: name.map(Into::into),
            ..Query::all(kind.clone(), namespace)
        };
        let object = kind.clone().object(namespace, name.unwrap_or("*"));
        if self.confinement.is_fact(&query) && kind.kind == "Namespace" {
            return Ok(&self.for_facts);
        }
        let admitted = self
            .confinement
            .may_read(&query)
            .and_then(|()| self.confinement.may_touch(&object));
        admitted
            .map(|()| &self.as_tenant)
            .map_err(|it| it.to_string())
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
fn forbidden(refusal: Refusal) -> ApiError {
    ApiError::new("leave the tenant", Cause::Forbidden(refusal.to_string()))
}
