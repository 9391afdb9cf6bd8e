//! Installs pinned programs, once, into the user's cache.

mod cache;
pub(crate) mod debian;
pub mod download;
pub mod envtest;
mod installer;

use std::{
    fmt,
    io::{
        Write, {self},
    },
    path::PathBuf,
    process::ExitStatus,
};

use cache::Entry;
use installer::Installer;

use crate::Search;

/// Why a program could be neither found nor installed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("KUBEBUILDER_ASSETS names {}, which is not a directory", .0.display())]
    Assets(PathBuf),

    #[error(
        "cannot find {program}. Install {installers}, and Fleetward will fetch {packages} itself. \
         Or {by_hand}"
    )]
    NoInstaller {
        program: &'static str,
        installers: &'static str,
        packages: String,
        by_hand: &'static str,
    },

    #[error(
        "cannot find {program}. Install one of micromamba, mamba, conda or pixi, put it on PATH, \
         or name a mirror in {}, since envtest could not be downloaded",
        envtest::MIRROR_VARIABLE
    )]
    Envtest {
        program: &'static str,
        source: envtest::Error,
    },

    #[error("cannot find {program} on PATH; it comes with {package}")]
    NotOnPath {
        program: &'static str,
        package: &'static str,
    },

    #[error("cannot install {0}: there is no cache directory, as HOME is not set")]
    NoCache(&'static str),

    #[error("cannot write to the cache at {}", path.display())]
    Cache { path: PathBuf, source: io::Error },

    #[error("cannot run {}", installer.display())]
    Run {
        installer: PathBuf,
        source: io::Error,
    },

    #[error(
        "{} could not install {packages} ({status}); its output ends:\n{output_tail}",
        installer.display()
    )]
    Failed {
        installer: PathBuf,
        packages: String,
        status: ExitStatus,
        output_tail: String,
    },

    #[error("{packages} installed, but {} is missing", expected.display())]
    Incomplete { packages: String, expected: PathBuf },
}

#[derive(Clone, Copy)]
pub(crate) enum Registry {
    CondaForge,
    PyPi,
}

impl Registry {
    fn installers(self) -> &'static str {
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
    /// The path of `program` in the cache, after installing the bundle if it is not there.
    pub(crate) fn provide(&self, program: &'static str, search: &Search) -> Result<PathBuf, Error> {
        let entry = Entry::new(search, &self.folder(), program)?;
        if let Some(path) = entry.installed() {
            return Ok(path);
        }
        let installer =
            Installer::find(self.registry, search).ok_or_else(|| Error::NoInstaller {
                program,
                installers: self.registry.installers(),
                packages: self.to_string(),
                by_hand: self.by_hand,
            })?;
        let means = format!("with {}", installer.program.display());
        entry.fill(self, &means, |dir| installer.install(self, dir))
    }

    fn folder(&self) -> String {
        let mut parts = vec![self.name];
        parts.extend(self.packages.iter().map(|&(_, version)| version));
        parts.dedup();
        parts.join("-")
    }

    fn requirements(&self) -> impl Iterator<Item = String> {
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

/// Shows a line on stderr, even under a test harness. A closed stderr does not fail an install.
fn progress(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
