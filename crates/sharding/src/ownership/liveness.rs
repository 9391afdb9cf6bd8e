//! Which workers are alive, as far as one hub can tell.

use std::{collections::BTreeMap, time::Duration};

use fleetward_model::{Incarnation, WorkerId, WorkerName};

/// How long a worker whose stream closed has to open another.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// How long workers have when the fault is more likely on the hub's side: it has just started, or
/// most of them vanished together.
const OUTAGE_GRACE: Duration = Duration::from_secs(10);
/// A longer gap between ticks means that the hub itself stood still and could hear nobody.
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// A name under which this many processes start within [`LOOP_WINDOW`] is restarting in a loop.
const LOOP_STARTS: usize = 3;
const LOOP_WINDOW: Duration = Duration::from_secs(30);
/// For how long such a worker must stay up to be trusted again.
const PROBATION: Duration = Duration::from_secs(10);

/// Whether a worker process is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Its stream is open, and not silent.
    Connected,
    /// It may still come back, so its slots stay.
    Away,
    /// It did not come back in time, so it can be fenced.
    Lost,
}

/// A worker of this name is connected already.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("another worker named {0} is connected; give each worker its own --name")]
pub struct NameTaken(WorkerName);

#[derive(Clone, Debug)]
struct Entry {
    incarnation: Incarnation,
    stream_open: bool,
    heard: Duration,
    lost_at: Duration,
    /// It has had its extra time for this absence.
    has_had_grace: bool,
}

/// The workers that have joined this hub. Times are on its own clock; see [`now`](Self::now).
#[derive(Clone, Debug)]
pub struct WorkerLiveness {
    timeout: Duration,
    now: Duration,
    workers: BTreeMap<WorkerName, Entry>,
    /// When a worker first came back. Those that only a ledger knows are expected from then on.
    first_return: Option<Duration>,
    /// The processes that have started lately, oldest first. They outlast their entries.
    starts: Vec<(WorkerName, Duration)>,
}

