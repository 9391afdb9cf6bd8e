//! What an instance's last reconciles did and met. It is kept in memory only, for `describe`.

use std::time::Duration;

use fleetward_driver::Blocker;
use jiff::Timestamp;

const RECONCILES: usize = 5;
const BLOCKERS: usize = 20;

/// One reconcile that has ended.
#[derive(Clone, Debug, Default)]
pub struct Reconciled {
    /// When it began.
    pub started_at: Timestamp,
    /// How long it took.
    pub duration: Duration,
    /// What woke the instance.
    pub trigger: &'static str,
    /// How it ended.
    pub outcome: &'static str,
    /// How many writes it sent.
    pub writes: u32,
    /// The error that it met.
    pub error: Option<String>,
    /// Its trace, if that is exported.
    pub trace_id: Option<[u8; 16]>,
}

/// The past of one instance on this worker.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The latest comes first.
    pub reconciles: Vec<Reconciled>,
    /// What held the instance up when a reconcile last came to a readiness.
    pub blockers: Vec<Blocker>,
}

impl History {
    pub(crate) fn add(&mut self, reconciled: Reconciled) {
        self.reconciles.truncate(RECONCILES - 1);
        // Most instances are reconciled once or twice, and there may be thousands.
        self.reconciles.reserve_exact(1);
        self.reconciles.insert(0, reconciled);
    }

    pub(crate) fn set_blockers(&mut self, mut blockers: Vec<Blocker>) {
        blockers.truncate(BLOCKERS);
        blockers.shrink_to_fit();
        self.blockers = blockers;
    }
}
