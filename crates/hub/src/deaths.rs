//! Finds the instances that kill workers, from what each worker had in flight when it died.
//!
//! Nothing tells a worker that ran out of memory from one that was killed from outside. So one death
//! only makes a suspect, which its next owner decides for alone, and then clears.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use fleetward_model::{Attempt, ClusterName, InstanceKey, Notice, Precautions, Summary, WorkerId};
use fleetward_sharding::ownership::{Presence, WorkerLiveness};

/// An instance is set aside at this many deaths, and at one more for each doubt that it caused them.
const DEATHS_TO_SET_ASIDE: usize = 2;
/// This many recent deaths without the instance are such a doubt: something else kills workers.
const UNRELATED_DEATHS: usize = 3;
/// For how long a death is recent. Kubernetes waits up to five minutes before it restarts a container.
const RECENT: Duration = Duration::from_mins(10);

/// A cancelled decision may still be running beside the next one for its instance. They count once.
type InFlight = BTreeMap<InstanceKey, Attempt>;

#[derive(Clone, Default)]
pub(crate) struct Deaths {
    in_flight: BTreeMap<WorkerId, InFlight>,
    /// On the liveness clock, oldest first.
    recent: VecDeque<Duration>,
    suspects: BTreeMap<InstanceKey, Suspect>,
}

#[derive(Clone, Default)]
struct Suspect {
    uid: String,
    deaths: usize,
    /// The generation of the spec that is set aside.
    set_aside: Option<i64>,
}

impl Deaths {
    /// Takes in what `worker` has in flight. Every stream begins with that.
    pub fn hear(&mut self, worker: &WorkerId, notice: Notice) {
        for key in &notice.cleared {
            self.suspects.remove(key);
        }
        let attempts = notice.attempts.into_iter().map(|it| (it.key.clone(), it));
        self.in_flight.insert(worker.clone(), attempts.collect());
    }

    /// Notes that the end of `worker` is no death.
    pub fn forget(&mut self, worker: &WorkerId) {
        self.in_flight.remove(worker);
    }

    /// Learns what an earlier hub has set aside, from the summary of an instance that says so.
    pub fn recall(&mut self, key: &InstanceKey, summary: &Summary) {
        self.suspects.entry(key.clone()).or_insert(Suspect {
            uid: summary.uid.clone(),
            deaths: DEATHS_TO_SET_ASIDE,
            set_aside: Some(summary.observed_generation),
        });
    }

    /// Takes the workers that `liveness` has lost for dead, and forgets the suspects that are gone.
    pub fn review(&mut self, liveness: &WorkerLiveness, exists: impl Fn(&InstanceKey) -> bool) {
        let is_lost = |worker: &WorkerId, _: &mut _| liveness.presence(worker) == Presence::Lost;
        let dead: Vec<_> = self.in_flight.extract_if(.., is_lost).collect();
        if !dead.is_empty() {
            self.suspects.retain(|key, _| exists(key));
        }
        for (worker, attempts) in dead {
            self.count(&worker, attempts, liveness.now());
        }
    }

    pub fn precautions(&self, cluster: &ClusterName, now: Duration) -> Precautions {
        let suspects = (self.suspects.iter()).filter(|(key, _)| key.cluster == *cluster);
        let suspect = |(_, it): (_, &Suspect)| (it.uid.clone(), it.set_aside);
        Precautions {
            after_death: self.recent.back().is_some_and(|at| now < *at + RECENT),
            suspects: suspects.map(suspect).collect(),
        }
    }

    /// Whether the instance is set aside.
    pub fn has_set_aside(&self, key: &InstanceKey) -> bool {
        (self.suspects.get(key)).is_some_and(|suspect| suspect.set_aside.is_some())
    }

