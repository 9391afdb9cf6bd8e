//! Where programs are looked for, and where they are installed.

use std::{env, ffi::OsString, path::PathBuf};

use super::envtest;

/// Where to look for programs, in order.
#[derive(Clone, Debug)]
pub struct Search {
    /// A directory of control plane programs, as envtest lays them out.
    pub assets: Option<PathBuf>,
    /// Directories in the form of `PATH`. Package managers are looked for here too.
    pub path: OsString,
    /// Where missing programs are installed.
    pub cache: Option<PathBuf>,
    /// The URL of envtest's releases, which serve when there is no package manager.
    pub envtest_releases: String,
    /// The SHA-512 that envtest's archive must have, in hexadecimal.
    pub envtest_checksum: String,
}

impl Search {
    /// `KUBEBUILDER_ASSETS`, `PATH`, `fleetward` in the user's cache directory, and
    /// `FLEETWARD_ENVTEST_MIRROR` or else the official releases. Either must serve the very
    /// archive whose checksum is pinned here.
    pub fn from_env() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mirror = variable(envtest::MIRROR_VARIABLE).map(|url| url.display().to_string());
        Self {
            assets: variable("KUBEBUILDER_ASSETS").map(PathBuf::from),
            path: variable("PATH").unwrap_or_default(),
            cache: dirs::cache_dir().map(|dir| dir.join("fleetward")),
            envtest_releases: mirror.unwrap_or_else(|| envtest::OFFICIAL_RELEASES.into()),
            envtest_checksum: envtest::platform().unwrap_or_default().1.into(),
        }
    }

    pub(crate) fn on_path(&self, program: &str) -> Option<PathBuf> {
        which::which_in_global(program, Some(&self.path))
            .ok()?
            .next()
    }
}
