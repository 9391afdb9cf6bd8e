//! The instances that a worker is deciding for, as far as the hub is to know.
//!
//! A process that aborts says nothing, so what it had in flight must have left it before. Ordinary
//! decisions are left out: telling of each would cost more than making it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fleetward_driver::Instance;
use fleetward_model::{Attempt, InstanceKey, Notice};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

/// How long an announcement waits for a hub that is slow. Work does not depend on the hub.
const PATIENCE: Duration = Duration::from_secs(1);
/// What counts as noted while there is no hub to wait for.
const EVERYTHING: u64 = u64::MAX;

/// What a worker has in flight, and how much of that the hub has noted.
pub struct InFlight {
    changes: Mutex<Changes>,
    noted: watch::Sender<u64>,
    news: Arc<Notify>,
}

/// Entries are under the serial of the change that added them.
#[derive(Default)]
struct Changes {
    serial: u64,
    taken: u64,
    attempts: BTreeMap<u64, Attempt>,
    cleared: BTreeMap<u64, InstanceKey>,
}

/// An attempt under way. Dropping it withdraws whatever the hub was told.
pub(crate) struct Hold {
    in_flight: Arc<InFlight>,
    attempt: Attempt,
    reported: OnceLock<u64>,
}

impl InFlight {
    pub(crate) fn new(news: Arc<Notify>) -> Self {
        Self {
            changes: Mutex::default(),
            noted: watch::Sender::new(EVERYTHING),
            news,
        }
    }

    /// Starts over with a hub that knows nothing.
    pub fn connected(&self) {
        self.noted.send_replace(0);
        self.change(|_, _| {});
    }

    /// Lets announcements go ahead unheard.
    pub fn disconnected(&self) {
        self.noted.send_replace(EVERYTHING);
    }

    /// The next notice, if anything has changed since the last.
    pub fn take_notice(&self) -> Option<Notice> {
        let changes = &mut *self.changes.lock();
        let is_news = std::mem::replace(&mut changes.taken, changes.serial) != changes.serial;
        is_news.then(|| Notice {
            serial: changes.serial,
            attempts: changes.attempts.values().cloned().collect(),
            cleared: changes.cleared.values().cloned().collect(),
        })
    }

    /// Takes in that the hub has the notice `serial`.
    pub fn noted(&self, serial: u64) {
        self.changes.lock().cleared.retain(|it, _| *it > serial);
        self.noted.send_replace(serial);
    }

    pub(crate) fn clear(&self, suspect: InstanceKey) {
        self.change(|changes, serial| drop(changes.cleared.insert(serial, suspect)));
    }

    pub(crate) fn hold(self: &Arc<Self>, key: &InstanceKey, instance: &Instance) -> Hold {
        Hold {
            in_flight: self.clone(),
            attempt: Attempt {
                key: key.clone(),
                uid: instance.uid().into(),
                generation: instance.generation(),
            },
            reported: OnceLock::new(),
        }
    }

    /// Returns the change's serial.
    fn change(&self, change: impl FnOnce(&mut Changes, u64)) -> u64 {
        let changes = &mut *self.changes.lock();
        let serial = changes.serial + 1;
        changes.serial = serial;
        change(changes, serial);
        self.news.notify_one();
        serial
    }
}

impl Hold {
    /// Has the hub told, and does not wait for that. Returns the serial of the notice that will.
    pub fn report(&self) -> u64 {
        let add = |changes: &mut Changes, serial| {
            changes.attempts.insert(serial, self.attempt.clone());
        };
        *self.reported.get_or_init(|| self.in_flight.change(add))
    }

    /// Has the hub told, and waits until it knows.
    pub async fn announce(&self) {
        let (serial, mut noted) = (self.report(), self.in_flight.noted.subscribe());
        let _ = timeout(PATIENCE, noted.wait_for(|noted| *noted >= serial)).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(serial) = self.reported.get() {
            self.in_flight
                .change(|changes, _| drop(changes.attempts.remove(serial)));
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::{GroupKind, Object, Resource};
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    fn key() -> InstanceKey {
        InstanceKey::new("east".into(), "App", "shop", "web")
    }

    fn hold(in_flight: &Arc<InFlight>) -> Hold {
        let resource = Resource::namespaced(GroupKind::new("", "App"), "v1", "apps");
        let object = Object::try_from(&json!({ "metadata": {} })).unwrap();
        in_flight.hold(&key(), &Instance::new(resource, object))
    }

    #[tokio::test]
    async fn only_an_announcement_waits_for_the_hub_and_only_while_there_is_one() {
        let in_flight = Arc::new(InFlight::new(Arc::default()));
        drop(hold(&in_flight));
        assert_eq!(in_flight.take_notice(), None);
        assert!(hold(&in_flight).announce().now_or_never().is_some());

        in_flight.connected();
        let held = hold(&in_flight);
        assert!(held.announce().now_or_never().is_none());
        let notice = in_flight.take_notice().unwrap();
        assert_eq!(notice.attempts.len(), 1);
        in_flight.noted(notice.serial);
        assert!(held.announce().now_or_never().is_some());
        drop(held);
        assert_eq!(in_flight.take_notice().unwrap().attempts, []);
    }

    #[test]
    fn a_cleared_suspect_is_named_until_a_hub_has_noted_it() {
        let in_flight = InFlight::new(Arc::default());
        let told_anew = || {
            in_flight.connected();
            in_flight.take_notice().unwrap()
        };
        in_flight.clear(key());
        assert_eq!(told_anew().cleared, [key()]);
        let repeated = told_anew();
        assert_eq!(repeated.cleared, [key()]);
        in_flight.noted(repeated.serial);
        assert_eq!(told_anew().cleared, []);
    }
}
