//! The writes that the planner derives from what a driver wants. No driver sees one.

use fleetward_model::{ObjectRef, Propagation};
use serde_json::Value;

use crate::{Child, observed::Precondition};

/// How several actions go out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// All at once.
    #[default]
    Concurrent,
    /// Each after the one before, however that ends.
    InTurn,
    /// Each after the one before, unless that does not succeed.
    UntilFailure,
}

/// A write. Each has a precondition, so one that arrives late cannot undo a later one.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Applies a child only if no object has its name.
    Create(Child),
    /// Applies a child over the state that was observed.
    Update(Child, Precondition),
    /// Deletes a child in the state that was observed.
    Delete(ObjectRef, Precondition, Propagation),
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
    /// What it has done, for people.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "created",
            Self::Update(..) => "updated",
            Self::Delete(..) => "deleted",
            Self::Claim(..) => "claimed",
            Self::Release(..) => "released",
            Self::Amend(..) => "amended",
        }
    }

    /// The child that it creates or updates.
    pub fn applied(&self) -> Option<&Child> {
        match self {
            Self::Create(child) | Self::Update(child, _) => Some(child),
            _ => None,
        }
    }

    /// The manifest or the patch that it stands for, or null.
    pub fn body(&self) -> &Value {
        match self {
            Self::Create(it) | Self::Update(it, _) | Self::Claim(it, _) => it.manifest(),
            Self::Amend(_, patch) => patch,
            Self::Delete(..) | Self::Release(..) => &Value::Null,
        }
    }

    /// The object that the action writes.
    pub fn target(&self) -> &ObjectRef {
        match self {
            Self::Create(child) | Self::Update(child, _) | Self::Claim(child, _) => {
                child.reference()
            }
            Self::Delete(reference, ..)
            | Self::Release(reference, _)
            | Self::Amend(reference, _) => reference,
        }
    }
}
