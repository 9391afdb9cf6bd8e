//! Follows the tenants file. A bad edit is reported, and the last good file stays in force.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fleetward_cluster::text;
use fleetward_model::{MAX_FILE_BYTES, tenancy::Tenancy};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::{sync::watch, task::spawn_blocking};

use crate::panics::unwind;

/// Polling works on every file system, and through the symbolic links of a mounted ConfigMap.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_TOKEN_BYTES: usize = 64 << 10;

/// Why a tenants file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use the tenants file {}: {problem}", path.display())]
pub struct TenantsError {
    path: PathBuf,
    problem: String,
}

/// The tenants and callers that are in force. By default there is no file.
#[derive(Clone, Default)]
pub struct Tenants {
    path: Option<PathBuf>,
    in_force: watch::Sender<Arc<Tenancy>>,
    problem: Arc<Mutex<Option<TenantsError>>>,
}

impl Tenants {
    /// Reads the file at `path`, which a hub then follows.
    pub fn open(path: PathBuf) -> Result<Self, TenantsError> {
        Ok(Self {
            in_force: watch::Sender::new(Arc::new(Files::read(&path, []).parse(&path)?)),
            path: Some(path),
            problem: Arc::default(),
        })
    }

    /// The last good file, as it changes.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Tenancy>> {
        self.in_force.subscribe()
    }

    /// The last good file.
    pub fn current(&self) -> Arc<Tenancy> {
        self.in_force.borrow().clone()
    }

    /// Why the file as it is now is not in force.
    pub(crate) fn problem(&self) -> Option<TenantsError> {
        self.problem.lock().clone()
    }

    /// Never ends.
    pub(crate) async fn follow(&self) {
        let Some(path) = &self.path else {
            return std::future::pending().await;
        };
        let (mut previous, mut taken) = (None::<Files>, None);
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let tokens = previous.iter().flat_map(|it| it.tokens.keys().cloned());
            let (file, tokens) = (path.clone(), tokens.collect::<Vec<_>>());
            let mut files = unwind(spawn_blocking(move || Files::read(&file, tokens)).await);
            // The first half of a file that is being written may be valid, and lack its callers.
            if previous.as_ref() == Some(&files) && previous != taken {
                let file = path.clone();
                let parsed;
                (parsed, files) = unwind(spawn_blocking(move || (files.parse(&file), files)).await);
                self.apply(parsed);
                taken = Some(files.clone());
            }
            previous = Some(files);
        }
    }

    fn apply(&self, parsed: Result<Tenancy, TenantsError>) {
        *self.problem.lock() = parsed.as_ref().err().cloned();
        match parsed {
            Ok(tenancy) if tenancy == *self.current() => {}
            Ok(tenancy) => {
                self.in_force.send_replace(Arc::new(tenancy));
                tracing::info!("the changed tenants file is in force");
            }
            Err(error) => tracing::warn!("{error}; the last good file stays in force"),
        }
    }
}

/// What the tenants file held at one moment, and the token files that it is known to name.
#[derive(Clone, PartialEq)]
struct Files {
    text: Result<String, String>,
    tokens: BTreeMap<PathBuf, Result<[u8; 32], String>>,
}

impl Files {
    fn read(path: &Path, tokens: impl IntoIterator<Item = PathBuf>) -> Self {
        let digests = tokens.into_iter().map(|it| (it.clone(), digest_of(&it)));
        let text = File::open(path).and_then(|it| text::read_within(it, MAX_FILE_BYTES));
        Self {
            text: text.map_err(|error| error.to_string()),
            tokens: digests.collect(),
        }
    }

    /// Also learns which token files the text names, and reads those that are new.
    fn parse(&mut self, path: &Path) -> Result<Tenancy, TenantsError> {
        let known = std::mem::take(&mut self.tokens);
        let digest = |name: &str| {
            let file = path.parent().unwrap_or(path).join(name);
            let digest = (known.get(&file).cloned()).unwrap_or_else(|| digest_of(&file));
            self.tokens.insert(file, digest.clone());
            digest
        };
        (self.text.clone())
            .and_then(|text| Tenancy::parse_with(&text, digest).map_err(|it| it.to_string()))
            .map_err(|problem| TenantsError {
                path: path.into(),
                problem,
            })
    }
}

fn digest_of(token_file: &Path) -> Result<[u8; 32], String> {
    let text = File::open(token_file).and_then(|it| text::read_within(it, MAX_TOKEN_BYTES));
    match text.map_err(|error| error.to_string())?.trim() {
        "" => Err("it is empty".into()),
        token => Ok(Sha256::digest(token).into()),
    }
}
