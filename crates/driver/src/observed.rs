//! What the engine keeps of a live child: a fingerprint and a readiness, never the object.

use std::{
    borrow::Cow,
    cell::LazyCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::OnceLock,
};

use fleetward_model::{GroupKind, Object, ObjectRef, Slot, to_json};
use internment::ArcIntern;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Child, Health, Instance, Link, Takeover, Update, Validation, adoption,
    child::{Stamped, is_volume},
    claims, fields,
    marks::{self, Owner},
    packed::PackedFields,
    running::Running,
    scaled_by::ScaledBy,
    string_data::StringData,
    unsupported_fields,
};

/// Knows which driver judges the children of which kind of instance.
pub trait Observer {
    /// [`Driver::observe`](crate::Driver::observe), for the children of `owner`.
    fn for_owner(&self, owner: &Owner) -> Option<impl Fn(&GroupKind, &Value) -> (Health, Value)>;
}

/// A child as it was last seen in the cluster.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Observed {
    /// The readiness of [`Driver::observe`](crate::Driver::observe).
    pub health: Health,
    /// What the driver kept, as JSON text, which is a fraction of the size of its tree.
    facts: Option<ArcIntern<str>>,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) owner: Option<ArcIntern<Owner>>,
    pub(crate) proof: Proof,
    /// The UID of its controller, if that is not its owner. Only a kept child can have one.
    other_controller: Option<Box<str>>,
    /// The instances that hold a shared child without owning it.
    claimants: Box<[Owner]>,
    pub(crate) shared: bool,
    /// The digest by which claimants compare a shared child with what they want.
    pub(crate) content: Option<Box<str>>,
    pub(crate) scaled_by: ScaledBy,
    pub(crate) running: Option<Running>,
    /// The other field manager that wrote to it last.
    pub(crate) last_writer: Option<ArcIntern<str>>,
    /// Whether others have added to its `spec`.
    pub(crate) has_additions: bool,
    /// Whether the controller that made it still has fields in it.
    pub has_previous_manager: bool,
    /// Whether it has been deleted, and only waits for its finalizers.
    pub terminating: bool,
    pub(crate) keep: bool,
    /// From the label by which its owner's watch finds it.
    pub slot: Option<Slot>,
    /// The digest of the rendered pod template that its own is kept in place of.
    kept_in_place_of: Option<Box<str>>,
    /// The note of what was left out of its manifest.
    unsupported_fields: Option<Box<str>>,
    /// The hash that the child is stamped with.
    hash: Option<Box<str>>,
    /// Our `managedFields` entry.
    managed: Option<PackedFields>,
    string_data: StringData,
    is_intact: Finding,
}

/// Whether our fields have been found to cover the manifest that a child is stamped with. That follows
/// from its other facts, and so tells no two children apart.
#[derive(Clone, Debug, Default)]
struct Finding(OnceLock<()>);

impl PartialEq for Finding {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// How a live child differs from the manifest that is wanted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Difference {
    None,
    /// Someone changed what we applied.
    Drifted,
    /// It is from an earlier spec, or from another controller.
    Outdated,
}

impl Observed {
    /// What is kept of `object`, which has the name `reference`.
    pub fn new(drivers: &impl Observer, reference: &ObjectRef, object: &Object) -> Self {
        Self::owned_by(Owner::of(reference, object), drivers, reference, object)
    }

    /// A child that does not name `instance`, and is its own by `proof`.
    pub fn reclaimed(
        drivers: &impl Observer,
        reference: &ObjectRef,
        object: &Object,
        instance: &Instance,
        proof: Proof,
    ) -> Self {
        let owner = Owner::marked(instance.kind(), instance.uid());
        Self {
            proof,
            ..Self::owned_by(Some(owner), drivers, reference, object)
        }
    }

