//! Why a cluster has no credentials.

use std::fmt;

/// Credentials that cannot be used. The message names their place and never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    problem: String,
}

impl Error {
    pub(super) fn new(file: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::at(format_args!("kubeconfig {file}"), problem)
    }

    pub(crate) fn at(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self {
            place: place.to_string(),
            problem: problem.to_string(),
        }
    }
}
