//! Installs pinned programs, once, into the user's cache.

mod bundle;
mod cache;
pub(crate) mod debian;
mod download;
mod envtest;
mod installer;
mod search;

use std::path::PathBuf;

pub(crate) use self::bundle::{Bundle, Pin, Registry};
pub use self::search::Search;
use self::{
    cache::Entry,
    envtest::{MIRROR_VARIABLE, RELEASE},
};
use crate::{Error, Result};

impl Bundle {
    /// The path of `program` in the cache, after installing the bundle if it is not there.
    pub(crate) fn provide(&self, program: &str, search: &Search) -> Result<PathBuf> {
        let entry = Entry::new(search, &self.folder(), program)?;
        if let Some(path) = entry.installed() {
            return Ok(path);
        }
        let (names, wanted) = self.registry.installers();
        let Some(installer) = names.iter().find_map(|name| search.on_path(name)) else {
            return Err(Error::NoInstaller(format!(
                "cannot find {program}. Install {wanted}, and Fleetward will fetch {self} itself. Or {}",
                self.by_hand
            )));
        };
        let means = format!("with {}", installer.display());
        entry.fill(self, &means, |dir| {
            installer::install(&installer, self, dir)
        })
    }
}

/// The path of `program` in the cache, after downloading envtest's release if it is not there.
pub(crate) fn provide_from_envtest(program: &str, search: &Search) -> Result<PathBuf> {
    let advice = format!(
        "cannot find {program}. Install one of micromamba, mamba, conda or pixi, put it on PATH, \
         or name a mirror in {MIRROR_VARIABLE}, since envtest could not be downloaded"
    );
    let failed = |cause| Error::caused(&advice, cause);
    let (platform, _) = envtest::platform().map_err(failed)?;
    let build = format!("{RELEASE}-{platform}");
    let entry = Entry::new(search, &build, program)?;
    if let Some(path) = entry.installed() {
        return Ok(path);
    }

    let folder = envtest::release_folder(&search.envtest_releases).map_err(failed)?;
    // The origin leaves out a mirror's password.
    let means = format!("from {}", folder.origin().ascii_serialization());
    entry.fill(&RELEASE, &means, |dir| {
        let name = format!("{build}.tar.gz");
        envtest::install(&folder, &name, &search.envtest_checksum, dir).map_err(failed)?;
        Ok(dir.to_owned())
    })
}
