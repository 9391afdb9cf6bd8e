//! The rules under which the engine keeps a child.

use fleetward_model::Propagation;

/// How the engine treats a child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// How the live object is brought to the manifest.
    pub update: Update,
    /// What becomes of it when it is no longer wanted.
    pub removal: Removal,
    /// Whether an object of its name that is not the instance's may be used.
    pub ownership: Ownership,
    /// What taking it over from another controller does to it.
    pub takeover: Takeover,
    /// What becomes of the parts of its manifest that an apply refuses.
    pub validation: Validation,
    /// A top-level field that is only applied when the child is made, like a placeholder that
    /// the platform fills in. What becomes of it is no drift.
    pub initial: Option<&'static str>,
    /// Field managers whose fields become ours when it is applied, so that what they set and the
    /// manifest lacks is removed.
    pub replaces: &'static [&'static str],
    /// Its owner reference.
    pub link: Link,
}

/// How a live child is brought to its manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Update {
    /// The manifest's fields are applied, and what others add stays.
    #[default]
    Merge,
    /// Likewise, but what others add to its `spec` is removed, apart from a replica count.
    Exclusive,
    /// Never, like a Job. Having been healthy, it is not made again even if something cleans it up.
    Never,
    /// It is deleted and made again, once a dry run has shown that the API server would make it.
    Replace(Propagation),
}

/// What becomes of a child that is no longer wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Removal {
    /// It is deleted.
    #[default]
    Delete,
    /// It stays, like a database. Until then, garbage collection takes it with the instance, unless
    /// it has no [`Link`].
    Release,
}

/// Whether an object that has a child's name, and is not the instance's, may be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ownership {
    /// No: that is a conflict.
    #[default]
    Own,
    /// If it has no owner.
    Adopt,
    /// Also if other instances of this kind want it. One of them writes it, and it goes with the last.
    Share,
}

/// What taking a child over from another controller does to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Takeover {
    /// Its pod template stays, and so does what that controller set.
    #[default]
    Preserve,
    /// It is an update like any other, and removes what that controller set and the manifest lacks.
    Supersede,
}

/// What becomes of the parts of a manifest that a create would put up with and an apply refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validation {
    /// They fail the instance.
    #[default]
    Strict,
    /// A field that its kind lacks is left out, and so is a repeated list item that makes no difference.
    Lenient,
}

/// The owner reference that a child gets, where Kubernetes allows one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// A controller reference.
    #[default]
    Controller,
    /// A controller reference with `blockOwnerDeletion`.
    BlockingController,
    /// A reference that does not make the instance its controller.
    Owner,
    /// None but those in its manifest. Unless the child is kept, the engine deletes it with the instance.
    None,
}
