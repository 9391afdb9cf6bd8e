//! A copy of the selected instances, which `WatchInstances` keeps current.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fleetward_api::v1::{Instance, WatchEventType, WatchInstancesRequest, WatchInstancesResponse};
use fleetward_model::InstanceKey;
use tonic::{Code, Status, Streaming};

use crate::client::Fleet;

pub type Instances = BTreeMap<InstanceKey, Instance>;

/// What became of one instance. `None` is one that does not exist.
#[derive(Debug, PartialEq)]
pub struct Change {
    pub before: Option<Instance>,
    pub after: Option<Instance>,
}

/// What a mirror has learnt.
pub enum News {
    Instance(Box<Change>),
    /// [`Mirror::uncounted`] has changed.
    Coverage,
}

/// What the hub has said, and the mirror has yet to take in.
enum Report {
    Instance(InstanceKey, Option<Box<Instance>>),
    Uncounted(Vec<String>),
}

/// When the hub says that the watch fell behind, it starts again, and reports only what it missed.
pub struct Mirror {
    fleet: Fleet,
    request: WatchInstancesRequest,
    events: Streaming<WatchInstancesResponse>,
    instances: Instances,
    uncounted: Vec<String>,
    missed: VecDeque<Report>,
}

impl Mirror {
    /// Returns once it has every instance that the hub knows of.
    pub async fn start(mut fleet: Fleet, request: WatchInstancesRequest) -> Result<Self, Status> {
        let (events, instances, uncounted) = open(&mut fleet, &request).await?;
        Ok(Self {
            fleet,
            request,
            events,
            instances,
            uncounted,
            missed: VecDeque::new(),
        })
    }

    pub fn instances(&self) -> &Instances {
        &self.instances
    }

    /// The selected clusters whose instances may be missing.
    pub fn uncounted(&self) -> &[String] {
        &self.uncounted
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Result<News, Status> {
        loop {
            match self.next_report().await? {
                Report::Instance(key, after) => {
                    let after = after.map(|instance| *instance);
                    let before = match after.clone() {
                        Some(instance) => self.instances.insert(key, instance),
                        None => self.instances.remove(&key),
                    };
                    if before != after {
                        return Ok(News::Instance(Box::new(Change { before, after })));
                    }
                }
                Report::Uncounted(clusters) if clusters == self.uncounted => {}
                Report::Uncounted(clusters) => {
                    self.uncounted = clusters;
                    return Ok(News::Coverage);
                }
            }
        }
    }

    async fn next_report(&mut self) -> Result<Report, Status> {
        loop {
            if let Some(report) = self.missed.pop_front() {
                return Ok(report);
            }
            match receive(&mut self.events).await {
                Ok(event) => self.missed.extend(report(event)),
                Err(status) if status.code() == Code::Aborted => self.start_again().await?,
                Err(status) => return Err(status),
            }
        }
    }

    async fn start_again(&mut self) -> Result<(), Status> {
        let (events, now, uncounted) = open(&mut self.fleet, &self.request).await?;
        self.events = events;
        // While the instances catch up, a cluster is uncounted if it is so before or after.
        let either: BTreeSet<_> = self.uncounted.iter().chain(&uncounted).cloned().collect();
        self.missed
            .push_back(Report::Uncounted(Vec::from_iter(either)));
        let gone = self.instances.keys().filter(|key| !now.contains_key(*key));
        self.missed
            .extend(gone.map(|key| Report::Instance(key.clone(), None)));
        let present = now
            .into_iter()
            .map(|(key, it)| Report::Instance(key, Some(it.into())));
        self.missed.extend(present);
        self.missed.push_back(Report::Uncounted(uncounted));
        Ok(())
    }
}

/// Starts a watch, and reads the current state: the instances, and the uncounted clusters.
async fn open(
    fleet: &mut Fleet,
    request: &WatchInstancesRequest,
) -> Result<(Streaming<WatchInstancesResponse>, Instances, Vec<String>), Status> {
    let mut events = fleet.watch_instances(request.clone()).await?.into_inner();
    let mut instances = Instances::new();
    loop {
        let event = receive(&mut events).await?;
        if event.r#type() == WatchEventType::Synced {
            return Ok((events, instances, event.uncounted_clusters));
        }
        if let Some(Report::Instance(key, Some(instance))) = report(event) {
            instances.insert(key, *instance);
        }
    }
}

async fn receive(
    events: &mut Streaming<WatchInstancesResponse>,
) -> Result<WatchInstancesResponse, Status> {
    let event = events.message().await?;
    event.ok_or_else(|| Status::unavailable("the hub ended the watch"))
}

fn report(event: WatchInstancesResponse) -> Option<Report> {
    Some(match (event.r#type(), event.instance) {
        (WatchEventType::Updated, Some(it)) => Report::Instance(it.key(), Some(it.into())),
        (WatchEventType::Deleted, Some(it)) => Report::Instance(it.key(), None),
        (WatchEventType::Coverage, _) => Report::Uncounted(event.uncounted_clusters),
        _ => return None,
    })
}
