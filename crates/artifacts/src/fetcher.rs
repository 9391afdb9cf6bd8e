//! Fetches each artifact once, however many ask for it.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::artifact::{Artifact, Fetched, File, Location, Reach, Request};
use futures::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};
use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::timeout};
use tracing::Instrument;

use crate::{
    archive::{self, MAX_UNPACKED_BYTES},
    cache::{Cache, Key},
    http::{DEADLINE, MAX_DOWNLOAD_BYTES, Session, verify},
    oci, repository,
};

/// One process's way to artifacts.
#[derive(Default)]
pub struct Fetcher {
    cache: Arc<Mutex<Cache>>,
    under_way: Mutex<BTreeMap<Key, WeakShared<BoxFuture<'static, Fetched>>>>,
}

impl Fetcher {
    /// The artifact, if `request` has a digest and it has been fetched under the same rules.
    pub fn cached(&self, request: &Request, reach: &Reach) -> Option<Arc<Artifact>> {
        self.cache.lock().get(&(request.clone(), reach.clone()))
    }

    /// Fetches from within `reach`. Those who ask meanwhile share the fetch, which ends when the last
    /// of them stops waiting.
    pub async fn fetch(&self, request: &Request, reach: &Reach) -> Fetched {
        let fetching = {
            let mut under_way = self.under_way.lock();
            if let Some(artifact) = self.cached(request, reach) {
                return Ok(artifact);
            }
            under_way.retain(|_, it| it.upgrade().is_some_and(|it| it.peek().is_none()));
            let key = (request.clone(), reach.clone());
            under_way
                .get(&key)
                .and_then(WeakShared::upgrade)
                .unwrap_or_else(|| {
                    let fetching = fetch_into(self.cache.clone(), key.clone()).boxed().shared();
                    under_way.extend(fetching.downgrade().map(|it| (key, it)));
                    fetching
                })
        };
        fetching.await
    }
}

async fn fetch_into(cache: Arc<Mutex<Cache>>, (request, reach): Key) -> Fetched {
    let location = request.location.to_string();
    let span = tracing::info_span!(parent: None, "fetch", url.full = location, otel.status_description = tracing::field::Empty);
    let late = |_| Err(format!("it took more than {} s", DEADLINE.as_secs()));
    let outcome = timeout(DEADLINE, find(&cache, &request, &reach))
        .instrument(span.clone())
        .await;
    outcome.unwrap_or_else(late).map_err(|why| {
        span.record("otel.status_description", &why);
        format!("cannot fetch {location}: {why}")
    })
}

/// Downloads into the cache, unless a chart's repository points to what is there.
async fn find(cache: &Mutex<Cache>, request: &Request, reach: &Reach) -> Fetched {
    let mut exact = request.clone();
    if let Some(chart) = &request.chart {
        exact = repository::locate(&Session::new(request, reach).await?, chart).await?;
    }
    let cached = cache.lock().get(&(exact.clone(), reach.clone()));
    let artifact = match cached {
        Some(artifact) => artifact,
        None => Arc::new(download(&exact, reach).await?),
    };
    let (mut cache, digest) = (cache.lock(), Some(artifact.digest));
    cache.insert(
        (Request { digest, ..exact }, reach.clone()),
        artifact.clone(),
    );
    if request
        .chart
        .as_ref()
        .is_some_and(|it| it.versions.is_exact())
    {
        cache.insert((request.clone(), reach.clone()), artifact.clone());
    }
    Ok(artifact)
}

async fn download(request: &Request, reach: &Reach) -> Result<Artifact, String> {
    let session = Session::new(request, reach).await?;
    let (digest, downloads) = match &request.location {
        Location::Url(url) => {
            let bytes = session
                .get(url.clone(), "*/*", None)
                .await?
                .body(MAX_DOWNLOAD_BYTES)
                .await?;
            (
                verify(&bytes, request.digest)?,
                vec![File { path: None, bytes }],
            )
        }
        Location::Oci(reference) => oci::pull(&session, reference).await?,
    };
    let unpacking = spawn_blocking(move || {
        let (mut files, mut size) = (Vec::new(), 0);
        for download in downloads {
            let unpacked = archive::unpack(download)?;
            size += unpacked.iter().map(|it| it.bytes.len()).sum::<usize>();
            if size > MAX_UNPACKED_BYTES {
                return Err(format!(
                    "it expands to more than {} MiB",
                    MAX_UNPACKED_BYTES >> 20
                ));
            }
            files.extend(unpacked);
        }
        Ok(Artifact { digest, files })
    });
    unpacking.await.map_err(|_| "unpacking it panicked")?
}
