//! Asks a Kubernetes API server whose a bearer token is.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fleetward_cluster::{
    ApiServer, TOKEN_REVIEWS,
    kubeconfig::{self, ContextRef, Credentials},
};
use fleetward_model::Cause;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tonic::Status;

use super::User;

/// For a turn and the answer together.
const DEADLINE: Duration = Duration::from_secs(5);
const CONCURRENT_REVIEWS: usize = 16;
const ACCEPTED_FOR: Duration = Duration::from_secs(30);
const REFUSED_FOR: Duration = Duration::from_secs(5);
const CACHE_ENTRIES: usize = 4096;

type TokenDigest = [u8; 32];

/// Authenticates tokens with one cluster's TokenReview API.
#[derive(Clone)]
pub struct TokenReview(Arc<Reviewer>);

struct Reviewer {
    kubeconfig: Option<ContextRef>,
    audiences: Vec<String>,
    api: tokio::sync::Mutex<Option<ApiServer>>,
    turns: Semaphore,
    /// For tokens that were accepted before, so that a flood of wrong ones locks no caller out.
    renewal_turns: Semaphore,
    accepted: Mutex<Cache<User>>,
    /// Apart, so that a flood of wrong tokens pushes out no right one.
    refused: Mutex<Cache<()>>,
    last_problem: Mutex<String>,
}

#[derive(Deserialize)]
struct Review {
    status: ReviewStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReviewStatus {
    authenticated: bool,
    audiences: Vec<String>,
    user: User,
}

impl TokenReview {
    /// Asks the cluster of `kubeconfig`. With none: the one that this process runs in, or else that
    /// of the default kubeconfig. A token must be for one of `audiences`.
    pub fn new(
        kubeconfig: Option<ContextRef>,
        audiences: Vec<String>,
    ) -> Result<Self, kubeconfig::Error> {
        Credentials::for_own_cluster(kubeconfig.as_ref())?;
        Ok(Self(Arc::new(Reviewer {
            kubeconfig,
            audiences,
            api: tokio::sync::Mutex::default(),
            turns: Semaphore::new(CONCURRENT_REVIEWS),
            renewal_turns: Semaphore::new(CONCURRENT_REVIEWS),
            accepted: Mutex::new(Cache::new(ACCEPTED_FOR)),
            refused: Mutex::new(Cache::new(REFUSED_FOR)),
            last_problem: Mutex::default(),
        })))
    }

    /// Whose `token` is, if anyone's. Fails if the cluster does not say.
    pub(super) async fn user(
        &self,
        token: &str,
        digest: TokenDigest,
    ) -> Result<Option<User>, Status> {
        let reviewer = &*self.0;
        let recall = || {
            let accepted = reviewer.accepted.lock().get(&digest).map(Some);
            accepted.or_else(|| reviewer.refused.lock().get(&digest).map(|()| None))
        };
        let asking = async {
            if let Some(user) = recall() {
                return Ok(user);
            }
            let turns = if reviewer.accepted.lock().entries.contains_key(&digest) {
                &reviewer.renewal_turns
            } else {
                &reviewer.turns
            };
            let _turn = turns.acquire().await;
            // A call with the same token may have had its turn meanwhile.
            if let Some(user) = recall() {
                return Ok(user);
            }
            let user = reviewer.ask(token).await?;
            reviewer.last_problem.lock().clear();
            if let Some(user) = user.clone() {
                reviewer.accepted.lock().insert(digest, user);
            } else {
                reviewer.accepted.lock().entries.remove(&digest);
                reviewer.refused.lock().insert(digest, ());
            }
            Ok(user)
        };
        let answer = timeout(DEADLINE, asking).await;
        let answer = answer.unwrap_or_else(|_| Err("the cluster does not answer in time".into()));
        answer.map_err(|problem: String| {
            let mut last = reviewer.last_problem.lock();
            if *last != problem {
                tracing::warn!("cannot review tokens: {problem}");
                *last = problem;
            }
            Status::unavailable("the token cannot be checked just now; retry later")
        })
    }
}

impl Reviewer {
    async fn ask(&self, token: &str) -> Result<Option<User>, String> {
        let request = json!({ "spec": { "token": token, "audiences": self.audiences } });
        let api = self.connect().await?;
        let status = match api.create::<Review>(&TOKEN_REVIEWS, None, &request).await {
            Ok(review) => review.status,
            Err(error) => {
                if matches!(error.cause, Cause::Unauthorized(_)) {
                    self.api.lock().await.take();
                }
                // A proxy's error page may quote the request.
                return Err(error.to_string().replace(token, "<token>"));
            }
        };
        // An authenticator that knows nothing of audiences accepts a token that is for another.
        let is_ours = |audience| self.audiences.contains(audience);
        let is_for_us = self.audiences.is_empty() || status.audiences.iter().any(is_ours);
        Ok((status.authenticated && is_for_us).then_some(status.user))
    }

    async fn connect(&self) -> Result<ApiServer, String> {
        let mut api = self.api.lock().await;
        if let Some(api) = &*api {
            return Ok(api.clone());
        }
        let credentials = Credentials::for_own_cluster(self.kubeconfig.as_ref());
        let credentials = credentials.map_err(|error| error.to_string())?;
        let connected = credentials.connect().await.map_err(|it| it.to_string())?;
        Ok(api.insert(connected).clone())
    }
}

/// Answers by their tokens' digests. Once it is full, the oldest makes room.
struct Cache<T> {
    lifetime: Duration,
    entries: HashMap<TokenDigest, (Instant, T)>,
}

impl<T: Clone> Cache<T> {
    fn new(lifetime: Duration) -> Self {
        Self {
            lifetime,
            entries: HashMap::new(),
        }
    }

    fn get(&self, digest: &TokenDigest) -> Option<T> {
        let (since, value) = self.entries.get(digest)?;
        (since.elapsed() < self.lifetime).then(|| value.clone())
    }

    fn insert(&mut self, digest: TokenDigest, value: T) {
        if self.entries.len() >= CACHE_ENTRIES
            && let Some((&oldest, _)) = self.entries.iter().min_by_key(|(_, (since, _))| *since)
        {
            self.entries.remove(&oldest);
        }
        self.entries.insert(digest, (Instant::now(), value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_bounded_in_size_and_in_time() {
        let digest = |n: usize| std::array::from_fn(|at| n.to_le_bytes()[at % 4]);
        let mut cache = Cache::new(Duration::MAX);
        for n in 0..CACHE_ENTRIES + 5 {
            cache.insert(digest(n), n);
            assert_eq!(cache.get(&digest(n)), Some(n));
        }
        assert_eq!(cache.entries.len(), CACHE_ENTRIES);
        cache.lifetime = Duration::ZERO;
        assert_eq!(cache.get(&digest(CACHE_ENTRIES + 4)), None);
    }
}
