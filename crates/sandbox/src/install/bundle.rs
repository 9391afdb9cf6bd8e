//! Pinned packages, and the registries that have them.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Registry {
    CondaForge,
    PyPi,
}

impl Registry {
    pub(super) fn installers(self) -> &'static str {
        match self {
            Self::CondaForge => "one of micromamba, mamba, conda or pixi",
            Self::PyPi => "Python 3.10 or later with pip",
        }
    }
}

/// A package's name and exact version.
pub(crate) type Pin = (&'static str, &'static str);

/// Packages that are installed together.
pub(crate) struct Bundle {
    pub(crate) name: &'static str,
    pub(crate) registry: Registry,
    pub(crate) packages: &'static [Pin],
    /// What to do instead of having a package manager.
    pub(crate) by_hand: &'static str,
}

impl Bundle {
    pub(super) fn folder(&self) -> String {
        let mut parts = vec![self.name];
        parts.extend(self.packages.iter().map(|&(_, version)| version));
        parts.dedup();
        parts.join("-")
    }

    pub(super) fn requirements(&self) -> impl Iterator<Item = String> {
        self.packages
            .iter()
            .map(|(name, version)| format!("{name}=={version}"))
    }
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, version)) in self.packages.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{name} {version}")?;
        }
        f.write_str(match self.registry {
            Registry::CondaForge => " from conda-forge",
            Registry::PyPi => " from PyPI",
        })
    }
}
