//! The trait that teaches the engine one kind of instance.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{
    GroupKind, Resource,
    crd::{CRDS, as_installed},
    rule,
    tenancy::Tenancy,
};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{
    Allowances, Context, Decision, Halt, Health, Instance, Progress, Record, Secrets, Verdict,
    clean_up, steer::Unfinished,
};

/// The code for one kind of instance.
///
/// Every method is pure: it does no I/O, and takes time and randomness from its arguments. The
/// engine calls [`decide`](Self::decide) several times in one reconcile, and a panic in it fails
/// that instance alone.
pub trait Driver: Send + Sync + 'static {
    /// The driver's name in `--drivers`.
    fn name(&self) -> &'static str;

    /// The kind of its instances.
    fn resource(&self) -> Resource;

    /// The CRDs that the hub installs where they are missing.
    fn crds(&self) -> Vec<Value>;

    /// What workers must be allowed to do to children and inputs. The engine adds what it needs
    /// for the instances themselves.
    fn permissions(&self) -> Vec<PolicyRule>;

    /// What a confined tenant's instances need beyond an editor's rights.
    fn allowances(&self) -> Allowances {
        Allowances::default()
    }

    /// Adds the values that no message about the instance may show. The engine adds those in its
    /// spec that are named like secrets.
    fn secrets(&self, _instance: &Instance, _record: &Record, _secrets: &mut Secrets) {}

    /// Decides what to do next. Deciding again once the actions are done must give none.
    fn decide(&self, context: &Context<'_>) -> Result<Decision, Halt>;

    /// Decides what to do for an instance that is being deleted.
    ///
    /// By default, deletes the children that garbage collection would miss.
    fn finalize(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        clean_up(context)
    }

    /// The driver's own finalizer, which the engine removes if the instance's tenant may not do
    /// what [`finalize`](Self::finalize) asks for.
    fn finalizer(&self) -> Option<&'static str> {
        None
    }

    /// Whether its children follow from an instance's history, and not from its spec alone.
    /// `fleetward render` then takes an instance that was read from a cluster for a new one.
    fn depends_on_history(&self) -> bool {
        false
    }

    /// The whole status that the instance should have after a reconcile that ended in `verdict`,
    /// which may be the engine's own: an API error, say. The engine writes it only if it differs.
    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        verdict: &Verdict,
        now: Timestamp,
    ) -> Value;

    /// For `fleetward describe`: how far the instance's plans have come, the latest first.
    fn plans(&self, _instance: &Instance) -> Vec<Progress> {
        Vec::new()
    }

    /// Why the instance is not Fleetward's to manage, if it is not. Nothing is then written.
    fn leave_alone(&self, _instance: &Instance) -> Option<String> {
        None
    }

    /// The labels that `fleetward adopt` sets, after which the instance is no longer left alone.
    fn claim(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Whether the old operator goes altogether, so that `fleetward adopt` warns of its webhooks.
    /// `false` if it stays for its other kinds, and still needs them.
    fn replaces_operator(&self) -> bool {
        true
    }

    /// For `fleetward upgrade`: moves the defaults that `record` pins to this release's. Returns what
    /// that changes, for people, or `None` if nothing does.
    fn upgrade(&self, _record: &mut Record) -> Option<String> {
        None
    }

    /// The last [`upgrade`](Self::upgrade), unless the instance has been ready with it.
    fn unfinished_upgrade(&self, _record: &Record) -> Option<Unfinished> {
        None
    }

    /// Undoes an upgrade that is under way, and keeps `cause` as its failure. Returns as
    /// [`upgrade`](Self::upgrade) does.
    fn roll_back(&self, _record: &mut Record, _cause: &str) -> Option<String> {
        None
    }

    /// Judges a child as it is in the cluster.
    ///
    /// The planner also calls this on bare manifests, to learn which are healthy once applied.
    fn health(&self, kind: &GroupKind, child: &Value) -> Health {
        Health::of(kind, child)
    }

    /// The little that [`decide`](Self::decide) needs to know of a live child, such as an immutable
    /// selector. The engine keeps this and not the object, and wakes the instance when it changes.
    fn facts(&self, _kind: &GroupKind, _child: &Value) -> Value {
        Value::Null
    }
}

/// The drivers that a process runs.
#[derive(Clone, Default)]
pub struct Drivers(Vec<Arc<dyn Driver>>);

impl Drivers {
    /// Adds a driver.
    #[must_use]
    pub fn with(mut self, driver: impl Driver) -> Self {
        self.0.push(Arc::new(driver));
        self
    }

    /// Every driver.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Driver>> {
        self.0.iter()
    }

    /// The drivers' names.
    pub fn names(&self) -> Vec<String> {
        self.iter().map(|driver| driver.name().into()).collect()
    }

    /// The drivers that `names` lists.
    #[must_use]
    pub fn only(&self, names: &[String]) -> Self {
        let listed = |driver: &&Arc<dyn Driver>| names.iter().any(|name| name == driver.name());
        Self(self.iter().filter(listed).cloned().collect())
    }

    /// Every driver's CRDs, as a hub installs them.
    pub fn crds(&self) -> Vec<Value> {
        let crds = self.iter().flat_map(|driver| driver.crds());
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
            // For the backup of an instance's pause.
            rule("", &["configmaps"], &["get", "create", "patch", "delete"]),
            rule(&CRDS.kind.group, &[&CRDS.plural], &["list", "watch"]),
        ];
        for driver in self.iter() {
            let Resource { kind, plural, .. } = driver.resource();
            rules.push(rule(
                &kind.group,
                &[&plural],
                &["get", "list", "watch", "patch"],
            ));
            rules.push(rule(
                &kind.group,
                &[&format!("{plural}/status")],
                &["patch"],
            ));
            // Some clusters ask for this before an owner reference may block deletion.
            rules.push(rule(
                &kind.group,
                &[&format!("{plural}/finalizers")],
                &["update"],
            ));
            rules.extend(driver.permissions());
        }
        rules
    }

    /// The driver whose instances are of the kind named `kind`.
    pub fn for_kind(&self, kind: &str) -> Option<&Arc<dyn Driver>> {
        self.iter()
            .find(|driver| driver.resource().kind.kind == kind)
    }
}
