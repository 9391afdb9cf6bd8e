//! The trait that teaches the engine one kind of instance.

use fleetward_model::{GroupKind, Object, Resource, State};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{Allowances, Context, Desired, Halt, Health, Instance, Readiness, Record, Secrets};

/// The code for one kind of instance.
///
/// Every method is pure: it does no I/O, and takes time and randomness from its arguments. The
/// engine calls [`reconcile`](Self::reconcile) several times in a row, and a panic in it fails that
/// instance alone.
pub trait Driver: Send + Sync + 'static {
    /// What never changes about its kind. It is asked once.
    fn info(&self) -> KindInfo;

    /// Says what should exist. Once that does, asking again must give the same.
    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt>;

    /// Says the same for an instance that is being deleted.
    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        Desired::after_deletion(context)
    }

    /// Judges a child, and picks the few facts that [`reconcile`](Self::reconcile) needs of it, such
    /// as an immutable selector. The engine keeps these and not the object, and wakes the instance
    /// when they change.
    ///
    /// The planner also calls this on bare manifests, to learn which are healthy once applied.
    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        (Health::of(kind, child), Value::Null)
    }

    /// The whole status that the instance should have after a reconcile that ended in `readiness`,
    /// which may be the engine's own: an API error, say. The engine writes it only if it differs.
    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value;
}

/// The constant facts about one kind of instance.
pub struct KindInfo {
    /// The driver's name in `--drivers`, which all its kinds share.
    pub driver: &'static str,
    /// The kind.
    pub resource: Resource,
    /// The CRDs that the hub installs where they are missing. They are large, so none is kept.
    pub crds: fn() -> Vec<Value>,
    /// What workers must be allowed to do to children and inputs. The engine adds what it needs
    /// for the instances themselves.
    pub permissions: Vec<PolicyRule>,
    /// What a confined tenant's instances need beyond an editor's rights.
    pub allowances: Allowances,
    /// The driver's own finalizer. The engine removes it when a deleted instance's clean-up is done.
    pub finalizer: Option<&'static str>,
    /// The format of the driver's state in the record. The engine stores it with the state, and
    /// refuses an instance whose state has a later one.
    pub state_format: u64,

    /// The controller that Fleetward stands in for.
    pub operator: Operator,
    /// For `fleetward upgrade`, if the record pins defaults.
    pub upgrades: Option<Upgrades>,
    /// Adds the values that no message about an instance may show. The engine adds those in its
    /// spec that are named like secrets.
    pub secrets: fn(&Instance, &Record, &mut Secrets),
    /// For a kind whose children another tool can go on with: the field manager that gets a child when
    /// its instance lets go of it. `fleetward release` then has an instance let go of all.
    pub successor: Option<fn(&Object) -> Option<&'static str>>,
    /// How far an instance's plans have come, the latest first, if its children follow from plans
    /// and not from its spec alone. `describe` shows them, and `render` starts them afresh.
    pub plans: Option<fn(&Instance) -> Vec<PlanProgress>>,
}

impl KindInfo {
    /// A kind with nothing more to it.
    pub fn new(
        driver: &'static str,
        resource: Resource,
        crds: fn() -> Vec<Value>,
        permissions: Vec<PolicyRule>,
    ) -> Self {
        Self {
            driver,
            resource,
            crds,
            permissions,
            allowances: Allowances::default(),
            finalizer: None,
            state_format: 1,

            operator: Operator::Replaced { claim: None },
            upgrades: None,
            secrets: |_, _, _| {},
            successor: None,
            plans: None,
        }
    }
}

/// What becomes of the controller that Fleetward stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// It goes altogether, so `fleetward adopt` warns of its webhooks.
    Replaced {
        /// The label by which such controllers divide instances among themselves, and our value.
        claim: Option<(&'static str, &'static str)>,
    },
    /// It may go, or stay for this kind while Fleetward runs another of its kinds. So only
    /// `fleetward adopt` takes these instances, and never `--manage-existing`.
    MayStay,
    /// It stays for its other kinds.
    Stays,
}

/// How `fleetward upgrade` moves the defaults that a record pins.
#[derive(Clone, Copy)]
pub struct Upgrades {
    /// Pins this release's. Returns what that changes, for people, or `None` if nothing does.
    pub begin: fn(&mut Record) -> Option<String>,
    /// The last upgrade, unless the instance has been ready with it.
    pub unfinished: fn(&Record) -> Option<Unfinished>,
    /// Undoes one that is under way, and keeps the cause as its failure. Returns what that changes.
    pub roll_back: fn(&mut Record, &str) -> Option<String>,
}

/// An upgrade after which its instance has not been ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// The instance may yet become ready.
    UnderWay,
    /// The instance went back to its earlier defaults, for this cause.
    RolledBack(String),
}

/// A plan, or one of its phases or steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanProgress {
    /// Its name.
    pub name: String,
    /// How far it has come, in the driver's own word.
    pub status: String,
    /// The same for every driver, where [`State::Ready`] means that it is done.
    pub state: State,
    /// What people should know of it.
    pub message: String,
    /// What it consists of, in order.
    pub parts: Vec<Self>,
}
