//! Downloads a file, and checks it against a pinned SHA-512.

use std::{
    fs::File,
    io::{Read, Seek, Write},
    net::IpAddr,
    path::Path,
    time::Duration,
};

use data_encoding::HEXLOWER;
use reqwest::{Url, blocking::Client};
use sha2::{Digest, Sha512};

use crate::{
    Error,
    credentials::provider,
    error::{Cause, cannot},
};

/// For the reply and for each read after it, so that a slow link works and a dead one fails.
const SILENCE: Duration = Duration::from_mins(1);
/// About ten times the size of an envtest archive.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// Downloads `name`, in the folder at `folder`, to a file in `dir` that goes when it is closed.
///
/// It must not be called on an async runtime's thread.
pub(super) fn verified(folder: &Url, name: &str, pinned: &str, dir: &Path) -> Result<File, Cause> {
    let store_error = cannot("write the download to", dir);
    let cut_short = |cause| Error::caused(format!("the download of {name} was cut short"), cause);
    let mut file = tempfile::tempfile_in(dir).map_err(store_error)?;
    let mut url = folder.clone();
    url.set_path(&format!("{}/{name}", folder.path()));
    let client = client(folder)?;
    let mut response = client.get(url).send()?.error_for_status()?;

    let announced = response.content_length().unwrap_or(0);
    let (mut received, mut hasher, mut buffer) = (0, Sha512::new(), vec![0; 64 << 10]);
    loop {
        if announced.max(received) > MAX_FILE_BYTES {
            return Err(format!("{name} is over the limit of {MAX_FILE_BYTES} bytes").into());
        }
        let length = response.read(&mut buffer).map_err(cut_short)?;
        if length == 0 {
            break;
        }
        hasher.update(&buffer[..length]);
        file.write_all(&buffer[..length]).map_err(store_error)?;
        received += length as u64;
    }
    let actual = HEXLOWER.encode(&hasher.finalize());
    if actual != pinned {
        let problem = format!("has the SHA-512 checksum {actual}, but the pinned one is {pinned}");
        return Err(format!("{name} {problem}").into());
    }
    file.rewind().map_err(store_error)?;
    Ok(file)
}

fn client(url: &Url) -> reqwest::Result<Client> {
    // reqwest uses the process's provider. An error means that one is installed already.
    let _ = provider().install_default();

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
