//! The ways in which deciding stops short.

use fleetward_model::{Command, GroupKind, ObjectRef, chart::Render};

use crate::{
    Child, Invalid, MetadataQuery, Query, Refusal,
    snapshot::{Asked, Lookup, WantedArtifact},
};

/// Why deciding stopped short of a [`Desired`](crate::Desired).
#[derive(Debug)]
pub enum Halt {
    /// The engine must load something first. Only [`Context`](crate::Context) makes this.
    Needs(Needs),
    /// The spec is wrong. The instance fails, and its children are left as they are.
    Invalid(Invalid),
    /// The instance asks for more than it may have, and fails likewise.
    Refused(Refusal),
}

impl From<Need> for Halt {
    fn from(need: Need) -> Self {
        Self::Needs(Needs(vec![need]))
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What the engine must load before deciding again.
#[derive(Debug)]
pub struct Needs(pub(crate) Vec<Need>);

/// One thing to load.
#[derive(Debug)]
pub enum Need {
    /// A wanted child, from the watch on its kind.
    Child(ObjectRef),
    /// An object, read from the API server.
    Read(ObjectRef),
    /// The objects that a query finds.
    Input(Query),
    /// Likewise, by their metadata.
    MetadataQuery(MetadataQuery),
    /// The named result of a slow computation.
    Preparation(String, fn() -> String),
    /// Files from a web server or a registry.
    Artifact(Box<WantedArtifact>),
    /// What `helm` makes of a chart.
    Render(Box<Render>),
    /// Objects that no cache is to keep.
    Lookup(Lookup),
    /// Whether a kind has namespaces.
    Scope(GroupKind),
    /// Whether a kind is served in a version.
    Version(GroupKind, String),
    /// How a command in a pod ends.
    Exec(Command),
    /// Whether the API server would create this child, were its name free.
    Trial(Box<Child>),
}

impl Asked {
    /// Counts `needs` among what was looked at.
    pub(crate) fn add(&mut self, needs: &[Need]) {
        for need in needs {
            match need {
                Need::Input(query) => self.queries.insert(query.clone()),
                Need::MetadataQuery(query) => self.metadata_queries.insert(query.clone()),
                _ => false,
            };
        }
    }
}

impl Need {
    /// The child that it is about, if any.
    pub fn child(&self) -> Option<&ObjectRef> {
        match self {
            Self::Child(reference) | Self::Read(reference) => Some(reference),
            Self::Trial(child) => Some(child.reference()),
            _ => None,
        }
    }
}

/// Halts until the engine has loaded `needs`, if there are any.
pub(crate) fn require(needs: impl IntoIterator<Item = Need>) -> Result<(), Halt> {
    let needs: Vec<Need> = needs.into_iter().collect();
    if needs.is_empty() {
        Ok(())
    } else {
        Err(Halt::Needs(Needs(needs)))
    }
}

impl From<Invalid> for Halt {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}
