//! Finds the programs of a control plane, installing those that the machine lacks.

use std::path::PathBuf;

use crate::{
    Error, Result,
    install::{self, Bundle, Registry, Search},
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

impl Search {
    fn find(&self, program: &str) -> Option<PathBuf> {
        let asset = self.assets.as_ref().map(|dir| dir.join(program));
        asset
            .filter(|path| path.is_file())
            .or_else(|| self.on_path(program))
    }

    fn find_or_install(&self, program: &str) -> Result<PathBuf> {
        if let Some(path) = self.find(program) {
            return Ok(path);
        }
        match CONTROL_PLANE.provide(program, self) {
            Err(Error::NoInstaller(_)) if program != CONTROLLER_MANAGER => {
                install::provide_from_envtest(program, self)
            }
            outcome => outcome,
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
            let assets = assets.display();
            let problem = format!("KUBEBUILDER_ASSETS names {assets}, which is not a directory");
            return Err(Error::new(problem));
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
