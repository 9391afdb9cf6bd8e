//! `WatchInstances`: the state, and then its changes, in memory that a slow reader cannot grow.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use fleetward_api::{
    access::Principal,
    v1::{self, WatchEventType},
};
use fleetward_model::{InstanceKey, Selector};
use tonic::Status;

use super::{errors::hub_stopping, selection};
use crate::{leader::Leader, state::Subscription};

/// One `WatchInstances` call. It holds keys, and looks each instance up when its turn comes.
pub(crate) struct InstanceEvents {
    leader: Arc<Leader>,
    principal: Principal,
    /// What existed when the watch began and is yet to be sent.
    initial: Option<VecDeque<InstanceKey>>,
    subscription: Arc<Subscription>,
    /// The change that was sent last.
    last: Option<InstanceKey>,
    /// The clusters whose instances the caller cannot be sure to have.
    announced: BTreeSet<String>,
    /// The clusters that were not counted at the last look.
    uncounted: Vec<String>,
}

impl InstanceEvents {
    /// `selector` must be confined to what `principal` sees.
    pub fn start(leader: Arc<Leader>, principal: Principal, selector: Selector) -> Self {
        // Subscribing comes first, so that no change falls between it and the snapshot.
        let subscription = leader.fleet.changes.subscribe(selector);
        let selection = leader.fleet.select(&subscription.selector);
        let (initial, uncounted) = (Some(selection.keys().into()), selection.uncounted());
        Self {
            leader,
            principal,
            initial,
            subscription,
            last: None,
            announced: uncounted.iter().cloned().collect(),
            uncounted,
        }
    }

    pub async fn next(&mut self) -> Result<v1::WatchInstancesResponse, Status> {
        loop {
            if let Some(event) = self.take_event()? {
                return Ok(event);
            }
            let news = self.subscription.news.notified();
            self.leader
                .stopping
                .run_until_cancelled(news)
                .await
                .ok_or_else(hub_stopping)?;
        }
    }

    fn take_event(&mut self) -> Result<Option<v1::WatchInstancesResponse>, Status> {
        if let Some(key) = self.initial.as_mut().and_then(VecDeque::pop_front) {
            return Ok(Some(self.event_of(&key)));
        }
        let Subscription {
            selector,
            changed,
            has_new_coverage,
            ..
        } = &*self.subscription;
        let behind = || Status::aborted("this watch fell too far behind; start it again");
        let key = take_after(
            changed.lock().as_mut().ok_or_else(behind)?,
            self.last.as_ref(),
        );
        let event = key.as_ref().map(|key| self.event_of(key));
        // After the lookup, so that an instance never seems deleted in a cluster that seems counted.
        // Where the selector has a name, that instance's arrival changes the coverage too.
        let has_new_coverage = has_new_coverage.swap(false, SeqCst);
        if has_new_coverage && selector.resolved.is_some() {
            let unresolved = Selector {
                resolved: None,
                ..selector.clone()
            };
            let now = selection::resolve(&self.leader.fleet, &self.principal, unresolved);
            if !now.is_ok_and(|it| it == *selector) {
                return Err(Status::aborted(
                    "this watch now selects other clusters; start it again",
                ));
            }
        }
        if has_new_coverage || !selector.name.is_empty() {
            self.uncounted = self.leader.fleet.select(selector).uncounted();
        }
        let mut changed = changed.lock();
        let changed = changed.as_mut().ok_or_else(behind)?;
        let is_unsent = |cluster: &&String| {
            key.as_ref()
                .is_some_and(|it| it.cluster.as_str() == *cluster)
                || has_key_in(changed, cluster)
        };
        let unsent = self.announced.iter().filter(is_unsent);
        let uncounted: BTreeSet<_> = self.uncounted.iter().chain(unsent).cloned().collect();
        let kind = if self.initial.take().is_some() {
            WatchEventType::Synced
        } else if uncounted != self.announced {
            WatchEventType::Coverage
        } else {
            self.last = key.or(self.last.take());
            return Ok(event);
        };
        changed.extend(key);
        self.announced = uncounted;
        Ok(Some(v1::WatchInstancesResponse {
            r#type: kind.into(),
            instance: None,
            uncounted_clusters: self.announced.iter().cloned().collect(),
        }))
    }

    fn event_of(&self, key: &InstanceKey) -> v1::WatchInstancesResponse {
        let event = |kind: WatchEventType, instance| v1::WatchInstancesResponse {
            r#type: kind.into(),
            instance: Some(instance),
            uncounted_clusters: Vec::new(),
        };
        let (fleet, selector) = (&self.leader.fleet, &self.subscription.selector);
        let found = fleet.read_row(key, |row| {
            selector.matches(key, row.tenant).then(|| row.into())
        });
        if let Some(mut instance) = found.flatten() {
            self.principal.screen(&mut instance);
            return event(WatchEventType::Updated, instance);
        }
        // It may have passed to another tenant, whose name is not this watcher's business.
        let tenant = match &*selector.tenant {
            "" => fleet.tenancy().tenant_of(key).name.clone(),
            watched => watched.into(),
        };
        event(WatchEventType::Deleted, v1::Instance::named(key, &tenant))
    }
}

fn has_key_in(keys: &BTreeSet<InstanceKey>, cluster: &str) -> bool {
    let first = keys.range(InstanceKey::first_in(cluster.into())..).next();
    first.is_some_and(|key| key.cluster.as_str() == cluster)
}

/// Goes round the keys, so that a slow reader is not kept from late ones by busy early ones.
fn take_after<K: Ord + Clone>(changed: &mut BTreeSet<K>, last: Option<&K>) -> Option<K> {
    let later = last.and_then(|last| changed.range((Excluded(last), Unbounded)).next());
    let next = later.or(changed.first())?.clone();
    changed.take(&next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_keeps_changing_starves_no_other() {
        let (mut changed, mut last) = (BTreeSet::from(['m', 'z']), None);
        let mut read = || {
            changed.insert('a');
            last = take_after(&mut changed, last.as_ref());
            last.unwrap()
        };
        assert_eq!([(); 4].map(|()| read()), ['a', 'm', 'z', 'a']);
    }
}
