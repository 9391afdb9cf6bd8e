//! What a driver returns: actions as values, and a verdict on the instance.

use std::collections::BTreeMap;

use fleetward_model::{ObjectRef, Propagation, State};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{marks, patch};
use crate::{Child, Instance, Record};

/// Keeps statuses, Events and summaries small, whatever an API server or a spec puts in them.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_WARNINGS: usize = 10;
const MORE_WARNINGS: &str = "; and more warnings";

/// The reason for a child that should come right by itself.
pub(super) const WAITING: &str = "Waiting";

/// One step of a reconcile.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Decision {
    /// The record, which is stored before any action is carried out.
    pub record: Record,
    /// Labels that the instance must have. They are stored with the record.
    pub labels: BTreeMap<String, String>,
    /// Finalizers that the instance must have (`true`) or lack. They are stored with the record.
    pub finalizers: BTreeMap<String, bool>,
    /// The whole spec that the instance must have, where its API has the controller write there.
    /// It is stored with the record, in one write.
    pub spec: Option<Value>,
    /// What storing the record makes true. They are emitted only if it differs from the stored one.
    pub events: Vec<Event>,
    /// What to do now. The actions go out concurrently, unless they are `in_order`.
    pub actions: Vec<Action>,
    /// Whether each action waits for the one before, however that ends.
    pub in_order: bool,
    /// When the dependents go of what the actions delete.
    pub propagation: Propagation,
    /// Whether more can be done once the record is stored. If that differs from the stored one, the
    /// status is written and the instance is reconciled again, in its turn.
    pub continues: bool,
    /// How the instance is doing. It counts once there are no actions left.
    pub verdict: Verdict,
    /// From [`plan`](crate::plan): all that the verdict sums up, in the order of the stages.
    pub obstacles: Vec<Obstacle>,
    pub(crate) wake_at: Option<Timestamp>,
    pub(crate) retries: bool,
    /// Of actions that go out in order, the first that does not succeed is the last.
    pub(crate) stops_at_failure: bool,
}

/// One thing that holds an instance up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// The child in question. `None` for what a stage [awaits](crate::Stage::awaiting).
    pub child: Option<ObjectRef>,
    /// What is the matter, and in which stage. Pruning is in none.
    pub verdict: Verdict,
}

impl Decision {
    /// Changes nothing, and ends the reconcile with `verdict`.
    pub fn new(record: Record, verdict: Verdict) -> Self {
        Self {
            record,
            labels: BTreeMap::new(),
            finalizers: BTreeMap::new(),
            spec: None,
            events: Vec::new(),
            actions: Vec::new(),
            in_order: false,
            propagation: Propagation::Background,
            continues: false,
            verdict,
            obstacles: Vec::new(),
            wake_at: None,
            retries: false,
            stops_at_failure: false,
        }
    }

    /// Has the instance reconciled again no later than `time`, for what no event announces, such
    /// as the expiry of a certificate.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Has the instance reconciled again, with backoff, for what may pass unannounced, such as a
    /// new kind that discovery does not list yet.
    pub fn retry(&mut self) {
        self.retries = true;
    }

    /// Keeps the instance, once deleted, until [`Driver::finalize`](crate::Driver::finalize) lets it go.
    /// Call it with any amendment that has to be undone.
    pub fn needs_finalizing(&mut self) {
        self.finalizers.insert(marks::FINALIZER.into(), true);
    }

    /// Whether [`clean_up`](crate::clean_up) is done, so that a driver's own finalizer may go too.
    pub fn lets_go(&self) -> bool {
        self.finalizers.get(marks::FINALIZER) == Some(&false)
    }

    /// The merge patch that stores this decision on an instance whose record is `stored`, if there
    /// is anything to store.
    pub(crate) fn patch(&self, instance: &Instance, stored: &Record) -> Option<Value> {
        let metadata = self.metadata_patch(instance, stored);
        let spec = self.spec.as_ref().and_then(|wanted| {
            let live: Value = instance.spec().unwrap_or_default();
            patch::between(&live, wanted)
        });
        match spec {
            Some(spec) => Some(json!({ "metadata": metadata, "spec": spec })),
            None => (!metadata.is_empty()).then(|| json!({ "metadata": metadata })),
        }
    }

