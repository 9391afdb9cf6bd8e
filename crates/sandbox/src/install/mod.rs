//! Installs pinned programs, once, into the user's cache.

mod bundle;
mod cache;
pub(crate) mod debian;
pub mod download;
pub mod envtest;
mod error;
mod installer;
mod search;

use std::path::PathBuf;

pub(crate) use self::bundle::{Bundle, Pin, Registry};
use self::{cache::Entry, envtest::RELEASE, installer::Installer};
pub use self::{error::Error, search::Search};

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
}

/// The path of `program` in the cache, after downloading envtest's release if it is not there.
pub(crate) fn provide_from_envtest(
    program: &'static str,
    search: &Search,
) -> Result<PathBuf, Error> {
    let failed = |source| Error::Envtest { program, source };
    let (platform, _) = envtest::platform()
        .ok_or(envtest::Error::Platform)
        .map_err(failed)?;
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
