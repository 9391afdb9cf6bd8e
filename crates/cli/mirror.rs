//! A copy of the selected instances, which `WatchInstances` keeps current.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fleetward_api::v1::{
    Instance,
    WatchEventType::{self, Coverage, Deleted, Synced, Updated},
    WatchInstancesRequest, WatchInstancesResponse,
};
use fleetward_model::InstanceKey;
use tonic::{Code, Status, Streaming};

use crate::client::Fleet;

pub type Event = WatchInstancesResponse;

/// What became of one instance. `None` is one that does not exist.
pub struct Change {
    pub before: Option<Instance>,
    pub after: Option<Instance>,
}

/// What a mirror has learnt.
pub enum Update {
    Instance(Box<Change>),
    /// [`Mirror::uncounted`] has changed.
    Coverage,
}

/// When the hub says that the watch fell behind or selects other clusters, it starts again,
/// and reports only what it missed.
pub struct Mirror {
    pub instances: BTreeMap<InstanceKey, Instance>,
    /// The selected clusters whose instances may be missing.
    pub uncounted: Vec<String>,
    fleet: Fleet,
    request: WatchInstancesRequest,
    events: Streaming<Event>,
    /// The events that make up for those of a watch that fell behind.
    missed: VecDeque<Event>,
}

impl Mirror {
    /// Returns once it has every instance that the hub knows of.
    pub async fn start(fleet: Fleet, request: WatchInstancesRequest) -> Result<Self, Status> {
        loop {
            match Self::synchronize(fleet.clone(), request.clone()).await {
                Err(status) if status.code() == Code::Aborted => {}
                outcome => return outcome,
            }
        }
    }

    async fn synchronize(mut fleet: Fleet, request: WatchInstancesRequest) -> Result<Self, Status> {
        let mut events = fleet.watch_instances(request.clone()).await?.into_inner();
        let mut instances = BTreeMap::new();
        let uncounted = loop {
            let event = receive(&mut events).await?;
            match (event.r#type(), event.instance) {
                (Synced, _) => break event.uncounted_clusters,
                (Updated, Some(it)) => drop(instances.insert(it.key(), it)),
                _ => {}
            }
        };
        Ok(Self {
            instances,
            uncounted,
            fleet,
            request,
            events,
            missed: VecDeque::new(),
        })
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Result<Update, Status> {
        loop {
            let event = self.next_event().await?;
            let (before, after) = match (event.r#type(), event.instance) {
                (Updated, Some(it)) => (self.instances.insert(it.key(), it.clone()), Some(it)),
                (Deleted, Some(it)) => (self.instances.remove(&it.key()), None),
                (Coverage, _) if event.uncounted_clusters != self.uncounted => {
                    self.uncounted = event.uncounted_clusters;
                    return Ok(Update::Coverage);
                }
                _ => continue,
            };
            if before != after {
                return Ok(Update::Instance(Box::new(Change { before, after })));
            }
        }
    }

    async fn next_event(&mut self) -> Result<Event, Status> {
        loop {
            if let Some(event) = self.missed.pop_front() {
                return Ok(event);
            }
            match receive(&mut self.events).await {
                Err(status) if status.code() == Code::Aborted => self.start_again().await?,
                event => return event,
            }
        }
    }

    async fn start_again(&mut self) -> Result<(), Status> {
        let now = Self::start(self.fleet.clone(), self.request.clone()).await?;
        // While the instances catch up, a cluster is uncounted if it is so before or after.
        let either: BTreeSet<_> = self.uncounted.iter().chain(&now.uncounted).collect();
        let either = either.into_iter().cloned().collect();
        let mut missed = vec![coverage_event(Coverage, either)];
        for (key, instance) in &self.instances {
            if !now.instances.contains_key(key) {
                missed.push(instance_event(Deleted, instance.clone()));
            }
        }
        let present = now.instances.into_values();
        missed.extend(present.map(|it| instance_event(Updated, it)));
        missed.push(coverage_event(Coverage, now.uncounted));
        (self.events, self.missed) = (now.events, missed.into());
        Ok(())
    }
}

/// An event about one instance.
pub fn instance_event(kind: WatchEventType, instance: Instance) -> Event {
    Event {
        r#type: kind.into(),
        instance: Some(instance),
        uncounted_clusters: Vec::new(),
    }
}

/// An event that names the `uncounted` clusters.
pub fn coverage_event(kind: WatchEventType, uncounted_clusters: Vec<String>) -> Event {
    Event {
        r#type: kind.into(),
        instance: None,
        uncounted_clusters,
    }
}

async fn receive(events: &mut Streaming<Event>) -> Result<Event, Status> {
    let event = events.message().await?;
    event.ok_or_else(|| Status::unavailable("the hub ended the watch"))
}
