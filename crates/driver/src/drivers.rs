//! The drivers that a process runs, each with the facts about its kind.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{
    GroupKind, Resource,
    control::Control,
    crd::{CRDS, as_installed},
    rule,
    tenancy::Tenancy,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{Driver, Health, Instance, KindInfo, Observer, Operator, Record, marks::Owner};

/// One kind of instance.
pub struct Kind {
    /// The facts about it.
    pub info: KindInfo,
    pub(crate) driver: Box<dyn Driver>,
}

impl Kind {
    /// Names it.
    pub fn resource(&self) -> Resource {
        self.info.resource.clone()
    }

    /// Who runs its instances, if its CRD says `control`, in a fleet that may have `--manage-existing`.
    pub fn control(&self, control: Control, manages_existing: bool) -> Control {
        match control {
            Control::Foreign if manages_existing && self.info.operator != Operator::MayStay => {
                Control::Managed
            }
            control => control,
        }
    }

    /// The labels that make an instance Fleetward's, where operators go by one.
    pub fn claim(&self) -> BTreeMap<String, String> {
        let claim = self.claim_label().into_iter();
        claim
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    /// Why `instance` is another operator's, if its label says so.
    pub(crate) fn claimed_by_other(&self, instance: &Instance) -> Option<String> {
        let (label, ours) = self.claim_label()?;
        let other = instance
            .label(label)
            .filter(|it| ![ours, ""].contains(it))?;
        Some(format!("its label {label} names another operator, {other}"))
    }

    /// Whether a later release stored the state in `record`. Overwriting it would lose some.
    pub(crate) fn has_newer_state(&self, record: &Record) -> bool {
        record.state["format"].as_u64() > Some(self.info.state_format)
    }

    fn claim_label(&self) -> Option<(&'static str, &'static str)> {
        match self.info.operator {
            Operator::Replaced { claim } => claim,
            Operator::MayStay | Operator::Stays => None,
        }
    }
}

/// The drivers that a process runs.
#[derive(Clone, Default)]
pub struct Drivers(Vec<Arc<Kind>>);

impl Drivers {
    /// Adds a kind. Those of one driver must be added one after another, each after those that it makes.
    #[must_use]
    pub fn with(mut self, driver: impl Driver) -> Self {
        let (info, driver) = (driver.info(), Box::new(driver));
        self.0.push(Arc::new(Kind { info, driver }));
        self
    }

    /// Every driver.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.iter()
    }

    /// The drivers' names. A driver of several kinds has one.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.iter().map(|it| it.info.driver.into()).collect();
        names.dedup();
        names
    }

    /// The drivers that `names` lists.
    #[must_use]
    pub fn only(&self, names: &[String]) -> Self {
        let listed = |driver: &&Arc<Kind>| names.iter().any(|name| name == driver.info.driver);
        Self(self.iter().filter(listed).cloned().collect())
    }

    /// Every driver's CRDs, as a hub installs them.
    pub fn crds(&self) -> Vec<Value> {
        let crds = self.iter().flat_map(|driver| (driver.info.crds)());
        crds.map(|crd| as_installed(&crd)).collect()
    }

    /// As [`permissions`](Self::permissions), with what `tenancy` adds. Any tenants file adds the
    /// right to act as a tenant's account, since an edit may name one at any time.
    pub fn permissions_under(&self, tenancy: &Tenancy) -> Vec<PolicyRule> {
        let mut rules = self.permissions();
        if tenancy.is_configured() {
            rules.push(rule("", &["serviceaccounts"], &["impersonate"]));
        }
        rules
    }

    /// All that a worker which runs these drivers must be allowed to do, without a tenants file.
    pub fn permissions(&self) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("", &["events"], &["create"]),
            // For the copies of an instance's record and pause.
            rule("", &["configmaps"], &["get", "create", "patch", "delete"]),
            rule(&CRDS.kind.group, &[&CRDS.plural], &["list", "watch"]),
        ];
        for driver in self.iter() {
            let Resource { kind, plural, .. } = &driver.info.resource;
            let allow = |part, verbs| rule(&kind.group, &[&format!("{plural}{part}")], verbs);
            rules.push(allow("", &["get", "list", "watch", "patch"]));
            rules.push(allow("/status", &["patch"]));
            // Some clusters ask for this before an owner reference may block deletion.
            rules.push(allow("/finalizers", &["update"]));
            rules.extend(driver.info.permissions.iter().cloned());
        }
        rules
    }

    /// The driver whose instances are of the kind named `kind`.
    pub fn for_kind(&self, kind: &str) -> Option<&Arc<Kind>> {
        self.iter()
            .find(|driver| driver.info.resource.kind.kind == kind)
    }
}

impl Observer for Drivers {
    fn for_owner(&self, owner: &Owner) -> Option<impl Fn(&GroupKind, &Value) -> (Health, Value)> {
        let driver = &self.iter().find(|it| owner.is_a(&it.info.resource))?.driver;
        Some(|kind: &GroupKind, child: &Value| driver.observe(kind, child))
    }
}