impl WorkerLiveness {
    /// Knows no worker yet. A worker is lost after `timeout` of silence.
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            now: Duration::ZERO,
            workers: BTreeMap::new(),
            first_return: None,
            starts: Vec::new(),
        }
    }

    /// For how long the hub has been running. Time that it spent paused does not count.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Lets time pass. Call it several times a second.
    pub fn tick(&mut self, elapsed: Duration) {
        self.now += elapsed.min(LONGEST_TICK);
        let (now, patience) = (self.now, self.timeout / 2);
        let is_missing = |entry: &Entry| !entry.stream_open || entry.heard + patience < now;
        let expected = self.workers.values_mut().filter(|it| it.lost_at > now);
        let (missing, present): (Vec<_>, Vec<_>) = expected.partition(|it| is_missing(it));
        if missing.len() >= 2 && missing.len() > present.len() {
            for entry in missing {
                entry.lost_at = entry.lost_at.max(entry.heard + OUTAGE_GRACE);
            }
        }
    }

    /// Notes that `worker` opened its first stream. It replaces an earlier run that is not connected.
    pub fn join(&mut self, worker: &WorkerId) -> Result<(), NameTaken> {
        self.open_stream(worker)?;
        self.starts.retain(|(_, at)| self.now < *at + LOOP_WINDOW);
        self.starts.push((worker.name.clone(), self.now));
        Ok(())
    }

    /// Whether the worker keeps restarting. Each run may be back in time, yet get nothing done.
    pub fn is_looping(&self, name: &WorkerName) -> bool {
        let mut starts = self.starts.iter().filter(|(started, _)| started == name);
        let is_recent = |(_, at): &(_, Duration)| self.now < *at + PROBATION;
        starts.clone().count() >= LOOP_STARTS && starts.next_back().is_some_and(is_recent)
    }

    fn open_stream(&mut self, worker: &WorkerId) -> Result<(), NameTaken> {
        if self.workers.get(&worker.name).is_some_and(|entry| {
            entry.incarnation != worker.incarnation
                && self.presence_of(entry) == Presence::Connected
        }) {
            return Err(NameTaken(worker.name.clone()));
        }
        let entry = Entry {
            incarnation: worker.incarnation.clone(),
            stream_open: true,
            heard: self.now,
            lost_at: self.now + self.timeout,
            has_had_grace: false,
        };
        self.workers.insert(worker.name.clone(), entry);
        Ok(())
    }

    /// As [`join`](Self::join), for a process that has had a stream before, to any hub.
    ///
    /// If it finds nobody else connected, it is the hub that was out of reach, and for however long.
    /// The others are then about to follow, and must not be fenced in favour of the first one back.
    pub fn rejoin(&mut self, worker: &WorkerId) -> Result<(), NameTaken> {
        self.open_stream(worker)?;
        self.first_return.get_or_insert(self.now);
        let is_connected = |entry: &&Entry| self.presence_of(entry) == Presence::Connected;
        if self.workers.values().filter(is_connected).count() == 1 {
            for (name, entry) in &mut self.workers {
                if *name != worker.name && !std::mem::replace(&mut entry.has_had_grace, true) {
                    entry.lost_at = entry.lost_at.max(self.now + OUTAGE_GRACE);
                }
            }
        }
        Ok(())
    }

    /// Notes a sign of life on a worker's stream.
    pub fn heard(&mut self, name: &WorkerName) {
        if let Some(entry) = self.workers.get_mut(name) {
            entry.heard = self.now;
            entry.lost_at = self.now + self.timeout;
        }
    }

    /// Notes that a worker's stream closed.
    pub fn closed(&mut self, name: &WorkerName) {
        if let Some(entry) = self.workers.get_mut(name) {
            entry.stream_open = false;
            // A silent worker that was given longer keeps that time.
            if entry.lost_at <= entry.heard + self.timeout {
                entry.lost_at = entry.lost_at.min(self.now + RECONNECT_GRACE);
            }
        }
    }

    /// Drops a worker that owns nothing and is gone.
    pub fn remove(&mut self, name: &WorkerName) {
        self.workers.remove(name);
    }

    /// Whether `worker` is alive. It may be one that only a ledger knows.
    pub fn presence(&self, worker: &WorkerId) -> Presence {
        let expected_until = self.first_return.unwrap_or_default() + OUTAGE_GRACE.max(self.timeout);
        match self.workers.get(&worker.name) {
            Some(entry) if entry.incarnation == worker.incarnation => self.presence_of(entry),
            None if self.now < expected_until => Presence::Away,
            _ => Presence::Lost,
        }
    }

    fn presence_of(&self, entry: &Entry) -> Presence {
        if self.now >= entry.lost_at {
            Presence::Lost
        } else if entry.stream_open && self.now < entry.heard + self.timeout {
            Presence::Connected
        } else {
            Presence::Away
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Presence::*, *};

    fn id(name: &str, incarnation: &str) -> WorkerId {
        WorkerId {
            name: name.into(),
            incarnation: incarnation.into(),
        }
    }

    fn liveness_of(names: &[&str]) -> WorkerLiveness {
        let mut liveness = WorkerLiveness::new(Duration::from_secs(3));
        for name in names {
            liveness.join(&id(name, "1")).unwrap();
        }
        liveness
    }

    /// Lets time pass, in which only `alive` send heartbeats, and returns the presence of `a`.
    fn after(liveness: &mut WorkerLiveness, millis: u64, alive: &[&str]) -> Presence {
        for _ in 0..millis / 100 {
            liveness.tick(Duration::from_millis(100));
            for name in alive {
                liveness.heard(&(*name).into());
            }
        }
        liveness.presence(&id("a", "1"))
    }

    #[test]
    fn a_silent_worker_is_lost_after_the_timeout() {
        let mut liveness = liveness_of(&["a", "b", "c"]);
        assert_eq!(after(&mut liveness, 2900, &["b", "c"]), Connected);
        assert_eq!(after(&mut liveness, 100, &["b", "c"]), Lost);
    }

    #[test]
    fn a_closed_stream_has_one_second_to_come_back() {
        let mut liveness = liveness_of(&["a", "b"]);
        liveness.closed(&"a".into());
        assert_eq!(after(&mut liveness, 900, &["b"]), Away);
        assert_eq!(after(&mut liveness, 100, &["b"]), Lost);
        liveness.join(&id("a", "1")).unwrap();
        assert_eq!(after(&mut liveness, 0, &[]), Connected);
    }

    #[test]
    fn workers_that_vanish_together_have_ten_seconds_even_once_most_are_back() {
        let mut liveness = liveness_of(&["a", "b", "c"]);
        liveness.closed(&"a".into());
        liveness.closed(&"b".into());
        assert_eq!(after(&mut liveness, 2000, &["c"]), Away);
        liveness.join(&id("b", "1")).unwrap();
        assert_eq!(after(&mut liveness, 7900, &["b", "c"]), Away);
        assert_eq!(after(&mut liveness, 100, &["b", "c"]), Lost);
    }

    #[test]
    fn a_hub_that_was_paused_or_cut_off_loses_nobody() {
        let mut liveness = liveness_of(&["a", "b"]);
        liveness.tick(Duration::from_mins(10));
        assert_eq!(after(&mut liveness, 0, &[]), Connected);
        assert_eq!(after(&mut liveness, 5000, &[]), Away);
    }

    #[test]
    fn a_new_hub_waits_for_the_workers_that_its_ledgers_name() {
        let mut liveness = liveness_of(&["b"]);
        assert_eq!(after(&mut liveness, 9900, &["b"]), Away);
        assert_eq!(after(&mut liveness, 100, &["b"]), Lost);
    }

    #[test]
    fn a_name_passes_to_a_new_process_only_when_the_old_one_is_gone() {
        let mut liveness = liveness_of(&["a"]);
        assert_eq!(liveness.join(&id("a", "2")), Err(NameTaken("a".into())));
        liveness.closed(&"a".into());
        liveness.join(&id("a", "2")).unwrap();
        assert_eq!(liveness.presence(&id("a", "1")), Lost);
    }

    #[test]
    fn the_first_worker_back_from_a_long_outage_buys_the_others_time_but_only_once() {
        for known in [&["a", "b"][..], &[]] {
            let mut liveness = liveness_of(known);
            assert_eq!(after(&mut liveness, 60_000, &[]), Lost);
            liveness.rejoin(&id("b", "1")).unwrap();
            assert_eq!(after(&mut liveness, 9900, &["b"]), Away);
            liveness.closed(&"b".into());
            liveness.rejoin(&id("b", "1")).unwrap();
            assert_eq!(after(&mut liveness, 100, &["b"]), Lost);
        }
    }

    #[test]
    fn a_new_worker_takes_over_from_a_lost_one_at_once() {
        let mut liveness = liveness_of(&["a"]);
        assert_eq!(after(&mut liveness, 3000, &[]), Lost);
        liveness.join(&id("b", "1")).unwrap();
        assert_eq!(after(&mut liveness, 0, &[]), Lost);
    }
}
