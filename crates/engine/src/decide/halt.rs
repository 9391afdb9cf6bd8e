//! The ways in which deciding stops short.

use fleetward_model::{Command, GroupKind, ObjectRef};

use crate::{Child, Query, Refusal, State, Survey, Verdict};

/// Why deciding stopped short of a [`Decision`](crate::Decision).
#[derive(Debug)]
pub enum Halt {
    /// The engine must load something first. Only [`Context`](crate::Context) makes this.
    Needs(Needs),
    /// The spec is wrong. The instance fails, and its children are left as they are.
    Invalid(Invalid),
    /// The instance asks for more than it may have, and fails likewise.
    Refused(Refusal),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What the engine must load before deciding again.
#[derive(Debug)]
pub struct Needs(pub(crate) Vec<Need>);

#[derive(Debug)]
pub(crate) enum Need {
    /// A wanted child, from the watch on its kind.
    Child(ObjectRef),
    /// An object, read from the API server.
    Read(ObjectRef),
    Input(Query),
    Survey(Survey),
    /// The named result of a slow computation.
    Preparation(String, fn() -> String),
    /// Whether a kind has namespaces.
    Scope(GroupKind),
    /// Whether a kind is served in a version.
    Version(GroupKind, String),
    Exec(Command),
    /// Whether the API server would create this child, were its name free.
    Trial(Box<Child>),
}

impl Need {
    pub fn child(&self) -> Option<&ObjectRef> {
        match self {
            Self::Child(reference) | Self::Read(reference) => Some(reference),
            Self::Trial(child) => Some(child.reference()),
            _ => None,
        }
    }
}

/// Halts until the engine has loaded `needs`, if there are any.
pub(super) fn require(needs: impl IntoIterator<Item = Need>) -> Result<(), Halt> {
    let needs: Vec<Need> = needs.into_iter().collect();
    if needs.is_empty() {
        Ok(())
    } else {
        Err(Halt::Needs(Needs(needs)))
    }
}

/// A mistake in a spec.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// The path of the field at fault, such as `spec.storage.type`.
    pub field: String,
    /// What is wrong with it. This reaches status and logs, so it must not quote a secret.
    pub problem: String,
}

impl Invalid {
    /// `field` has `problem`.
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }

    /// The same mistake, where its field is relative to `parent`.
    #[must_use]
    pub fn within(self, parent: &str) -> Self {
        Self::new(format!("{parent}.{}", self.field), self.problem)
    }
}

impl From<Invalid> for Verdict {
    fn from(invalid: Invalid) -> Self {
        Self::new(State::Failed, "InvalidSpec", invalid.to_string())
    }
}

impl From<Invalid> for Halt {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}