    fn count(&mut self, worker: &WorkerId, attempts: InFlight, now: Duration) {
        self.recent.retain(|at| now < *at + RECENT);
        self.recent.push_back(now);
        let (worker, was_not_alone) = (&worker.name, attempts.len() > 1);
        for (key, attempt) in attempts {
            let suspect = self.suspects.entry(key.clone()).or_default();
            if suspect.uid != attempt.uid {
                *suspect = Suspect {
                    uid: attempt.uid,
                    ..Suspect::default()
                };
            }
            suspect.deaths += 1;
            let deaths = suspect.deaths;
            let others_die_too = self.recent.len() >= deaths + UNRELATED_DEATHS;
            let doubts = usize::from(was_not_alone) + usize::from(others_die_too);
            if deaths >= DEATHS_TO_SET_ASIDE + doubts || suspect.set_aside.is_some() {
                suspect.set_aside = Some(attempt.generation);
                tracing::error!(
                    instance = %key, deaths, %worker,
                    "an instance is set aside, since workers die while they decide for it"
                );
            } else {
                tracing::warn!(instance = %key, deaths, %worker, "a worker died while it decided for an instance");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> InstanceKey {
        InstanceKey::new("east".into(), "Jaeger", "shop", name)
    }

    fn worker() -> WorkerId {
        WorkerId {
            name: "w1".into(),
            incarnation: "1".into(),
        }
    }

    fn in_flight(names: &[&str]) -> Notice {
        let attempt = |name: &&str| Attempt {
            key: key(name),
            uid: (*name).into(),
            generation: 7,
        };
        Notice {
            attempts: names.iter().map(attempt).collect(),
            ..Notice::default()
        }
    }

    /// A liveness in which another process has taken the name of [`worker`].
    fn replaced() -> WorkerLiveness {
        let mut liveness = WorkerLiveness::new(Duration::from_secs(3));
        let successor = WorkerId {
            incarnation: "2".into(),
            ..worker()
        };
        liveness.join(&successor).unwrap();
        liveness
    }

    /// Has a worker die with each of `crashes` in flight, and returns what is then set aside.
    fn set_aside_after(deaths: &mut Deaths, crashes: &[&[&str]]) -> Vec<String> {
        for names in crashes {
            deaths.hear(&worker(), in_flight(names));
            deaths.review(&replaced(), |_| true);
        }
        let suspects = deaths.precautions(&"east".into(), Duration::ZERO).suspects;
        let set_aside = suspects
            .into_iter()
            .filter(|(_, generation)| *generation == Some(7));
        set_aside.map(|(uid, _)| uid).collect()
    }

    #[test]
    fn two_deaths_set_an_instance_aside_and_not_those_that_were_in_flight_beside_it() {
        let deaths = &mut Deaths::default();
        assert!(set_aside_after(deaths, &[&["fatal", "harmless"]]).is_empty());
        assert_eq!(set_aside_after(deaths, &[&["fatal"]]), ["fatal"]);

        let deaths = &mut Deaths::default();
        let together: &[&str] = &["fatal", "harmless"];
        assert!(set_aside_after(deaths, &[together, together]).is_empty());
        assert_eq!(set_aside_after(deaths, &[&["fatal"]]), ["fatal"]);
    }

    #[test]
    fn an_instance_that_is_cleared_between_deaths_is_never_set_aside() {
        let deaths = &mut Deaths::default();
        for _ in 0..300 {
            assert!(set_aside_after(deaths, &[&["busy"]]).is_empty());
            let cleared = vec![key("busy")];
            deaths.hear(
                &worker(),
                Notice {
                    cleared,
                    ..Notice::default()
                },
            );
        }
    }

    #[test]
    fn it_takes_a_death_more_while_something_else_kills_workers() {
        let deaths = &mut Deaths::default();
        assert!(set_aside_after(deaths, &[&[], &[], &[], &["web"], &["web"]]).is_empty());
        assert_eq!(set_aside_after(deaths, &[&["web"]]), ["web"]);
    }

    #[test]
    fn precautions_follow_a_death_for_a_while_and_no_orderly_end() {
        let mut deaths = Deaths::default();
        let is_cautious =
            |deaths: &Deaths, now| deaths.precautions(&"east".into(), now).after_death;
        deaths.hear(&worker(), in_flight(&["web"]));
        deaths.forget(&worker());
        deaths.review(&replaced(), |_| true);
        assert!(!is_cautious(&deaths, Duration::ZERO));

        set_aside_after(&mut deaths, &[&[]]);
        assert!(is_cautious(&deaths, RECENT / 2) && !is_cautious(&deaths, RECENT));
    }
}
