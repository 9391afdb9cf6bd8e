//! An authenticated caller, and the part of the fleet that it sees.

use std::fmt;

use fleetward_model::{
    ClusterName, Reason, Selector, TenantName,
    tenancy::{Caller, Role, Tenancy},
};
use tonic::{Request, Status};

use super::rules::{OPEN_WITHOUT_CALLERS, Rule};
use crate::v1;

/// What a tenant's caller reads in place of a cluster's error, which may name addresses or others.
pub const CLUSTER_TROUBLE: &str =
    "Fleetward has trouble with the cluster; a caller for the whole fleet can see why";
/// No entry of the tenants file can have these names.
const ANONYMOUS: &str = "(anonymous)";
const LOCAL_ADMIN: &str = "(local admin)";

/// Who makes a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// Its entry in the tenants file. Limits are kept under this name.
    pub(super) caller: String,
    /// Who it is to Kubernetes or to its certificate.
    user: Option<String>,
    role: Role,
    tenant: Option<TenantName>,
}

impl Principal {
    pub(super) fn new(caller: &Caller, user: Option<&str>) -> Self {
        Self {
            caller: caller.name.clone(),
            user: user.map(String::from),
            role: caller.role,
            tenant: caller.tenant.clone(),
        }
    }

    /// The holder of an admin token, while there are no callers.
    pub(super) fn local_admin() -> Self {
        Self {
            caller: LOCAL_ADMIN.into(),
            role: Role::Admin,
            ..Self::anyone()
        }
    }

    /// Anyone else then. Of an operator's calls, it has only [`OPEN_WITHOUT_CALLERS`].
    pub(super) fn anyone() -> Self {
        Self {
            caller: ANONYMOUS.into(),
            user: None,
            role: Role::Operator,
            tenant: None,
        }
    }

    /// Who the guard found to have sent `request`.
    pub fn of<Message>(request: &Request<Message>) -> Result<Self, Status> {
        let found = request.extensions().get().cloned();
        found.ok_or_else(|| Status::internal("the call did not pass the guard"))
    }

    /// Whether it was let in only because there are no callers.
    pub fn is_anonymous(&self) -> bool {
        self.caller == ANONYMOUS
    }

    /// What it may do.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The one tenant that it sees. `None` is the whole fleet.
    pub fn tenant(&self) -> Option<&TenantName> {
        self.tenant.as_ref()
    }

    /// Whether it sees every tenant, and what belongs to none: addresses and clusters' errors.
    pub fn is_fleet_wide(&self) -> bool {
        self.tenant.is_none()
    }

    /// Every instance that it sees.
    pub fn selector(&self) -> Selector {
        let tenant = self.tenant.as_ref().map(ToString::to_string);
        Selector {
            tenant: tenant.unwrap_or_default(),
            ..Selector::default()
        }
    }

    /// The part of `selector` that it sees. Naming another tenant fails, whether or not it exists.
    pub fn confine(&self, mut selector: Selector) -> Result<Selector, Status> {
        if let Some(own) = &self.tenant {
            if !selector.tenant.is_empty() && selector.tenant != own.as_str() {
                return Err(Status::permission_denied(format!(
                    "{self} sees only the tenant {own}"
                )));
            }
            selector.tenant = own.to_string();
        }
        Ok(selector)
    }

    /// Whether it may know of `cluster`.
    pub fn sees_cluster(&self, tenancy: &Tenancy, cluster: &ClusterName) -> bool {
        let tenant = self.tenant().map(|own| tenancy.tenant(own.as_str()));
        tenant.is_none_or(|listed| listed.is_some_and(|it| it.is_in(cluster)))
    }

    /// Replaces a cluster's `error`, if there is one and this caller may not read it.
    pub fn screen_error(&self, error: &mut String) {
        if !self.is_fleet_wide() && !error.is_empty() {
            CLUSTER_TROUBLE.clone_into(error);
        }
    }

    /// Takes out of one of its instances what is about the cluster.
    pub fn screen(&self, instance: &mut v1::Instance) {
        if instance.reason == Reason::ClusterUnreachable.as_str() {
            self.screen_error(&mut instance.message);
        }
    }

    /// The reply to a resync. An instance that has passed to another tenant meanwhile is left out.
    pub fn resync_reply(&self, mut results: Vec<v1::ResyncResult>) -> v1::ResyncResponse {
        results.retain_mut(|result| {
            let Some(instance) = &mut result.instance else {
                return false;
            };
            if instance.reason == Reason::ClusterUnreachable.as_str() {
                self.screen_error(&mut result.message);
            }
            self.screen(instance);
            (self.tenant()).is_none_or(|own| own.as_str() == instance.tenant)
        });
        v1::ResyncResponse { results }
    }

    pub(super) fn check(&self, call: &str, rule: Rule) -> Result<(), Status> {
        if self.is_anonymous() && !OPEN_WITHOUT_CALLERS.contains(&call) {
            return Err(Status::unauthenticated(format!(
                "{call} needs the hub's admin token: run the command on the hub's machine as the \
                 user who runs the hub, or list callers in its --tenants file"
            )));
        }
        let (needed, held) = (rule.role, self.role);
        let why = match &self.tenant {
            _ if held < needed => format!("{call} needs the role {needed}, and {self} has {held}"),
            Some(own) if rule.is_fleet_wide => {
                format!("{call} acts on the whole fleet, and {self} has only the tenant {own}")
            }
            _ => return Ok(()),
        };
        Err(Status::permission_denied(why))
    }

    /// Whether it may do and see all that `earlier` might.
    pub(super) fn includes(&self, earlier: &Self) -> bool {
        self.role >= earlier.role && (self.is_fleet_wide() || self.tenant == earlier.tenant)
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.caller)?;
        match &self.user {
            Some(user) => write!(f, " (user {user:?})"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fleet_wide_caller_reads_a_clusters_error_or_another_tenants_result() {
        let result = |tenant: &str| {
            let instance = v1::Instance {
                tenant: tenant.into(),
                reason: Reason::ClusterUnreachable.as_str().into(),
                message: "api.internal is down".into(),
                ..Default::default()
            };
            v1::ResyncResult::new(instance, v1::ResyncOutcome::Failed, "api.internal is down")
        };
        let results = vec![result("red"), result("blue")];
        let admin = Principal::local_admin();
        assert_eq!(admin.resync_reply(results.clone()).results, results);
        let red = Principal {
            tenant: Some("red".into()),
            ..admin
        };
        let shown = format!("{:?}", red.resync_reply(results));
        assert!(shown.contains(CLUSTER_TROUBLE), "{shown}");
        assert!(
            !shown.contains("api.internal") && !shown.contains("blue"),
            "{shown}"
        );
    }
}