    fn metadata_patch(&self, instance: &Instance, stored: &Record) -> Map<String, Value> {
        let mut patch = Map::new();
        if self.record != *stored {
            patch.insert(
                "annotations".into(),
                json!({ marks::RECORD: self.record.encode(instance) }),
            );
        }
        if self
            .labels
            .iter()
            .any(|(key, value)| instance.label(key) != Some(value))
        {
            patch.insert("labels".into(), json!(self.labels));
        }
        let present = instance.finalizers();
        let kept = present
            .iter()
            .filter(|name| self.finalizers.get(*name) != Some(&false));
        let added = self
            .finalizers
            .iter()
            .filter(|(name, wanted)| **wanted && !present.contains(name));
        let finalizers: Vec<String> = kept.chain(added.map(|(name, _)| name)).cloned().collect();
        if finalizers != present {
            patch.insert("finalizers".into(), json!(finalizers));
        }
        patch
    }
}

/// Something that has happened to an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whether its type is `Warning`, and not `Normal`.
    pub is_warning: bool,
    /// What happened, in one CamelCase word.
    pub reason: &'static str,
    /// What happened, for people.
    pub message: String,
}

impl Event {
    /// An Event of the type `Normal`.
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_warning: false,
            reason,
            message: shortened(message.into()),
        }
    }

    /// An Event of the type `Warning`.
    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }
}

/// A write. Each has a precondition, so one that arrives late cannot undo a later one.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Applies a child only if no object has its name.
    Create(Child),
    /// Applies a child over the state that was observed.
    Update(Child, Precondition),
    /// Deletes a child in the state that was observed.
    Delete(ObjectRef, Precondition),
    /// Adds this instance's claim to a shared child that another one writes.
    Claim(Child, Precondition),
    /// Lets go of a shared child without deleting it.
    Release(ObjectRef, Precondition),
    /// Sends a merge patch to an object that is no child; see
    /// [`Context::amendment`](crate::Context::amendment).
    ///
    /// An apply would make us a co-owner of each list item that it reaches into, and the object's
    /// author could then no longer remove that item.
    Amend(ObjectRef, Value),
}

impl Action {
    /// The object that the action writes.
    pub fn target(&self) -> &ObjectRef {
        match self {
            Self::Create(child) | Self::Update(child, _) | Self::Claim(child, _) => {
                child.reference()
            }
            Self::Delete(reference, _)
            | Self::Release(reference, _)
            | Self::Amend(reference, _) => reference,
        }
    }
}

/// One state of one object; see [`Observed::precondition`](crate::Observed::precondition).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precondition {
    pub(crate) uid: String,
    pub(crate) resource_version: String,
}

/// How an instance is doing, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The instance's state.
    pub state: State,
    /// The cause in one CamelCase word, as conditions and Events want it.
    pub reason: &'static str,
    /// The cause, for people.
    pub message: String,
    /// The first stage that is not done, if the instance is held up in one.
    pub stage: Option<&'static str>,
    /// What [`warn`](Self::warn) has added.
    pub warnings: Vec<Warning>,
}

/// Something that people should know of an instance, though it holds nothing up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The cause in one CamelCase word.
    pub reason: &'static str,
    /// The cause, for people.
    pub message: String,
}

impl Verdict {
    /// A verdict outside any stage.
    pub fn new(state: State, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            state,
            reason,
            message: shortened(message.into()),
            stage: None,
            warnings: Vec::new(),
        }
    }

    /// Adds a warning, which also ends the message, and becomes an Event when it is new. Past the
    /// tenth, the message only says that there are more.
    pub fn warn(&mut self, reason: &'static str, message: impl Into<String>) {
        if self.warnings.len() >= MAX_WARNINGS {
            if !self.message.ends_with(MORE_WARNINGS) {
                self.message.push_str(MORE_WARNINGS);
            }
            return;
        }
        let message = shortened(message.into());
        if !self.message.is_empty() {
            self.message.push_str("; ");
        }
        self.message.push_str(&message);
        self.warnings.push(Warning { reason, message });
    }

    /// Whether it only tells what is awaited, with nothing wrong.
    pub fn is_wait(&self) -> bool {
        self.reason == WAITING
    }

    /// Every child matches the spec and is healthy.
    pub fn ready() -> Self {
        Self::new(State::Ready, "Ready", "")
    }
}

fn shortened(mut message: String) -> String {
    if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
        message.replace_range(end.., "…");
    }
    message
}
