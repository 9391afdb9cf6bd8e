//! Downloading envtest, from a mirror on loopback, on a machine with no package manager.

use std::{
    error::Error,
    fs,
    io::{BufRead, BufReader, Write},
    iter,
    net::{SocketAddr, TcpListener},
    os::unix::fs::PermissionsExt,
    sync::Arc,
    thread,
};

use data_encoding::HEXLOWER;
use flate2::{Compression, write::GzEncoder};
use fleetward_sandbox::{Binaries, Search};
use parking_lot::Mutex;
use sha2::{Digest, Sha512};
use tar::{EntryType, Header};

use crate::machine::Machine;

const PASSWORD: &str = "open-sesame";

struct Release {
    /// Stands in for the pinned one.
    checksum: String,
    /// The whole HTTP reply.
    archive: Vec<u8>,
}

impl Release {
    fn of(archive: &[u8]) -> Self {
        Self {
            checksum: HEXLOWER.encode(&Sha512::digest(archive)),
            archive: ok(archive),
        }
    }

    fn good() -> Self {
        Self::of(&archive(&["etcd", "kube-apiserver", "kubectl"], None))
    }

    fn with_entry(entry: Header) -> Self {
        let programs = ["etcd", "kube-apiserver", "kubectl"];
        Self::of(&archive(&programs, Some(entry)))
    }
}

fn head(status: &str, header: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\n{header}\r\n\r\n").into_bytes()
}

fn ok(body: &[u8]) -> Vec<u8> {
    let mut reply = head("200 OK", &format!("content-length: {}", body.len()));
    reply.extend(body);
    reply
}

/// An archive laid out as the official ones are. Each program holds its own name.
fn archive(programs: &[&str], last: Option<Header>) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let folder = entry("controller-tools/envtest/", EntryType::Directory, 0);
    tar.append(&folder, &[][..]).unwrap();
    for program in programs {
        let path = format!("controller-tools/envtest/{program}");
        let header = entry(&path, EntryType::Regular, program.len() as u64);
        tar.append(&header, program.as_bytes()).unwrap();
    }
    if let Some(header) = last {
        tar.append(&header, &[][..]).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn entry(path: &str, kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    // `set_path` would refuse the unsafe ones.
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header
}

/// Serves a release behind a redirect, as GitHub does.
struct Mirror {
    address: SocketAddr,
    release: Arc<Mutex<Release>>,
    /// The paths asked for, before the redirect.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    fn serving(release: Release) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self {
            address: listener.local_addr().unwrap(),
            release: Arc::new(Mutex::new(release)),
            requests: Arc::default(),
        };
        let (release, requests) = (mirror.release.clone(), mirror.requests.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let reply = match request[0].split(' ').nth(1).unwrap() {
                    path if path.contains(".sha512") => ok(release.lock().checksum.as_bytes()),
                    "/archive" => release.lock().archive.clone(),
                    path => {
                        requests.lock().push(path.to_owned());
                        head("302 Found", "location: /archive")
                    }
                };
                // A client that refuses the reply may hang up first.
                let _ = stream.write_all(&reply);
            }
        });
        mirror
    }

    fn search_from(&self, machine: &Machine) -> Search {
        Search {
            envtest_releases: format!("http://user:{PASSWORD}@{}/mirror/", self.address),
            ..machine.search()
        }
    }

    fn locate_on(&self, machine: &Machine) -> fleetward_sandbox::Result<Binaries> {
        let envtest_checksum = self.release.lock().checksum.clone();
        Binaries::locate_in(Search {
            envtest_checksum,
            ..self.search_from(machine)
        })
    }
}

fn with_causes(error: &dyn Error) -> String {
    let causes = iter::successors(Some(error), |&error| error.source());
    let messages: Vec<_> = causes.map(ToString::to_string).collect();
    messages.join(": ")
}

