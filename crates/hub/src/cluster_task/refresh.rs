//! Decides when to read a cluster's ledger, accounts and role again.
//!
//! Watches tell when someone else changes the ledger or the role, and a worker tells when its account
//! stops working. So a cluster that is well is only asked, now and then, whether it still accepts the hub.

use std::{ops::Range, time::Duration};

use fleetward_cluster::{Change, ledger};
use fleetward_model::{Cause, is_older};
use fleetward_sharding::ownership::Version;
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::time::Instant;

use super::connection::Connection;

/// The intervals vary, or a thousand clusters that were added at once would hold up the hub at once.
const CHECK_INTERVAL: Range<Duration> = Duration::from_secs(40)..Duration::from_secs(50);
const WHILE_WELL: Range<Duration> = Duration::from_mins(25)..Duration::from_mins(35);
const WHILE_UNWELL: Range<Duration> = Duration::from_secs(7)..Duration::from_secs(13);
/// Also keeps two hubs that both lead from undoing each other's writes at full speed.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Another hub that has written the ledger may go on to prepare an account, and be stopped before the
/// ledger tells of that.
const AFTER_OTHERS_WRITE: Duration = Duration::from_mins(1);

/// How a cluster is doing, as far as that decides how often it is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Well,
    Unwell,
    /// A worker says that it cannot reach the cluster, and the hub is to show that it can.
    Suspect,
}

#[derive(Clone, Copy)]
pub(super) enum Watched {
    Ledger,
    Role,
}

pub(super) struct Refreshes {
    changes: SelectAll<BoxStream<'static, (Watched, Change)>>,
    is_in_step: [bool; 2],
    /// The latest version of the ledger that was seen, until it has been compared with the assigner's.
    seen: Option<Version>,
    is_requested: bool,
    /// When someone else was last seen to have written the ledger.
    disturbed_at: Option<Instant>,
    last: Instant,
    /// Where in its range the present interval is, from 0 to 1.
    jitter: f64,
    check_at: Instant,
}

impl Default for Refreshes {
    fn default() -> Self {
        Self {
            changes: SelectAll::new(),
            is_in_step: [false; 2],
            seen: None,
            is_requested: false,
            disturbed_at: None,
            last: Instant::now(),
            jitter: rand::random(),
            check_at: Instant::now() + rand::random_range(CHECK_INTERVAL),
        }
    }
}

impl Refreshes {
    /// Watches through `connection` from now on.
    pub fn watch(&mut self, connection: &Connection) {
        let ledger = ledger::watch(&connection.api).map(|it| (Watched::Ledger, it));
        let role = (connection.accounts.watch_role()).map(|it| (Watched::Role, it));
        self.changes = [ledger.boxed(), role.boxed()].into_iter().collect();
        self.is_in_step = [false; 2];
    }

    /// Whether there are watches, in step or not.
    pub fn is_watching(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The next event, for [`take_in`](Self::take_in). `None` if nothing is being watched.
    pub async fn next(&mut self) -> Option<(Watched, Change)> {
        self.changes.next().await
    }

    pub fn take_in(&mut self, (watched, change): (Watched, Change)) {
        let is_in_step = &mut self.is_in_step[watched as usize];
        match (watched, change) {
            (_, Change::Listing) => *is_in_step = false,
            (_, Change::Listed) => (*is_in_step, self.is_requested) = (true, true),
            (_, Change::Failed(error)) => {
                self.is_requested |= std::mem::take(is_in_step);
                // An account without this right would only be refused again, every few seconds.
                if matches!(error.cause, Cause::Forbidden(_)) {
                    self.changes.clear();
                }
            }
            (Watched::Ledger, Change::Seen(it)) => self.saw(Version(it.resource_version().into())),
            (_, Change::Seen(_) | Change::Gone(_)) => self.request(),
        }
    }

    /// Takes in that the ledger has had this version. Most are the hub's own writes.
    pub fn saw(&mut self, version: Version) {
        if (self.seen.as_ref()).is_none_or(|seen| !is_older(&version.0, &seen.0)) {
            self.seen = Some(version);
        }
    }

    pub fn request(&mut self) {
        self.is_requested = true;
    }

    /// Requests a refresh if a version was seen that `known`, the assigner's, does not account for.
    /// No write may be under way.
    pub fn compare(&mut self, known: Option<&Version>) {
        let is_news =
            |seen: Version| known.is_none_or(|it| seen != *it && !is_older(&seen.0, &it.0));
        self.is_requested |= self.seen.take().is_some_and(is_news);
    }

    /// Notes that someone else has written the ledger.
    pub fn disturb(&mut self) {
        self.disturbed_at = Some(Instant::now());
    }

    /// When the next refresh is due.
    pub fn due_at(&self, condition: Condition) -> Instant {
        let within =
            |it: Range<Duration>| it.start + it.end.saturating_sub(it.start).mul_f64(self.jitter);
        let is_calm = self.is_in_step == [true; 2]
            && self
                .disturbed_at
                .is_none_or(|it| self.last > it + AFTER_OTHERS_WRITE);
        self.last
            + match condition {
                _ if self.is_requested => SHORTEST_INTERVAL,
                Condition::Suspect => SHORTEST_INTERVAL,
                Condition::Well if is_calm => within(WHILE_WELL),
                Condition::Well | Condition::Unwell => within(WHILE_UNWELL),
            }
    }

    /// Notes that a refresh begins.
    pub fn begin(&mut self, now: Instant) {
        (self.is_requested, self.last, self.jitter) = (false, now, rand::random());
    }

    /// When to ask next whether the cluster accepts the hub. Open watches do not show that.
    pub fn check_at(&self) -> Instant {
        self.check_at
    }

    /// Whether to ask now. If so, the next time is planned.
    pub fn take_check(&mut self, now: Instant) -> bool {
        let is_due = now >= self.check_at;
        if is_due {
            self.check_at = now + rand::random_range(CHECK_INTERVAL);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ledger_that_the_hub_did_not_write_brings_a_refresh_forward() {
        let mut refreshes = Refreshes::default();
        let interval = |it: &Refreshes| it.due_at(Condition::Well) - it.last;
        assert!(WHILE_UNWELL.contains(&interval(&refreshes)));
        for watched in [Watched::Ledger, Watched::Role] {
            refreshes.take_in((watched, Change::Listed));
        }
        for (seen, is_news) in [("9", false), ("10", false), ("11", true)] {
            refreshes.begin(Instant::now());
            refreshes.saw(Version(seen.into()));
            refreshes.compare(Some(&Version("10".into())));
            assert_eq!(
                !WHILE_WELL.contains(&interval(&refreshes)),
                is_news,
                "{seen}"
            );
        }
    }
}
