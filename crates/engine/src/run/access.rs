//! A reconcile's way to the API server: for what it may ask, as whom, and how much at once.

use std::sync::Arc;

use fleetward_cluster::ApiServer;
use fleetward_model::{ApiError, Cause, ObjectRef};
use parking_lot::RwLock;
use serde_json::Value;

use super::job::Job;
use crate::{Driver, Query, Refusal, Secrets, decide::confinement::Confinement};

/// Of a cluster's 64, so that it takes eight stuck tenants to hold up another. On a busy API server,
/// each of one tenant's requests also lengthens the wait of every other's.
const TENANT_REQUESTS_IN_FLIGHT: usize = 8;

/// Decisions are confined already. This checks again, for what the engine does of its own accord.
pub(super) struct Access {
    pub confinement: Confinement,
    /// Outside the tenant's part of the requests, since other tenants wait for the same answers.
    for_facts: ApiServer,
    as_worker: ApiServer,
    as_tenant: ApiServer,
    secrets: Arc<RwLock<Secrets>>,
}

impl Access {
    pub fn new(api: &ApiServer, job: &Job, driver: &dyn Driver) -> Self {
        let key = &job.key;
        let confinement = Confinement::new(
            &job.tenancy,
            &key.cluster,
            &key.namespace,
            driver.allowances(),
        );
        let secrets = Arc::<RwLock<Secrets>>::default();
        let known = secrets.clone();
        let mut as_worker = api.clone().censoring(move |path| known.read().hide(path));
        if job.tenancy.has_named_tenants() {
            let tenant = job.tenancy.tenant_of(key).name.as_str();
            as_worker = as_worker.in_lane(tenant, TENANT_REQUESTS_IN_FLIGHT);
        }
        Self {
            for_facts: api.clone(),
            as_tenant: as_worker.clone().impersonating(confinement.user()),
            as_worker,
            confinement,
            secrets,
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

    /// Keeps the secrets in `json` out of all that is said from now on.
    pub fn hide_secrets_of(&self, json: &Value) {
        self.secrets.write().find_in(json);
    }

    pub fn set_secrets(&self, secrets: Secrets) {
        *self.secrets.write() = secrets;
    }

    pub fn take_secrets(&self) -> Secrets {
        std::mem::take(&mut self.secrets.write())
    }

    pub fn hide(&self, text: &str) -> String {
        self.secrets.read().hide(text)
    }

    pub fn hide_in_status(&self, status: &mut Value) {
        self.secrets.read().hide_in_messages(status);
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
fn forbidden(refusal: Refusal) -> ApiError {
    ApiError {
        request: "leave the tenant".into(),
        cause: Cause::Forbidden(refusal.to_string()),
    }
}
