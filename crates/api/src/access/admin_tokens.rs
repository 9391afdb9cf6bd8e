//! The tokens by which the user who runs a hub without callers is told from the machine's others.
//!
//! A hub makes a new token at each start, in a private file that is named after its address, and
//! locks that file while it runs. A token counts, and is sent, only while its file is locked. So
//! one is of no use to whoever listens at that address next.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::PathBuf,
};

use rand::distr::{Alphanumeric, SampleString};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use crate::client::Address;

/// Enough letters and digits for 256 bits.
const RANDOM_LENGTH: usize = 43;
const MAX_FILE_BYTES: u64 = 256;

/// The admin tokens of one user's running hubs. Each hub takes the others' too, since a standby
/// passes its callers on to the leader.
#[derive(Clone, Debug)]
pub struct AdminTokens {
    folder: PathBuf,
}

/// Keeps a token valid until it is dropped.
#[derive(Debug)]
pub struct AdminToken {
    path: PathBuf,
    locked: File,
}

impl AdminTokens {
    /// Those in the user's state folder `state`.
    pub fn new(state: impl Into<PathBuf>) -> Self {
        Self {
            folder: state.into().join("admin-tokens"),
        }
    }

    /// Makes the token of a hub that listens at `address`.
    pub fn issue(&self, address: SocketAddr) -> io::Result<AdminToken> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.folder)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.as_file().lock()?;
        let random = Alphanumeric.sample_string(&mut rand::rng(), RANDOM_LENGTH);
        writeln!(file, "{address}/{random}")?;
        let path = self.path(address);
        let locked = file.persist(&path)?;
        Ok(AdminToken { path, locked })
    }

    /// The token for `hub`, if that is a running hub of this user, and the one address to send it
    /// to: another user may listen on the same port of `localhost`'s other address.
    pub fn find(&self, hub: &Address) -> Option<(Address, SecretString)> {
        let candidates: Vec<IpAddr> = match hub.host().parse() {
            Ok(ip) => vec![ip],
            Err(_) if hub.is_loopback() => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Err(_) => Vec::new(),
        };
        candidates.into_iter().find_map(|ip| {
            let address = SocketAddr::new(ip, hub.port());
            Some((address.to_string().parse().ok()?, self.read(address)?))
        })
    }

    pub(super) async fn contains(&self, token: &str) -> bool {
        let Some(Ok(address)) = token.split_once('/').map(|(address, _)| address.parse()) else {
            return false;
        };
        let tokens = self.clone();
        let valid = tokio::task::spawn_blocking(move || tokens.read(address)).await;
        let valid = valid.ok().flatten();
        valid.is_some_and(|it| it.expose_secret().as_bytes().ct_eq(token.as_bytes()).into())
    }

    fn read(&self, address: SocketAddr) -> Option<SecretString> {
        let file = File::open(self.path(address)).ok()?;
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return None;
        }
        let mut text = String::new();
        file.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
        Some(text.trim().into())
    }

    fn path(&self, address: SocketAddr) -> PathBuf {
        self.folder.join(address.to_string())
    }
}

impl Drop for AdminToken {
    fn drop(&mut self) {
        // The next hub at this address may have replaced the file already.
        if let (Ok(named), Ok(own)) = (self.path.metadata(), self.locked.metadata())
            && named.ino() == own.ino()
        {
            // A file that stays is unlocked, and so is void.
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_is_found_and_counts_only_for_its_address_and_while_its_hub_runs() {
        let state = tempfile::tempdir().unwrap();
        let tokens = AdminTokens::new(state.path());
        let find = |hub: &str| {
            let found = tokens.find(&hub.parse().unwrap());
            found.map(|(to, token)| (to.to_string(), token.expose_secret().to_owned()))
        };
        let issued = tokens.issue("127.0.0.1:7400".parse().unwrap()).unwrap();
        assert_eq!(issued.path.metadata().unwrap().mode() & 0o777, 0o600);
        let (address, token) = find("localhost:7400").unwrap();
        assert_eq!(address, "127.0.0.1:7400");
        assert!(tokens.contains(&token).await);
        assert!(!tokens.contains("127.0.0.1:7400/guess").await);
        for other in ["127.0.0.1:7401", "[::1]:7400", "hub.test:7400"] {
            assert_eq!(find(other), None, "{other}");
        }

        // A hub that is killed leaves its file behind.
        issued.locked.unlock().unwrap();
        assert_eq!(find("127.0.0.1:7400"), None);
        assert!(!tokens.contains(&token).await);

        let next = tokens.issue("127.0.0.1:7400".parse().unwrap()).unwrap();
        drop(issued);
        assert_ne!(find("127.0.0.1:7400").unwrap().1, token);
        drop(next);
        assert_eq!(fs::read_dir(&tokens.folder).unwrap().count(), 0);
    }
}
