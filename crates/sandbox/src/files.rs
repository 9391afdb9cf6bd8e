//! File operations whose errors name the path.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use crate::{Result, error::cannot};

pub(crate) fn create_dir(path: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&path).map_err(cannot("create", &path))?;
    Ok(path)
}

/// Writes a file that only its owner can read: most of the sandbox's files hold credentials.
pub(crate) fn write_private(path: PathBuf, contents: &str) -> Result<PathBuf> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&path)
        .and_then(|mut file| file.write_all(contents.as_bytes()))
        .map_err(cannot("write", &path))?;
    Ok(path)
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(cannot("read", path))
}

/// Makes `to` a copy of the directory `from`, whatever it held before.
pub(crate) fn mirror(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to).map_err(cannot("remove", to))?;
    }
    create_dir(to.to_owned())?;
    for entry in fs::read_dir(from).map_err(cannot("list", from))? {
        let name = entry.map_err(cannot("list", from))?.file_name();
        let (source, copy) = (from.join(&name), to.join(&name));
        if source.is_dir() {
            mirror(&source, &copy)?;
        } else {
            fs::copy(&source, &copy).map_err(cannot("copy", &source))?;
        }
    }
    Ok(())
}