// Async, because callers are: the blocking client must keep off their runtime.
#[tokio::test]
async fn the_release_is_downloaded_once_and_then_needs_no_mirror() {
    let (machine, mirror) = (Machine::with(&[]), Mirror::serving(Release::good()));
    let binaries = mirror.locate_on(&machine).unwrap();
    for (path, name) in [
        (&binaries.etcd, "etcd"),
        (&binaries.api_server, "kube-apiserver"),
        (binaries.kubectl.as_ref().unwrap(), "kubectl"),
    ] {
        assert_eq!(fs::read_to_string(path).unwrap(), name);
        assert_ne!(fs::metadata(path).unwrap().permissions().mode() & 0o100, 0);
    }
    let lacking = binaries.controller_manager().unwrap_err().to_string();
    assert!(lacking.contains("Install one of micromamba"), "{lacking}");

    let os = std::env::consts::OS.replace("macos", "darwin");
    let arch = std::env::consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    let archive = format!("/mirror/envtest-v1.34.1/envtest-v1.34.1-{os}-{arch}.tar.gz");
    assert_eq!(*mirror.requests.lock(), [archive]);
    assert_eq!(machine.locate().unwrap().etcd, binaries.etcd);
}

#[test]
fn a_mirror_cannot_vouch_for_its_own_archive() {
    let (machine, mirror) = (Machine::with(&[]), Mirror::serving(Release::good()));
    let search = mirror.search_from(&machine);
    let pinned = search.envtest_checksum.clone();
    assert_eq!(HEXLOWER.decode(pinned.as_bytes()).unwrap().len(), 64);
    let message = with_causes(&Binaries::locate_in(search).unwrap_err());
    assert!(
        message.ends_with(&format!("but the pinned one is {pinned}")),
        "{message}"
    );
    assert!(machine.locate().is_err());
}

#[test]
fn concurrent_callers_share_one_download() {
    let (machine, mirror) = (Machine::with(&[]), Mirror::serving(Release::good()));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(mirror.locate_on(&machine).unwrap().etcd.is_file()));
        }
    });
    assert_eq!(mirror.requests.lock().len(), 1);
}

#[test]
fn a_package_manager_is_preferred() {
    let mirror = Mirror::serving(Release::good());
    mirror.locate_on(&Machine::with(&["conda"])).unwrap();
    assert!(mirror.requests.lock().is_empty());
}

#[test]
fn a_bad_release_is_refused_and_leaves_nothing_in_use() {
    let machine = Machine::with(&[]);
    let outside = machine.path("outside");
    let download = |archive| Release {
        archive,
        ..Release::good()
    };
    let holding = |path, kind, size| Release::with_entry(entry(path, kind, size));
    let mut cut = Release::good();
    cut.archive.truncate(cut.archive.len() - 20);
    let unsafe_entry = "is a link or leads outside it";

    let mirror = Mirror::serving(Release::good());
    for (release, expected) in [
        (download(head("404 Not Found", "server: mirror")), "404"),
        (cut, ".tar.gz was cut short"),
        (
            download(head("200 OK", "content-length: 999999999")),
            "over the limit",
        ),
        (Release::of(b"no archive"), "cannot unpack the archive"),
        (
            Release::of(&archive(&["kube-apiserver"], None)),
            "lacks controller-tools/envtest/etcd",
        ),
        (
            holding("../../../outside", EntryType::Regular, 0),
            unsafe_entry,
        ),
        (
            holding(outside.to_str().unwrap(), EntryType::Regular, 0),
            unsafe_entry,
        ),
        (holding("link", EntryType::Symlink, 0), unsafe_entry),
        (holding("link", EntryType::Link, 0), unsafe_entry),
        (
            holding("huge", EntryType::Regular, 2 << 30),
            "unpacks to over",
        ),
    ] {
        *mirror.release.lock() = release;
        let message = with_causes(&mirror.locate_on(&machine).unwrap_err());
        assert!(message.contains(expected), "{expected}: {message}");
        assert!(!message.contains(PASSWORD), "{message}");
        assert!(machine.locate().is_err(), "{expected}");
        assert!(!outside.exists(), "{expected}");
    }

    *mirror.release.lock() = Release::good();
    mirror.locate_on(&machine).unwrap();
}

#[test]
fn a_mirror_that_is_no_web_address_is_named() {
    let machine = Machine::with(&[]);
    let search = Search {
        envtest_releases: "mirror:8080".into(),
        ..machine.search()
    };
    assert_eq!(
        with_causes(&Binaries::locate_in(search).unwrap_err()),
        "cannot find kube-apiserver. Install one of micromamba, mamba, conda or pixi, put it on \
         PATH, or name a mirror in FLEETWARD_ENVTEST_MIRROR, since envtest could not be \
         downloaded: FLEETWARD_ENVTEST_MIRROR is not an http or https URL",
    );
}
