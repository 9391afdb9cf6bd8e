//! When an instance is reconciled again, if no event wakes it first.

use std::time::{Duration, Instant};

use fleetward_driver::reconcile::ChangeSet;
use fleetward_model::Backoff;
use jiff::Timestamp;

const AFTER_ERROR: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));

/// A request that the server calls invalid is mostly so for good. But an admission policy answers
/// the same way, and nothing tells the instance when that is lifted.
const SHORTEST_AFTER_REJECTION: Duration = Duration::from_secs(5);
const LONGEST_AFTER_REJECTION: Duration = Duration::from_mins(4);

/// So that a driver which keeps naming a time in the past cannot spin.
const SHORTEST_TIMER: Duration = Duration::from_secs(1);
/// Timers run on the monotonic clock, which stands still while the machine is suspended.
const LONGEST_TIMER: Duration = Duration::from_hours(6);

/// How an instance's latest reconciles have failed.
#[derive(Default)]
pub(crate) struct Retries {
    /// In a row.
    failures: u32,
    failing_since: Option<Instant>,
    rejected_since: Option<Instant>,
}

impl Retries {
    /// Takes in a reconcile that has just ended, and returns how long it is until the next.
    /// `jitter` is from 0 to 1.
    pub fn after(&mut self, changes: &ChangeSet, now: Instant, jitter: f64) -> Option<Duration> {
        self.rejected_since = changes
            .is_rejected
            .then(|| self.rejected_since.unwrap_or(now));
        if let Some(at_least) = changes.retry {
            self.failures = self.failures.saturating_add(1);
            self.failing_since.get_or_insert(now);
            return Some(AFTER_ERROR.delay(self.failures, jitter).max(at_least));
        }
        (self.failures, self.failing_since) = (0, None);

        // This goes by time and not by count, since events bring reconciles that are rejected too.
        let rejection = self.rejected_since.map(|since| {
            let delay = (now - since) / 2;
            let delay = delay.clamp(SHORTEST_AFTER_REJECTION, LONGEST_AFTER_REJECTION);
            delay.mul_f64(1.0 - jitter / 2.0)
        });
        let timer = changes.wake_at.map(|time| {
            let delay = Duration::try_from(time.duration_since(Timestamp::now()));
            (delay.unwrap_or_default()).clamp(SHORTEST_TIMER, LONGEST_TIMER)
        });
        rejection.into_iter().chain(timer).min()
    }

    /// Whether the latest reconcile met an error that may pass by itself.
    pub fn is_backing_off(&self) -> bool {
        self.failures > 0
    }

    /// Whether the latest reconcile is to be tried again.
    pub fn is_due(&self) -> bool {
        self.is_backing_off() || self.rejected_since.is_some()
    }

    /// For how long every reconcile has failed.
    pub fn failing_for(&self) -> Duration {
        (self.failing_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Makes the next delays short again.
    pub fn hasten(&mut self) {
        self.failures = self.failures.min(1);
    }

    /// Counts no time before now as failing or rejected.
    pub fn restart_clocks(&mut self) {
        (self.failing_since, self.rejected_since) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rejected() -> ChangeSet {
        ChangeSet {
            is_rejected: true,
            ..ChangeSet::default()
        }
    }

    #[test]
    fn a_rejection_is_tried_again_within_a_minute_at_first_and_at_least_every_five() {
        let (mut retries, mut now) = (Retries::default(), Instant::now());
        // Reconciles that events bring do not lengthen the wait.
        for _ in 0..100 {
            assert!(retries.after(&rejected(), now, 0.0).unwrap() < Duration::from_mins(1));
        }
        let delays = [(); 50].map(|()| {
            let delay = retries.after(&rejected(), now, 0.0).unwrap();
            now += delay;
            delay
        });
        assert!(delays.is_sorted());
        assert!((Duration::from_mins(1)..Duration::from_mins(5)).contains(&delays[49]));
        assert_eq!(retries.after(&ChangeSet::default(), now, 0.0), None);
        assert_eq!(retries.after(&rejected(), now, 0.0), Some(delays[0]));
    }

    #[test]
    fn a_rejection_does_not_put_off_a_drivers_timer() {
        let changes = ChangeSet {
            wake_at: Some(Timestamp::UNIX_EPOCH),
            ..rejected()
        };
        let delay = Retries::default().after(&changes, Instant::now(), 0.0);
        assert_eq!(delay, Some(SHORTEST_TIMER));
    }
}
