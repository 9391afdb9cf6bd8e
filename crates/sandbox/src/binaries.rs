//! Finds the programs of a control plane, installing those that the machine lacks.

use std::{env, ffi::OsString, path::PathBuf};

use crate::{
    Result,
    install::{
        Bundle, Registry, envtest, {self},
    },
};

const CONTROL_PLANE: Bundle = Bundle {
    name: "kubernetes",
    registry: Registry::CondaForge,
    packages: &[
        ("kubernetes-server", "1.34.3"),
        ("kubernetes-client", "1.34.3"),
        ("etcd", "3.4.16"),
    ],
    by_hand: "put etcd, kube-apiserver and kube-controller-manager on PATH, \
              or in a directory named by KUBEBUILDER_ASSETS",
};

const CONTROLLER_MANAGER: &str = "kube-controller-manager";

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
        Self {
            assets: env::var_os("KUBEBUILDER_ASSETS")
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from),
            path: env::var_os("PATH").unwrap_or_default(),
            cache: dirs::cache_dir().map(|dir| dir.join("fleetward")),
            envtest_releases: env::var_os(envtest::MIRROR_VARIABLE)
                .filter(|url| !url.is_empty())
                .map_or(envtest::OFFICIAL_RELEASES.into(), |url| {
                    url.to_string_lossy().into_owned()
                }),
            envtest_checksum: envtest::pinned_checksum().unwrap_or_default().into(),
        }
    }

    pub(crate) fn on_path(&self, program: &str) -> Option<PathBuf> {
        which::which_in_global(program, Some(&self.path))
            .ok()?
            .next()
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let asset = self.assets.as_ref().map(|dir| dir.join(program));
        asset
            .filter(|path| path.is_file())
            .or_else(|| self.on_path(program))
    }

    fn find_or_install(&self, program: &'static str) -> Result<PathBuf> {
        if let Some(path) = self.find(program) {
            return Ok(path);
        }
        match CONTROL_PLANE.provide(program, self) {
            Err(install::Error::NoInstaller { .. }) if program != CONTROLLER_MANAGER => {
                Ok(envtest::provide(program, self)?)
            }
            outcome => Ok(outcome?),
        }
    }
}

/// The programs of a control plane.
#[derive(Clone, Debug)]
pub struct Binaries {
    /// The path of `etcd`.
    pub etcd: PathBuf,
    /// The path of `kube-apiserver`.
    pub api_server: PathBuf,
    /// The path of `kubectl`, if there is one. The sandbox itself does not need it.
    pub kubectl: Option<PathBuf>,
    search: Search,
}

impl Binaries {
    /// Takes each program from `KUBEBUILDER_ASSETS` or `PATH`, or else installs a pinned version:
    /// from conda-forge if there is a package manager for it, and from envtest if not.
    ///
    /// Blocks while installing, and shows progress on stderr.
    pub fn locate() -> Result<Self> {
        Self::locate_in(Search::from_env())
    }

    /// Like [`Binaries::locate`], looking where `search` says.
    pub fn locate_in(search: Search) -> Result<Self> {
        if let Some(assets) = search.assets.as_ref().filter(|dir| !dir.is_dir()) {
            return Err(install::Error::Assets(assets.clone()).into());
        }
        let api_server = search.find_or_install("kube-apiserver")?;
        let etcd = search.find_or_install("etcd")?;
        // The one that came with the API server is sure to be of a matching version.
        let kubectl = Some(api_server.with_file_name("kubectl"))
            .filter(|path| path.is_file())
            .or_else(|| search.find("kubectl"));
        Ok(Self {
            etcd,
            api_server,
            kubectl,
            search,
        })
    }

    /// The path of `kube-controller-manager`.
    ///
    /// It is located only on demand, because envtest's assets lack it. Blocks while installing.
    pub fn controller_manager(&self) -> Result<PathBuf> {
        self.search.find_or_install(CONTROLLER_MANAGER)
    }
}
