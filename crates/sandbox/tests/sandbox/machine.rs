//! A machine to install on, with a stand-in for each package manager.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use fleetward_sandbox::{Binaries, Search, process::GuardedDir};

const STAND_IN: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/sandbox/package-manager.sh"
);

/// A machine with an empty cache and only the given programs on its path.
pub struct Machine(GuardedDir);

impl Machine {
    pub fn with(programs: &[&str]) -> Self {
        let machine = Self(GuardedDir::new().unwrap());
        machine.add("bin", programs);
        machine
    }

    pub fn add(&self, dir: &str, programs: &[&str]) -> PathBuf {
        let dir = self.path(dir);
        fs::create_dir(&dir).unwrap();
        for program in programs {
            symlink(STAND_IN, dir.join(program)).unwrap();
        }
        dir
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn search(&self) -> Search {
        Search {
            assets: None,
            path: self.path("bin").into(),
            cache: Some(self.path("cache")),
            // No URL, so that only a test that brings a mirror can download.
            envtest_releases: String::new(),
            ..Search::from_env()
        }
    }

    pub fn locate(&self) -> fleetward_sandbox::Result<Binaries> {
        Binaries::locate_in(self.search())
    }

    /// The package managers' command lines, with the environment's path as `ENV`.
    pub fn calls(&self) -> Vec<String> {
        let environment = self.path("cache/kubernetes-1.34.3-3.4.16/env");
        let calls = fs::read_to_string(self.path("bin/calls")).unwrap_or_default();
        let calls = calls.replace(environment.to_str().unwrap(), "ENV");
        calls.lines().map(String::from).collect()
    }
}
