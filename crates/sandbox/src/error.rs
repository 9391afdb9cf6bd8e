//! Why a sandbox could not do what it was asked.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
};

/// The result of a sandbox operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a sandbox could not do what it was asked. Callers only show it, so a failure has a variant
/// of its own only if it is reported in several places, or the sandbox recovers from it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot {0} {path}", path = .1.display())]
    File(&'static str, PathBuf, #[source] io::Error),

    #[error("cannot listen on a loopback port")]
    Listen(#[source] io::Error),

    #[error("cannot generate the sandbox's certificates")]
    Certificates(#[from] rcgen::Error),

    #[error("cannot set up TLS for the proxy")]
    Tls(#[from] rustls::Error),

    #[error("{server} ended while starting ({status}); its log ends:\n{log_tail}")]
    Exited {
        server: String,
        status: ExitStatus,
        log_tail: String,
    },

    #[error("{0}")]
    NoInstaller(String),

    #[error("{0}")]
    Other(String, #[source] Option<Cause>),
}

impl Error {
    pub(crate) fn new(message: String) -> Self {
        Self::Other(message, None)
    }

    pub(crate) fn caused(message: impl Into<String>, cause: impl Into<Cause>) -> Self {
        Self::Other(message.into(), Some(cause.into()))
    }
}

/// For `map_err`: the failure to do `action` to `path`.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |source| Error::File(action, path.to_owned(), source)
}
