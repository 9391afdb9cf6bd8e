//! A mistake in a spec.

use fleetward_model::{Reason, State};

use crate::Readiness;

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

impl From<Invalid> for Readiness {
    fn from(invalid: Invalid) -> Self {
        Self::new(State::Failed, Reason::InvalidSpec, invalid.to_string())
    }
}
