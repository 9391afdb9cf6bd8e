//! What can go wrong with an install.

use std::{io, path::PathBuf, process::ExitStatus};

use super::envtest;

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
