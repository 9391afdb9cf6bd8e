//! Pinned packages, and the registries that have them.

use std::fmt;

#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Registry {
    #[strum(to_string = "conda-forge")]
    CondaForge,
    #[strum(to_string = "PyPI")]
    PyPi,
}

impl Registry {
    /// The package managers that install from it, the best first, and what a user is to install.
    pub(super) fn installers(self) -> (&'static [&'static str], &'static str) {
        const CONDA: &[&str] = &["micromamba", "mamba", "conda", "pixi"];
        match self {
            Self::CondaForge => (CONDA, "one of micromamba, mamba, conda or pixi"),
            Self::PyPi => (&["python3"], "Python 3.10 or later with pip"),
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
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pins = self.packages.iter();
        let pins: Vec<_> = pins.map(|(name, pin)| format!("{name} {pin}")).collect();
        write!(f, "{} from {}", pins.join(", "), self.registry)
    }
}
