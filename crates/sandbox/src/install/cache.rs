//! A folder of the user's cache, which one install fills.
//!
//! An install counts only when a link to its folder of programs exists. The link is made last and
//! atomically, so whatever an interrupted install left behind is never used, and is cleared by the
//! next one. A file lock makes concurrent processes wait for one install.

use std::{
    fmt::Display,
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::{Error, Result, Search, error::cannot};

/// Where one program is kept, or will be.
pub(super) struct Entry {
    home: PathBuf,
    program: String,
}

impl Entry {
    /// `folder` has versions in its name, so that new pins install afresh.
    pub(super) fn new(search: &Search, folder: &str, program: &str) -> Result<Self> {
        let Some(cache) = &search.cache else {
            let why = "there is no cache directory, as HOME is not set";
            return Err(Error::new(format!("cannot install {program}: {why}")));
        };
        Ok(Self {
            home: cache.join(folder),
            program: program.into(),
        })
    }

    /// The program's path, if an install has finished.
    pub(super) fn installed(&self) -> Option<PathBuf> {
        Some(self.link().join(&self.program)).filter(|path| path.is_file())
    }

    /// Runs `install`, unless another process does so first, and returns the program's path.
    ///
    /// `install` is given a directory to create, and returns the folder of programs in it.
    pub(super) fn fill(
        &self,
        packages: &dyn Display,
        means: &dyn Display,
        install: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        let cache_error = cannot("write to the cache at", &self.home);
        let _lock = self.lock(packages).map_err(cache_error)?;
        if let Some(path) = self.installed() {
            return Ok(path);
        }

        progress(&format!(
            "Installing {packages} {means} into {}. This happens once.",
            self.home.display(),
        ));
        // Conda environments cannot be moved, so this one is built where it will stay.
        let environment = self.home.join("env");
        remove(&self.link()).map_err(cache_error)?;
        remove(&environment).map_err(cache_error)?;
        let programs = install(&environment)?;
        let expected = programs.join(&self.program);
        if !expected.is_file() {
            let problem = format!(
                "{packages} installed, but {} is missing",
                expected.display()
            );
            return Err(Error::new(problem));
        }
        symlink(programs, self.link()).map_err(cache_error)?;
        Ok(self.link().join(&self.program))
    }

    fn link(&self) -> PathBuf {
        self.home.join("bin")
    }

    fn lock(&self, packages: &dyn Display) -> io::Result<File> {
        fs::create_dir_all(&self.home)?;
        let file = File::create(self.home.join("lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                progress(&format!(
                    "Waiting for another process to install {packages}."
                ));
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(file)
    }
}

/// Removes a directory, or a link without following it, if there is one.
fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Shows a line on stderr, even under a test harness. A closed stderr does not fail an install.
pub(super) fn progress(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
