//! Turns kubeconfigs, and a pod's service account, into credentials for clusters.

mod credentials;
mod directory;
mod document;
mod files;
mod memo;
mod pod;
mod profile;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use fleetward_model::ClusterName;

pub use self::{
    credentials::Credentials,
    files::{Contexts, Source},
    memo::Memo,
    profile::WORKERS,
};
pub(crate) use self::{
    document::{Document, READER},
    profile::{Profile, config_of},
};

/// Each cluster's credentials, or what is wrong with them.
pub type Clusters = BTreeMap<ClusterName, Result<Credentials, Error>>;

/// Credentials that cannot be used. The message names their place and never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    problem: String,
}

impl Error {
    fn new(file: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::at(format_args!("kubeconfig {file}"), problem)
    }

    pub(crate) fn at(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self {
            place: place.to_string(),
            problem: problem.to_string(),
        }
    }
}
