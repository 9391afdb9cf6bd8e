//! Turns kubeconfigs, and a pod's service account, into credentials for clusters.

mod credentials;
mod directory;
mod document;
mod error;
mod files;
mod memo;
mod pod;
mod profile;
mod source;
#[cfg(test)]
mod tests;

pub use self::{
    credentials::Credentials, document::Contexts, error::Error, files::Clusters, memo::Memo,
    profile::WORKERS, source::Source,
};
pub(crate) use self::{
    document::{Document, READER},
    profile::{Profile, config_of},
};
