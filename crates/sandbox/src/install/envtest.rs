//! The Kubernetes project's own build of etcd, the API server and kubectl, for machines that have
//! no package manager. It has no controller manager.

use std::{
    env::consts,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    panic,
    path::{Component, Path},
    thread,
};

use flate2::read::GzDecoder;
use reqwest::Url;

use super::download;
use crate::error::{Cause, cannot};

pub(crate) const MIRROR_VARIABLE: &str = "FLEETWARD_ENVTEST_MIRROR";
pub(crate) const OFFICIAL_RELEASES: &str =
    "https://github.com/kubernetes-sigs/controller-tools/releases/download";

pub(super) const RELEASE: &str = "envtest-v1.34.1";
const FOLDER_IN_ARCHIVE: &str = "controller-tools/envtest";
const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];
/// Several times what the programs take.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// This machine as Go names it, and the SHA-512 of its archive of [`RELEASE`]. The checksums are
/// from `envtest-releases.yaml` in the repository of controller-tools.
pub(super) fn platform() -> Result<(&'static str, &'static str), Cause> {
    match (consts::OS, consts::ARCH) {
        ("linux", "x86_64") => Ok((
            "linux-amd64",
            "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0\
             f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
        )),
        ("linux", "aarch64") => Ok((
            "linux-arm64",
            "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63\
             d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
        )),
        ("macos", "x86_64") => Ok((
            "darwin-amd64",
            "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651\
             b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
        )),
        ("macos", "aarch64") => Ok((
            "darwin-arm64",
            "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffc\
             af759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
        )),
        (os, arch) => Err(format!("it has no release for {os} on {arch}").into()),
    }
}

pub(super) fn release_folder(releases: &str) -> Result<Url, Cause> {
    let mut url = Url::parse(releases)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| format!("{MIRROR_VARIABLE} is not an http or https URL"))?;
    url.set_path(&format!("{}/{RELEASE}", url.path().trim_end_matches('/')));
    Ok(url)
}

pub(super) fn install(folder: &Url, name: &str, checksum: &str, dir: &Path) -> Result<(), Cause> {
    fs::create_dir(dir).map_err(cannot("unpack the archive into", dir))?;
    // On a thread of its own, because the caller's may belong to a runtime.
    let download = || download::verified(folder, name, checksum, dir);
    let archive = thread::scope(|scope| scope.spawn(download).join())
        .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    unpack(archive, dir)?;
    match PROGRAMS.into_iter().find(|it| !dir.join(it).is_file()) {
        Some(program) => Err(format!("the archive lacks {FOLDER_IN_ARCHIVE}/{program}").into()),
        None => Ok(()),
    }
}

/// Writes the known programs into `dir`. The archive chooses no path or mode that is written.
fn unpack(archive: impl Read, dir: &Path) -> Result<(), Cause> {
    let failed = cannot("unpack the archive into", dir);
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    let mut unpacked = 0_u64;
    for entry in archive.entries().map_err(failed)? {
        let mut entry = entry.map_err(failed)?;
        let path = entry.path().map_err(failed)?.into_owned();
        let kind = entry.header().entry_type();
        let stays_inside = path
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !stays_inside || kind.is_symlink() || kind.is_hard_link() {
            let problem = "which is a link or leads outside it";
            let path = path.to_string_lossy();
            return Err(format!("the archive holds {path:?}, {problem}").into());
        }
        unpacked = unpacked.saturating_add(entry.size());
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(format!("the archive unpacks to over {MAX_UNPACKED_BYTES} bytes").into());
        }
        let program = PROGRAMS
            .into_iter()
            .find(|program| path.ends_with(Path::new(FOLDER_IN_ARCHIVE).join(program)));
        if let Some(program) = program.filter(|_| kind.is_file()) {
            write_program(&mut entry, &dir.join(program)).map_err(failed)?;
        }
    }
    Ok(())
}

fn write_program(contents: &mut impl Read, path: &Path) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(path)?;
    io::copy(contents, &mut file)?;
    // Or a power cut could leave an empty program in an install that counts as finished.
    file.sync_all()
}
