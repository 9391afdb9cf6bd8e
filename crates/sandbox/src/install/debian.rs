//! Takes one program out of a package of the machine's Debian or Ubuntu, in whichever version that
//! has. It needs no root, and installs nothing on the system, so no server starts.

use std::{
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::{cache::Entry, installer::run};
use crate::{Error, Result, Search, error::cannot};

/// The path of `program` in the cache, from the package of its own name or else from `package`.
pub(crate) fn provide(program: &str, package: &str, search: &Search) -> Result<PathBuf> {
    let download = |apt: Apt<'_>| {
        let named = |name| apt(&format!("download {name}"));
        named(program).or_else(|_| named(package))
    };
    unpack(program, package, search, download, |dir| {
        Ok(dir.join("usr/bin"))
    })
}

/// The path of a script that runs `program`, which the package of that name has in `folder`, with
/// the libraries that it needs and the machine lacks.
pub(crate) fn provide_linked(program: &str, folder: &str, search: &Search) -> Result<PathBuf> {
    let install = format!("install --download-only --no-install-recommends {program}");
    let download = |apt: Apt<'_>| apt(&install);
    unpack(program, program, search, download, |dir| {
        let script = format!(
            r#"#!/bin/sh
root=$(cd -P "$(dirname "$0")" && pwd)
libraries=$(find "$root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd :)
LD_LIBRARY_PATH=$libraries exec "$root/{folder}/{program}" "$@"
"#
        );
        fs::write(dir.join(program), script)?;
        fs::set_permissions(dir.join(program), Permissions::from_mode(0o755))?;
        Ok(dir.to_owned())
    })
}

/// Runs `apt-get` with some arguments, which are separated by spaces.
type Apt<'a> = &'a dyn Fn(&str) -> Result<()>;

/// Unpacks all that `download` fetches. `finish` is told where, and returns `program`'s folder.
fn unpack(
    program: &str,
    package: &str,
    search: &Search,
    download: impl FnOnce(Apt<'_>) -> Result<()>,
    finish: impl FnOnce(&Path) -> io::Result<PathBuf>,
) -> Result<PathBuf> {
    let entry = Entry::new(search, &format!("{program}-debian"), program)?;
    if let Some(path) = entry.installed() {
        return Ok(path);
    }
    let missing = || format!("cannot find {program} on PATH; it comes with {package}");
    let apt = (search.on_path("apt-get")).ok_or_else(|| Error::new(missing()))?;
    entry.fill(&program, &"with apt-get", |dir| {
        let cache_error = cannot("write to the cache at", dir);
        let scratch = dir.join("apt");
        fs::create_dir_all(scratch.join("lists/partial")).map_err(cache_error)?;
        let apt = |arguments: &str| run(private_apt(&apt, &scratch, arguments), &program);
        apt("update")?;
        download(&apt)?;

        let script = r#"for it in ./*.deb; do dpkg-deb --extract "$it" ..; done"#;
        let mut unpack = Command::new("/bin/sh");
        unpack.args(["-ec", script]).current_dir(&scratch);
        run(unpack, &program)?;
        fs::remove_dir_all(scratch).map_err(cache_error)?;
        finish(dir).map_err(cache_error)
    })
}

/// An `apt-get` that keeps its lists and downloads in `dir`.
fn private_apt(apt: &Path, dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(apt);
    for (option, path) in [
        ("Dir::State::Lists=", dir.join("lists")),
        ("Dir::Cache=", dir.to_owned()),
        ("Dir::Cache::Archives=", dir.to_owned()),
    ] {
        let mut setting = OsString::from(option);
        setting.push(path);
        command.arg("--option").arg(setting);
    }
    // The system's packages are only read, and their lock is root's.
    command.args(["--option", "Debug::NoLocking=true", "-qq"]);
    command.args(arguments.split(' ')).current_dir(dir);
    command
}
