//! Shares a few places out, so that one tenant's work cannot keep another's waiting.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use fleetward_model::{ClusterName, InstanceKey, TenantName};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// In one cluster. They read every child, and must leave room for real work.
const PREVIEWS_AT_ONCE: usize = 4;
const TENANT_PREVIEWS_AT_ONCE: usize = 2;
/// Each holds a copy of its instance, whether or not its caller is still there.
pub(crate) const TENANT_PREVIEWS_ACCEPTED: usize = 64;

/// How many places may be taken at once.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub in_all: usize,
    pub per_tenant: usize,
    pub per_namespace: usize,
}

/// Places that go first come, first served. Only as many of a tenant's requests are in that line as
/// it may have places, and likewise for a namespace in its tenant's line, so they all take turns.
pub(crate) struct FairLimiter {
    all: Arc<Semaphore>,
    tenants: Lanes<TenantName>,
    namespaces: Lanes<(ClusterName, Arc<str>)>,
}

/// A place, until it is dropped.
pub(crate) struct Permit {
    _permits: [OwnedSemaphorePermit; 3],
}

impl FairLimiter {
    pub fn new(places: Limits) -> Self {
        Self {
            all: Semaphore::new(places.in_all).into(),
            tenants: Lanes::new(places.per_tenant),
            namespaces: Lanes::new(places.per_namespace),
        }
    }

    /// Waits for a place for `instance`, which is `tenant`'s.
    pub async fn take(&self, tenant: &TenantName, instance: &InstanceKey) -> Permit {
        let enter = async |lane: Arc<Semaphore>| {
            let permit = lane.acquire_owned().await;
            permit.expect("no lane is ever closed")
        };
        let namespace = (instance.cluster.clone(), instance.namespace.clone());
        Permit {
            _permits: [
                enter(self.namespaces.of(namespace)).await,
                enter(self.tenants.of(tenant.clone())).await,
                enter(self.all.clone()).await,
            ],
        }
    }
}

/// The places for previews. Callers ask for those, so the line is bounded too.
pub(crate) struct DiffLimiter {
    all: Semaphore,
    tenants: Lanes<TenantName>,
}

impl DiffLimiter {
    pub fn new() -> Self {
        Self {
            all: Semaphore::new(PREVIEWS_AT_ONCE),
            tenants: Lanes::new(TENANT_PREVIEWS_AT_ONCE),
        }
    }

    /// Runs `work` in its turn, unless too much of the tenant's is waiting.
    pub async fn take<T>(&self, tenant: &TenantName, work: impl Future<Output = T>) -> Option<T> {
        let own = self.tenants.of(tenant.clone());
        if Arc::strong_count(&own) > TENANT_PREVIEWS_ACCEPTED {
            return None;
        }
        let _turns = (own.acquire().await, self.all.acquire().await);
        Some(work.await)
    }
}

/// A semaphore for each key, for as long as someone holds it or waits for it.
struct Lanes<K> {
    width: usize,
    in_use: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Eq + Hash> Lanes<K> {
    fn new(width: usize) -> Self {
        Self {
            width,
            in_use: Mutex::default(),
        }
    }

    fn of(&self, key: K) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lane = Arc::new(Semaphore::new(self.width));
            in_use.retain(|_, lane| lane.strong_count() > 0);
            in_use.insert(key, Arc::downgrade(&lane));
            lane
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;

    use super::*;

    fn limiter() -> FairLimiter {
        FairLimiter::new(Limits {
            in_all: 4,
            per_tenant: 3,
            per_namespace: 2,
        })
    }

    async fn take(limiter: &FairLimiter, tenant: &str, namespace: &str) -> Permit {
        let key = InstanceKey::new("east".into(), "App", namespace, "app");
        limiter.take(&tenant.into(), &key).await
    }

    #[test]
    fn a_namespace_leaves_room_in_its_tenant_and_a_tenant_for_the_others() {
        let limiter = limiter();
        let taken = [("a", "a1"), ("a", "a2"), ("b", "b1"), ("c", "c1")].map(|(tenant, home)| {
            let attempts = std::iter::from_fn(|| take(&limiter, tenant, home).now_or_never());
            attempts.collect::<Vec<_>>()
        });
        assert_eq!(taken.each_ref().map(Vec::len), [2, 1, 1, 0]);
    }

    #[test]
    fn a_tenant_waits_behind_few_of_those_that_flood() {
        let limiter = limiter();
        let floods = (0..200).map(|n| if n % 2 == 0 { "a" } else { "b" });
        let mut waiting: Vec<_> = (floods.chain(["quiet"]))
            .map(|name| (name, Box::pin(take(&limiter, name, name))))
            .collect();
        let (mut running, mut served) = (Vec::new(), Vec::new());
        while !served.contains(&"quiet") {
            waiting.retain_mut(|(name, permit)| {
                let permit = permit.now_or_never();
                permit
                    .map(|it| (running.push(it), served.push(*name)))
                    .is_none()
            });
            drop(running.remove(0));
        }
        assert!(served.len() <= 6, "{served:?}");
    }

    #[test]
    fn a_tenant_with_stuck_previews_is_refused_and_another_is_served() {
        let (limiter, loud, quiet) = (DiffLimiter::new(), "loud".into(), "quiet".into());
        let mut stuck: Vec<_> = (0..TENANT_PREVIEWS_ACCEPTED)
            .map(|_| Box::pin(limiter.take(&loud, pending::<()>())))
            .collect();
        assert!(stuck.iter_mut().all(|it| it.now_or_never().is_none()));
        let attempt = |tenant| limiter.take(tenant, async {}).now_or_never();
        assert_eq!(
            (attempt(&loud), attempt(&quiet)),
            (Some(None), Some(Some(())))
        );
        drop(stuck);
        assert_eq!(attempt(&loud), Some(Some(())));
    }
}
