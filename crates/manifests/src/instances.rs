//! What a driver that applies any objects must know of Fleetward's own kinds among them.

use fleetward_driver::{
    Allowances, Drivers, GroupKind, Health, KindInfo, Operator, Resource, crd::defined_by, rule,
};
use serde_json::Value;

use crate::{children, health, store};

/// The kinds that Fleetward runs.
#[derive(Clone, Debug)]
pub struct Instances {
    kinds: Vec<GroupKind>,
    /// The drivers' namespaced kinds. Listing one gains a tenant nothing, since it is confined in its turn.
    allowed: Vec<GroupKind>,
}

impl Instances {
    /// Those of `drivers`, and `more`.
    pub fn of(drivers: &Drivers, more: &[Resource]) -> Self {
        let (kinds, more) = (
            drivers.iter().map(|it| it.resource().kind),
            more.iter().map(|it| it.kind.clone()),
        );
        let defined = drivers
            .iter()
            .flat_map(|it| (it.info.crds)())
            .filter_map(|it| defined_by(&it));
        let allowed = defined.filter_map(|(kind, is_namespaced)| is_namespaced.then_some(kind));
        Self {
            kinds: kinds.chain(more.clone()).collect(),
            allowed: allowed.chain(more).collect(),
        }
    }

    /// For such a driver's own kind.
    pub fn info(
        &self,
        driver: &'static str,
        resource: Resource,
        crds: fn() -> Vec<Value>,
    ) -> KindInfo {
        // It may apply anything, including roles that grant more than these.
        let permissions = vec![
            rule(
                "*",
                &["*"],
                &["get", "list", "watch", "create", "patch", "delete"],
            ),
            rule(
                "rbac.authorization.k8s.io",
                &["roles", "clusterroles"],
                &["bind", "escalate"],
            ),
        ];
        KindInfo {
            allowances: Allowances {
                children: self.allowed.clone(),
                ..Allowances::default()
            },
            operator: Operator::Stays,
            ..KindInfo::new(driver, resource, crds, permissions)
        }
    }

    /// For [`Driver::observe`](fleetward_driver::Driver::observe).
    pub fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        let facts = store::facts(child).unwrap_or_else(|| children::facts(child));
        (health::of(kind, child, self.kinds.contains(kind)), facts)
    }
}
