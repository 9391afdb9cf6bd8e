//! What a driver returns: what should exist, and what is to be said of the instance.

use std::collections::BTreeMap;

use fleetward_model::{ObjectRef, Propagation, State};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Amendment, Blocker, Child, ChildState, Context, Event, Halt, Instance, Readiness, Record,
    action::{Action, Order},
    child_state, marks, patch,
};

/// What should exist for one instance.
///
/// Most drivers make it from [stages](Self::in_stages). One that orders its own work starts from
/// [`unchanged`](Self::unchanged), and names each object that it [wants](Self::want). The engine
/// derives the writes, sends them, and asks the driver again until none is due.
#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    /// The record, which is stored before any child is written.
    pub record: Record,
    /// The whole spec that the instance must have, where its API has the controller write there.
    /// It is stored with the record, in one write.
    pub spec: Option<Value>,
    /// Whether the instance must have its driver's [finalizer](crate::KindInfo::finalizer), or lack it.
    pub finalizer: Option<bool>,
    /// What storing the record makes true. They are emitted only if it differs from the stored one.
    pub events: Vec<Event>,
    /// Whether more can be done once the record is stored. If that differs from the stored one, the
    /// status is written and the instance is reconciled again, in its turn.
    pub continues: bool,
    /// How the instance is doing. It counts once no write is due.
    pub readiness: Readiness,
    /// The version that it runs, if it has no workloads of its own whose images would tell.
    pub version: Option<String>,
    pub(crate) blockers: Vec<Blocker>,
    pub(crate) unwanted: Vec<ObjectRef>,
    pub(crate) actions: Vec<Action>,
    pub(crate) order: Order,
    pub(crate) labels: BTreeMap<String, String>,
    /// Those that the instance must have (`true`) or lack.
    pub(crate) finalizers: BTreeMap<&'static str, bool>,
    pub(crate) wake_at: Option<Timestamp>,
}

/// What is to become of a child that is [no longer wanted](Desired::unwanted).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prune {
    /// It should not exist.
    Delete(Propagation),
    /// It should exist, and not be the instance's.
    Release,
    /// It should stay as it is, for now.
    Later,
}

impl Prune {
    /// What most children come to.
    pub const DELETE: Self = Self::Delete(Propagation::Background);
}

impl Desired {
    /// The instance should have `record`, and nothing else is wanted yet.
    pub fn new(record: Record, readiness: Readiness) -> Self {
        Self {
            record,
            spec: None,
            finalizer: None,
            events: Vec::new(),
            continues: false,
            readiness,
            version: None,
            blockers: Vec::new(),
            unwanted: Vec::new(),
            actions: Vec::new(),
            order: Order::Concurrent,
            labels: BTreeMap::new(),
            finalizers: BTreeMap::new(),
            wake_at: None,
        }
    }

    /// Everything should stay as it is.
    pub fn unchanged(context: &Context<'_>, readiness: Readiness) -> Self {
        Self::new(context.record.clone(), readiness)
    }

    /// `child` should exist, after all that was wanted before it. The driver lists it in the record,
    /// and asks for [finalizing](Self::needs_finalizing) if garbage collection would miss it.
    pub fn want(&mut self, context: &Context<'_>, child: &Child) -> Result<ChildState, Halt> {
        context.existing(child.reference())?;
        Ok(child_state::of(context, child)?.without_write(|action| self.add_in_turn(action)))
    }

    /// `object` should not exist, whoever made it, after all that was wanted before.
    pub fn want_gone(
        &mut self,
        context: &Context<'_>,
        object: &ObjectRef,
        propagation: Propagation,
    ) -> Result<ChildState, Halt> {
        let state = child_state::of_unwanted(context, object, propagation)?;
        Ok(state.without_write(|action| self.add_in_turn(action)))
    }

    /// Someone else's object should be as `amendment` has it.
    pub fn want_amended(&mut self, Amendment(object, patch): Amendment) {
        self.actions.push(Action::Amend(object, patch));
    }

    fn add_in_turn(&mut self, action: Action) {
        self.order = self.order.max(Order::InTurn);
        if self.actions.iter().all(|it| it.target() != action.target()) {
            self.actions.push(action);
        }
    }

    /// The instance's children that no stage lists, once their turn has come. They stay until they
    /// are [pruned](Self::prune).
    pub fn unwanted(&self) -> &[ObjectRef] {
        &self.unwanted
    }

    /// Says what is to become of each [unwanted](Self::unwanted) child.
    pub fn prune(&mut self, context: &Context<'_>, choose: impl Fn(&ObjectRef) -> Prune) {
        for child in std::mem::take(&mut self.unwanted) {
            let Some(over) = context.live(&child).map(crate::Observed::precondition) else {
                continue;
            };
            match choose(&child) {
                Prune::Delete(propagation) => {
                    self.actions.push(Action::Delete(child, over, propagation));
                }
                Prune::Release => self.actions.push(Action::Release(child, over)),
                Prune::Later => {}
            }
        }
    }

    /// All that holds the stages up, in their order.
    pub fn blockers(&self) -> &[Blocker] {
        &self.blockers
    }

    /// Whether the cluster can be brought closer to this right now.
    pub fn has_work(&self) -> bool {
        !self.actions.is_empty()
    }

    /// Whether the cluster is like this already, and the instance is ready.
    pub fn is_settled(&self) -> bool {
        !self.has_work() && self.readiness.state == State::Ready
    }

    /// Has the instance reconciled again no later than `time`, for what no event announces, such
    /// as the expiry of a certificate.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Keeps the instance, once deleted, until [`Driver::finalize`](crate::Driver::finalize) lets it go.
    /// Call it with any amendment that has to be undone.
    pub fn needs_finalizing(&mut self) {
        self.finalizers.insert(marks::FINALIZER, true);
    }

    /// Whether a deleted instance's clean-up is done.
    pub(crate) fn lets_go(&self) -> bool {
        self.finalizers.get(marks::FINALIZER) == Some(&false)
    }

    /// The merge patch that gives `instance` its labels, finalizers and spec. Null if it has them.
    pub(crate) fn patch(&self, instance: &Instance) -> Value {
        let mut patch = Value::Null;
        if (self.labels.iter()).any(|(key, value)| instance.label(key) != Some(value)) {
            patch["metadata"]["labels"] = json!(self.labels);
        }
        let present: Vec<&str> = instance.finalizers().iter().map(String::as_str).collect();
        let kept = (present.iter()).filter(|name| self.finalizers.get(*name) != Some(&false));
        let added = (self.finalizers.iter())
            .filter_map(|(name, wanted)| (*wanted && !present.contains(name)).then_some(name));
        let finalizers: Vec<&str> = kept.chain(added).copied().collect();
        if finalizers != present {
            patch["metadata"]["finalizers"] = json!(finalizers);
        }
        let live = || instance.spec::<Value>().unwrap_or_default();
        if let Some(spec) = (self.spec.as_ref()).and_then(|it| patch::between(&live(), it)) {
            patch["spec"] = spec;
        }
        patch
    }
}
