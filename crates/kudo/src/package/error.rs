//! A mistake in a package.

use std::{fmt::Display, path::PathBuf};

/// Something wrong with a package, and the file that it is in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct PackageError {
    pub(super) file: PathBuf,
    pub(super) problem: String,
}

impl PackageError {
    pub(super) fn new(file: impl Into<PathBuf>, problem: impl Display) -> Self {
        Self {
            file: file.into(),
            problem: problem.to_string(),
        }
    }
}