    fn owned_by(
        owner: Option<Owner>,
        drivers: &impl Observer,
        reference: &ObjectRef,
        object: &Object,
    ) -> Self {
        let claimants = claims::claimants(reference, object);
        let mut holders = owner.iter().chain(&claimants);
        let driver = holders.find_map(|holder| drivers.for_owner(holder));
        // Nothing is known of the body of an object that no instance holds.
        let (mut body, failed) = (Value::Null, |why| (Health::Failed(why), Value::Null));
        let (health, facts) = match driver.map(|driver| (driver, object.decode())) {
            None => (Health::Healthy, Value::Null),
            Some((_, Err(error))) => failed(format!("it cannot be read: {error}")),
            Some((driver, Ok(decoded))) => {
                body = decoded;
                // This runs in a watch that every instance of the cluster depends on.
                catch_unwind(AssertUnwindSafe(|| driver(&reference.kind, &body)))
                    .unwrap_or_else(|_| failed("the driver panicked on it".into()))
            }
        };
        let other_controller = (object.controller())
            .filter(|it| owner.as_ref().is_none_or(|owner| owner.uid != it.uid));
        Self {
            other_controller: other_controller.map(|it| it.uid.as_str().into()),
            managed: fields::managed(&body).map(|tree| PackedFields::new(&tree, owner.as_ref())),
            has_previous_manager: owner
                .iter()
                .any(|it| adoption::has_previous_manager(&body, &it.uid)),
            health,
            facts: (!facts.is_null()).then(|| to_json(&facts).into()),
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            owner: owner.map(ArcIntern::new),
            proof: Proof::Named,
            claimants: claimants.into(),
            content: object.annotation(marks::CONTENT).map(Into::into),
            scaled_by: ScaledBy::of(&body),
            string_data: StringData::of(&body),
            running: Running::of(&reference.kind, &body),
            last_writer: fields::last_writer(&body).map(Into::into),
            shared: object.annotation(marks::SHARED).is_some(),
            has_additions: fields::has_additions(&body),
            terminating: object.is_terminating(),
            keep: object.annotation(marks::KEEP) == Some("true") || is_volume(&reference.kind),
            slot: marks::slot_of(object),
            kept_in_place_of: adoption::kept_in_place_of(&reference.kind, &body).map(Into::into),
            unsupported_fields: object.annotation(marks::LEFT_OUT).map(Into::into),
            hash: object.annotation(marks::HASH).map(Into::into),
            is_intact: Finding::default(),
        }
    }

