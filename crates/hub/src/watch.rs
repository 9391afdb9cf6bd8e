//! `WatchInstances`: the state, and then its changes, in memory that a slow reader cannot grow.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use fleetward_api::{
    access::Principal,
    v1::{
        WatchEventType, {self},
    },
};
use fleetward_model::{ClusterName, InstanceKey, Selector};
use tonic::Status;

use crate::{
    index::{Index, Subscription},
    service::hub_stopping,
    term::Term,
};

/// One `WatchInstances` call. It holds keys, and looks each instance up when its turn comes.
pub(crate) struct Watch {
    term: Arc<Term>,
    principal: Principal,
    /// What existed when the watch began and is yet to be sent.
    initial: Option<VecDeque<InstanceKey>>,
    subscription: Arc<Subscription>,
    /// The change that was sent last.
    last: Option<InstanceKey>,
    /// The clusters whose instances the caller cannot be sure to have.
    uncounted: BTreeSet<ClusterName>,
}

impl Watch {
    /// `selector` must be confined to what `principal` sees.
    pub fn start(term: Arc<Term>, principal: Principal, selector: Selector) -> Self {
        let mut fleet = term.fleet.lock();
        let initial = Some(fleet.index.keys(&selector).into());
        let uncounted = fleet.index.uncounted(&selector).cloned().collect();
        let subscription = fleet.index.subscribe(selector);
        drop(fleet);
        Self {
            term,
            principal,
            initial,
            subscription,
            last: None,
            uncounted,
        }
    }

    pub async fn next(&mut self) -> Result<v1::WatchInstancesResponse, Status> {
        let term = self.term.clone();
        loop {
            if let Some(event) = self.take_event(&term.fleet.lock().index)? {
                return Ok(event);
            }
            let news = term
                .over
                .run_until_cancelled(self.subscription.news.notified());
            news.await.ok_or_else(hub_stopping)?;
        }
    }

    fn take_event(&mut self, index: &Index) -> Result<Option<v1::WatchInstancesResponse>, Status> {
        if let Some(key) = self.initial.as_mut().and_then(VecDeque::pop_front) {
            return Ok(Some(self.event_of(&key, index)));
        }
        let mut changed = self.subscription.changed.lock();
        let changed = changed
            .as_mut()
            .ok_or_else(|| Status::aborted("this watch fell too far behind; start it again"))?;
        let uncounted = index.uncounted(&self.subscription.selector);
        let unsent = self.uncounted.iter().filter(|it| has_key_in(changed, it));
        let uncounted: BTreeSet<_> = uncounted.chain(unsent).cloned().collect();
        let kind = if self.initial.take().is_some() {
            WatchEventType::Synced
        } else if uncounted != self.uncounted {
            WatchEventType::Coverage
        } else {
            let Some(key) = take_after(changed, self.last.as_ref()) else {
                return Ok(None);
            };
            let event = self.event_of(&key, index);
            self.last = Some(key);
            return Ok(Some(event));
        };
        self.uncounted = uncounted;
        Ok(Some(v1::WatchInstancesResponse {
            r#type: kind.into(),
            instance: None,
            uncounted_clusters: self.uncounted.iter().map(ToString::to_string).collect(),
        }))
    }

    fn event_of(&self, key: &InstanceKey, index: &Index) -> v1::WatchInstancesResponse {
        let event = |kind: WatchEventType, instance| v1::WatchInstancesResponse {
            r#type: kind.into(),
            instance: Some(instance),
            uncounted_clusters: Vec::new(),
        };
        let selector = &self.subscription.selector;
        if let Some(row) = index
            .get(key)
            .filter(|row| selector.matches(key, row.tenant))
        {
            let mut instance = row.into();
            self.principal.screen(&mut instance);
            return event(WatchEventType::Updated, instance);
        }
        // It may have passed to another tenant, whose name is not this watcher's business.
        let tenant = match &*selector.tenant {
            "" => index.tenancy().tenant_of(key).name.clone(),
            watched => watched.into(),
        };
        event(WatchEventType::Deleted, v1::Instance::named(key, &tenant))
    }
}

fn has_key_in(keys: &BTreeSet<InstanceKey>, cluster: &ClusterName) -> bool {
    let first = keys.range(InstanceKey::first_in(cluster.clone())..).next();
    first.is_some_and(|key| key.cluster == *cluster)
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
