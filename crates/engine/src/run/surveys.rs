//! Keeps the answer to each [`Survey`] from a watch on metadata, which ends with its last reader.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use fleetward_cluster::Change;
use fleetward_model::{ApiError, InstanceKey, Object, Resource};
use futures::StreamExt;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Shared,
    job::Trigger,
    watches::{
        Progress, {self},
    },
};
use crate::{Sightings, Survey};

#[derive(Default)]
pub(super) struct Surveys(HashMap<Survey, Answer>);

struct Answer {
    readers: BTreeSet<InstanceKey>,
    progress: watch::Sender<Progress>,
    /// `None` until the first list is complete.
    sightings: Option<Arc<Sightings>>,
    /// What the list under way has shown. Until it is complete, it proves no absence.
    listed: Option<Sightings>,
    _watch: DropGuard,
}

impl Surveys {
    /// What `reader` asked for last time, where the answer is in step.
    pub fn known_to(&self, reader: &InstanceKey) -> impl Iterator<Item = (Survey, Arc<Sightings>)> {
        self.0
            .iter()
            .filter(|(_, answer)| answer.readers.contains(reader))
            .filter_map(|(survey, answer)| Some((survey.clone(), answer.in_step()?)))
    }

    /// Ends the subscriptions of `reader` that are not in `wanted`.
    pub fn retain(&mut self, reader: &InstanceKey, wanted: &BTreeSet<Survey>) {
        self.0.retain(|survey, answer| {
            if !wanted.contains(survey) {
                answer.readers.remove(reader);
            }
            !answer.readers.is_empty()
        });
    }
}

impl Answer {
    /// The sightings, unless they may be stale.
    fn in_step(&self) -> Option<Arc<Sightings>> {
        (self.sightings.clone()).filter(|_| self.progress.borrow().is_in_step())
    }

    /// Returns whether readers have news.
    fn take_in(&mut self, survey: &Survey, change: Change) -> bool {
        let name = |object: &Object| {
            survey
                .kind
                .clone()
                .object(object.namespace(), object.name())
        };
        let (reference, sighting) = match change {
            Change::Seen(object) => (name(&object), survey.sight(&object)),
            Change::Gone(object) => (name(&object), None),
            Change::Listing => {
                self.listed = Some(Sightings::new());
                watches::begin_list(&self.progress);
                return false;
            }
            Change::Listed => {
                let listed = Arc::new(self.listed.take().unwrap_or_default());
                let before = self.sightings.replace(listed.clone());
                // The first readers are waiting for this very list.
                let has_changed = before.is_some_and(|before| before != listed);
                return watches::end_list(&self.progress, 0) || has_changed;
            }
            Change::Failed(error) => return watches::fail(&self.progress, error),
        };
        if let Some(listed) = &mut self.listed {
            listed.extend(sighting.map(|sighting| (reference, sighting)));
            return false;
        }
        let sightings = self.sightings.get_or_insert_default();
        if sightings.get(&reference) == sighting.as_ref() {
            return false;
        }
        let sightings = Arc::make_mut(sightings);
        match sighting {
            Some(sighting) => sightings.insert(reference, sighting),
            None => sightings.remove(&reference),
        };
        true
    }
}

/// Answers `survey`, and wakes `reader` when the answer changes.
pub(super) async fn read(
    shared: &Arc<Shared>,
    reader: &InstanceKey,
    survey: &Survey,
) -> Result<Arc<Sightings>, ApiError> {
    let resource = shared.resolve(&survey.kind).await?;
    let start = || {
        let stop = CancellationToken::new();
        shared.spawn(follow(
            shared.clone(),
            survey.clone(),
            resource,
            stop.clone(),
        ));
        Answer {
            readers: BTreeSet::new(),
            progress: watch::Sender::default(),
            sightings: None,
            listed: None,
            _watch: stop.drop_guard(),
        }
    };
    let progress = {
        let mut surveys = shared.surveys.lock();
        let answer = surveys.0.entry(survey.clone()).or_insert_with(start);
        answer.readers.insert(reader.clone());
        answer.progress.subscribe()
    };
    watches::listed(progress, &survey.kind, 0).await?;
    // The subscription is gone if the instance has left the shard meanwhile.
    let surveys = shared.surveys.lock();
    let sightings = surveys.0.get(survey).and_then(Answer::in_step);
    sightings.ok_or_else(|| watches::out_of_step(&survey.kind))
}

async fn follow(shared: Arc<Shared>, survey: Survey, resource: Resource, stop: CancellationToken) {
    let mut changes = shared.watch(resource, survey.scope());
    while let Some(Some(change)) = stop.run_until_cancelled(changes.next()).await {
        let readers = {
            let mut surveys = shared.surveys.lock();
            // Once this watch is stopped, an answer to the same survey is another watch's.
            let Some(answer) = surveys.0.get_mut(&survey).filter(|_| !stop.is_cancelled()) else {
                return;
            };
            if !answer.take_in(&survey, change) {
                continue;
            }
            answer.readers.clone()
        };
        shared.update(|shard| {
            for reader in &readers {
                shard.wake(reader, Trigger::Input);
            }
        });
    }
}