    /// What [`Driver::observe`](crate::Driver::observe) kept, unless that is null or no `T`.
    pub fn facts<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(self.facts.as_deref()?).ok()
    }

    /// The precondition under which a write reaches this very state of the child, or fails.
    pub fn precondition(&self) -> Precondition {
        Precondition {
            uid: self.uid.clone(),
            resource_version: self.resource_version.clone(),
        }
    }

    /// Whether another controller made it, and Fleetward has yet to take it over.
    pub fn is_inherited(&self) -> bool {
        self.hash.is_none() && self.managed.is_none()
    }

    /// The UID that it is still marked with, if it comes from an earlier instance that is gone, as
    /// after a restore from backup. It counts as this instance's, and the next apply marks it so.
    pub fn predecessor(&self) -> Option<&str> {
        match &self.proof {
            Proof::Predecessor(uid) => Some(uid),
            Proof::Named | Proof::Applied => None,
        }
    }

    /// Whether it was applied with [`Removal::Release`](crate::Removal::Release).
    pub fn is_kept(&self) -> bool {
        self.keep
    }

    /// Tells the child from earlier and later objects of the same name.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Tells this state of the child from its others.
    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// The UID of what it provably belongs to.
    pub fn owner_uid(&self) -> Option<&str> {
        self.owner.as_ref().map(|owner| &*owner.uid)
    }

    /// The UID in its controller reference, if it has one.
    pub fn controller(&self) -> Option<&str> {
        let owner = self.owner.as_ref().filter(|_| self.is_collected());
        self.other_controller
            .as_deref()
            .or(owner.map(|it| &*it.uid))
    }

    /// Whether its pod template is to stay when `manifest` is applied.
    pub fn keeps_template(&self, kind: &GroupKind, manifest: &Value) -> bool {
        // An object that nobody owned was not made from this instance's spec.
        let is_inherited = self.is_inherited() && self.owner.is_some();
        if !is_inherited && self.kept_in_place_of.is_none() {
            return false;
        }
        adoption::template_digest(kind, manifest).is_some_and(|rendered| {
            is_inherited || self.kept_in_place_of.as_deref() == Some(&rendered)
        })
    }

    /// Whether `instance` provably owns it.
    pub fn belongs_to(&self, instance: &Instance) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| owner.uid == instance.uid())
    }

    /// Whether `instance` owns it, or has a claim on it.
    pub fn is_held_by(&self, instance: &Instance) -> bool {
        self.holders().any(|holder| holder.uid == instance.uid())
    }

    pub(crate) fn is_held_by_other_than(&self, instance: &Instance) -> bool {
        self.holders().any(|holder| holder.uid != instance.uid())
    }

    /// Whether it has neither an owner nor a claim.
    pub fn is_held_by_nobody(&self) -> bool {
        self.holders().next().is_none()
    }

    fn holders(&self) -> impl Iterator<Item = &Owner> {
        self.owner.as_deref().into_iter().chain(&self.claimants)
    }

    /// Whether garbage collection deletes it with its owner.
    pub(crate) fn is_collected(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| owner.controller_name.is_some())
    }

    pub(crate) fn difference(&self, child: &Child, wanted: &Stamped) -> Difference {
        if self.proof != Proof::Named {
            return Difference::Drifted;
        }
        let kind = &child.reference().kind;
        let unpack = |packed: &PackedFields| packed.unpack(self.owner.as_deref());
        let managed = LazyCell::new(|| self.managed.as_ref().map(unpack).unwrap_or_default());
        let stamp_is_ours =
            || !managed["f:metadata"]["f:annotations"][format!("f:{}", marks::HASH)].is_null();
        if self.is_inherited() || (!self.has_hash(&wanted.hash) && stamp_is_ours()) {
            return Difference::Outdated;
        }
        let mut ours = Cow::Borrowed(&wanted.manifest);
        if self.keeps_template(kind, &wanted.manifest) {
            ours = Cow::Owned(adoption::without_template(kind, &wanted.manifest));
        }
        if let Some(note) = self
            .unsupported_fields
            .as_deref()
            .filter(|_| child.policy().validation == Validation::Lenient)
        {
            unsupported_fields::strip_again(ours.to_mut(), note);
        }
        // These owners are not the instance, and others may rightly name different ones.
        if child.policy().link == Link::None && !ours["metadata"]["ownerReferences"].is_null() {
            ours.to_mut()["metadata"]["ownerReferences"].take();
        }
        if child.is_autoscaled
            && let Some(replicas) = ours.to_mut().pointer_mut("/spec/replicas")
        {
            replicas.take();
        }
        let has_too_much = (child.policy().update == Update::Exclusive && self.has_additions)
            || (child.policy().link == Link::None && self.is_collected());
        let is_as_stamped = matches!(ours, Cow::Borrowed(_)) && self.has_hash(&wanted.hash);
        let is_covered =
            (is_as_stamped && self.is_intact.0.get().is_some()) || fields::covers(&managed, &ours);
        if is_as_stamped && is_covered {
            self.is_intact.0.get_or_init(|| ());
        }
        if is_covered && !has_too_much && !self.string_data.differs_from(&ours) {
            Difference::None
        } else {
            Difference::Drifted
        }
    }

    /// Whether applying `child` goes on to take over fields, which removes those that it lacks.
    pub fn would_remove_fields(&self, child: &Child) -> bool {
        let policy = child.policy();
        (self.has_previous_manager
            && (policy.takeover == Takeover::Supersede || !self.is_inherited()))
            || (self.has_additions && policy.update == Update::Exclusive)
    }

    pub(crate) fn has_hash(&self, hash: &str) -> bool {
        self.hash.as_deref() == Some(hash)
    }

    /// Whether no decision could tell the two apart, as after most status updates.
    pub fn decides_like(&self, other: &Self) -> bool {
        *other
            == Self {
                resource_version: other.resource_version.clone(),
                last_writer: other.last_writer.clone(),
                ..self.clone()
            }
    }
}

/// One state of one object, which a write can be tied to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precondition {
    /// Tells the object from others of its name.
    pub uid: String,
    /// Tells the state from the object's others.
    pub resource_version: String,
}

/// Why a child counts as its owner's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Its controller reference or its mark names the owner.
    Named,
    /// Its mark names this UID, of an instance of the same kind and slot that no longer exists.
    Predecessor(Box<str>),
    /// It names no owner, but Fleetward applied it and the record lists it. That is enough to
    /// restore it, and not to delete it.
    Applied,
}
