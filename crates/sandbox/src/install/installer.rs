//! The package managers that can install a [`Bundle`], and their command lines.

use std::{
    fmt::Display,
    io::{
        BufRead, BufReader, {self},
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use super::{Bundle, Error, Registry, cache::progress};
use crate::{
    Search,
    process::{
        Guardian, {self},
    },
};

const CHANNEL: &str = "conda-forge";

pub(super) struct Installer {
    pub(super) program: PathBuf,
    dialect: Dialect,
}

#[derive(Clone, Copy)]
enum Dialect {
    Conda,
    Pixi,
    Pip,
}

impl Installer {
    /// The first package manager on the path that can install from `registry`.
    pub(super) fn find(registry: Registry, search: &Search) -> Option<Self> {
        let candidates: &[_] = match registry {
            Registry::CondaForge => &[
                ("micromamba", Dialect::Conda),
                ("mamba", Dialect::Conda),
                ("conda", Dialect::Conda),
                ("pixi", Dialect::Pixi),
            ],
            Registry::PyPi => &[("python3", Dialect::Pip)],
        };
        candidates.iter().find_map(|&(name, dialect)| {
            let program = search.on_path(name)?;
            Some(Self { program, dialect })
        })
    }

    /// Installs `bundle` into `dir`, which must not exist, and returns the folder of its programs.
    pub(super) fn install(&self, bundle: &Bundle, dir: &Path) -> Result<PathBuf, Error> {
        match self.dialect {
            Dialect::Conda => {
                self.run(bundle, |conda| {
                    conda
                        .args(["create", "--yes", "--override-channels"])
                        .args(["--channel", CHANNEL, "--prefix"])
                        .arg(dir)
                        .args(bundle.requirements())
                })?;
                Ok(dir.join("bin"))
            }
            Dialect::Pixi => {
                self.run(bundle, |pixi| {
                    pixi.args(["init", "--channel", CHANNEL]).arg(dir)
                })?;
                self.run(bundle, |pixi| {
                    pixi.args(["add", "--manifest-path"])
                        .arg(dir.join("pixi.toml"))
                        .args(bundle.requirements())
                })?;
                Ok(dir.join(".pixi/envs/default/bin"))
            }
            Dialect::Pip => {
                self.run(bundle, |python| {
                    python
                        .args(["-m", "pip", "install", "--no-deps"])
                        .args(["--only-binary=:all:", "--target"])
                        .arg(dir)
                        .args(bundle.requirements())
                })?;
                Ok(dir.join(bundle.name))
            }
        }
    }

    fn run(
        &self,
        bundle: &Bundle,
        arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        arguments(&mut command);
        run(command, bundle)
    }
}

/// Runs one step of installing `packages`.
pub(super) fn run(command: Command, packages: &dyn Display) -> Result<(), Error> {
    let installer = PathBuf::from(command.get_program());
    match run_aloud(command) {
        Ok((status, _)) if status.success() => Ok(()),
        Ok((status, output)) => Err(Error::Failed {
            installer,
            packages: packages.to_string(),
            status,
            output_tail: process::tail(&output),
        }),
        Err(source) => Err(Error::Run { installer, source }),
    }
}

/// Runs `command`, showing its output on stderr as it comes and keeping a copy.
fn run_aloud(mut command: Command) -> io::Result<(ExitStatus, String)> {
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    // An installer that outlived us would keep writing after our lock had passed to another.
    let (_guardian, mut child) = Guardian::spawn(command)?;

    let mut output = String::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if !line.trim().is_empty() {
            progress(&format!("  {line}"));
            output.extend([&line, "\n"]);
        }
    }
    Ok((child.wait()?, output))
}
