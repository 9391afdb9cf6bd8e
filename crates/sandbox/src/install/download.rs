//! Downloads a file, and checks it against a pinned SHA-512.

use std::{
    fs::File,
    io::{
        Read, Seek, Write, {self},
    },
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use data_encoding::HEXLOWER;
use reqwest::{Url, blocking::Client};
use sha2::{Digest, Sha512};

/// For the reply and for each read after it, so that a slow link works and a dead one fails.
const SILENCE: Duration = Duration::from_mins(1);
/// About ten times the size of an envtest archive.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// Why a download is not to be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Request(#[from] reqwest::Error),

    #[error("the download of {0} was cut short")]
    Cut(String, #[source] io::Error),

    #[error("{0} is over the limit of {MAX_FILE_BYTES} bytes")]
    TooLarge(String),

    #[error("{name} has the SHA-512 checksum {actual}, but the pinned one is {pinned}")]
    Mismatch {
        name: String,
        actual: String,
        pinned: String,
    },

    #[error("cannot write the download to {}", .0.display())]
    Store(PathBuf, #[source] io::Error),
}

/// Downloads `name`, in the folder at `folder`, to a file in `dir` that goes when it is closed.
///
/// It must not be called on an async runtime's thread.
pub(super) fn verified(folder: &Url, name: &str, pinned: &str, dir: &Path) -> Result<File, Error> {
    let store_error = |source| Error::Store(dir.to_owned(), source);
    let mut file = tempfile::tempfile_in(dir).map_err(store_error)?;
    let mut hasher = Sha512::new();
    fetch(folder, name, |chunk| {
        hasher.update(chunk);
        file.write_all(chunk).map_err(store_error)
    })?;
    let actual = HEXLOWER.encode(&hasher.finalize());
    if actual != pinned {
        return Err(Error::Mismatch {
            name: name.to_owned(),
            actual,
            pinned: pinned.to_owned(),
        });
    }
    file.rewind().map_err(store_error)?;
    Ok(file)
}

fn fetch(
    folder: &Url,
    name: &str,
    mut keep: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut url = folder.clone();
    url.set_path(&format!("{}/{name}", folder.path()));
    let client = client(folder)?;
    let mut response = client.get(url).send()?.error_for_status()?;

    let announced = response.content_length().unwrap_or(0);
    let mut received = 0;
    let mut buffer = vec![0; 64 << 10];
    while announced.max(received) <= MAX_FILE_BYTES {
        let length = response
            .read(&mut buffer)
            .map_err(|source| Error::Cut(name.to_owned(), source))?;
        if length == 0 {
            return Ok(());
        }
        keep(&buffer[..length])?;
        received += length as u64;
    }
    Err(Error::TooLarge(name.to_owned()))
}

fn client(url: &Url) -> reqwest::Result<Client> {
    // reqwest uses the process's provider. An error means that one is installed already.
    #[allow(
        deprecated,
        reason = "ring is the only provider that the workspace compiles in"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let builder = Client::builder()
        .timeout(SILENCE)
        .https_only(url.scheme() == "https");
    if is_loopback(url) {
        builder.no_proxy().build()
    } else {
        builder.build()
    }
}

/// Whether `url` is on this machine, where a proxy could not reach it.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
