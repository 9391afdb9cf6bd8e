//! Artifacts: files that an instance or a rollout takes from a web server or an OCI registry.

mod location;
mod login;
mod prefix;
mod query;

use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::Digest;
pub use url::Url;

pub use self::{
    location::{Location, OciReference, is_loopback},
    login::Login,
    prefix::{Prefix, Reach},
    query::{ChartQuery, Versions},
};

/// What to fetch, and under which rules.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    /// Where it is.
    pub location: Location,
    /// What its content must be: the file's digest, or that of the OCI manifest.
    pub digest: Option<Sha256>,
    /// What to log in with, and whom to trust.
    pub login: Login,
    /// The chart to find at `location`, which is then a Helm repository's index, or has no tag.
    pub chart: Option<ChartQuery>,
}

/// What was fetched. Two with the same digest are the same.
#[derive(Debug)]
pub struct Artifact {
    /// The digest by which it can be fetched again.
    pub digest: Sha256,
    /// Its files, with archives unpacked.
    pub files: Vec<File>,
}

impl Ord for Artifact {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digest.cmp(&other.digest)
    }
}

impl PartialOrd for Artifact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Artifact {}

/// One file of an artifact.
#[derive(PartialEq, Eq)]
pub struct File {
    /// Its path in its archive or layer. A file that was fetched alone has none.
    pub path: Option<String>,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// Leaves the content out, since it may hold Secrets.
impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// How a fetch ended. The error names no secret.
pub type Fetched = Result<Arc<Artifact>, String>;

/// A SHA-256 digest. It displays as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sha256([u8; 32]);

impl Sha256 {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }
}

impl FromStr for Sha256 {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        let bytes = data_encoding::HEXLOWER_PERMISSIVE
            .decode(digits.as_bytes())
            .ok();
        let digest = bytes.and_then(|it| it.try_into().ok());
        digest
            .map(Self)
            .ok_or("must be a SHA-256 digest, as 64 hexadecimal digits")
    }
}

impl TryFrom<String> for Sha256 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Sha256> for String {
    fn from(digest: Sha256) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        data_encoding::HEXLOWER.encode_write(&self.0, f)
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
