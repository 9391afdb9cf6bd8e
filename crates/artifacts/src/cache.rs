//! Keeps the artifacts that were used last, up to a total size.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_model::artifact::{Artifact, Reach, Request};

const MAX_BYTES: usize = 64 << 20;
/// Keeps the search short.
const MAX_ARTIFACTS: usize = 256;
/// For how long a chart's exact version is taken to have the same digest. It can be published again.
const VERSION_LIFETIME: Duration = Duration::from_mins(1);

/// A digest alone would let one tenant have what another's login or sources brought.
pub(crate) type Key = (Request, Reach);

/// The one that was used last comes last.
#[derive(Default)]
pub(crate) struct Cache(VecDeque<(Key, Arc<Artifact>, usize, Instant)>);

impl Cache {
    pub fn get(&mut self, key: &Key) -> Option<Arc<Artifact>> {
        let entry = self.0.remove(self.0.iter().rposition(|it| it.0 == *key)?)?;
        if key.0.digest.is_none() && entry.3.elapsed() > VERSION_LIFETIME {
            return None;
        }
        let artifact = entry.1.clone();
        self.0.push_back(entry);
        Some(artifact)
    }

    pub fn insert(&mut self, key: Key, artifact: Arc<Artifact>) {
        let sizes = artifact
            .files
            .iter()
            .map(|it| it.bytes.capacity() + it.path.as_ref().map_or(0, String::len));
        let size = sizes.sum();
        self.0.retain(|it| it.0 != key);
        self.0.push_back((key, artifact, size, Instant::now()));
        while self.0.len() > MAX_ARTIFACTS
            || self.0.iter().map(|it| it.2).sum::<usize>() > MAX_BYTES
        {
            self.0.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::artifact::{File, Location, Login, Sha256};

    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let key = |name: &str| {
            let location = Location::parse_url("https://a.test").unwrap();
            let (digest, login) = (Some(Sha256::of(name)), Login::default());
            (
                Request {
                    chart: None,
                    location,
                    digest,
                    login,
                },
                Reach::Anywhere,
            )
        };
        let files = vec![File {
            path: None,
            bytes: vec![0; MAX_BYTES / 2],
        }];
        let half = Arc::new(Artifact {
            digest: Sha256::of(""),
            files,
        });
        let mut cache = Cache::default();
        cache.insert(key("a"), half.clone());
        cache.insert(key("b"), half.clone());
        cache.get(&key("a"));
        cache.insert(key("c"), half);
        assert_eq!(
            ["a", "b", "c"].map(|it| cache.get(&key(it)).is_some()),
            [true, false, true]
        );
    }
}
