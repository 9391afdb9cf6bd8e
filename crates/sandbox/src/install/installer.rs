//! The package managers that can install a [`Bundle`], and their command lines.

use std::{
    fmt::Display,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use super::{Bundle, Registry, cache::progress};
use crate::{
    Error, Result,
    error::cannot,
    process::{self, Guardian},
};

/// Has the package manager `installer` install `bundle` into `dir`, which must not exist. Returns
/// the folder of its programs.
pub(super) fn install(installer: &Path, bundle: &Bundle, dir: &Path) -> Result<PathBuf> {
    let command = |arguments: &str, path: &Path| {
        let mut command = Command::new(installer);
        command.args(arguments.split(' ')).arg(path);
        command
    };
    let (mut install, programs) = match bundle.registry {
        Registry::CondaForge if installer.ends_with("pixi") => {
            run(command("init --channel conda-forge", dir), bundle)?;
            let add = command("add --manifest-path", &dir.join("pixi.toml"));
            (add, ".pixi/envs/default/bin")
        }
        Registry::CondaForge => {
            let create = "create --yes --override-channels --channel conda-forge --prefix";
            (command(create, dir), "bin")
        }
        Registry::PyPi => {
            let install = "-m pip install --no-deps --only-binary=:all: --target";
            (command(install, dir), bundle.name)
        }
    };
    for (name, version) in bundle.packages {
        install.arg(format!("{name}=={version}"));
    }
    run(install, bundle)?;
    Ok(dir.join(programs))
}

/// Runs one step of installing `packages`.
pub(super) fn run(command: Command, packages: &dyn Display) -> Result<()> {
    let installer = PathBuf::from(command.get_program());
    let (status, output) = run_aloud(command).map_err(cannot("run", &installer))?;
    if status.success() {
        return Ok(());
    }
    let (installer, tail) = (installer.display(), process::tail(&output));
    Err(Error::new(format!(
        "{installer} could not install {packages} ({status}); its output ends:\n{tail}"
    )))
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
