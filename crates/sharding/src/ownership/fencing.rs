//! Why an account is fenced.

use fleetward_model::{Account, WorkerId};

/// An account that a ledger has newly marked as being revoked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fencing {
    /// The account.
    pub account: Account,
    /// Whose it was, if it was a member.
    pub worker: Option<WorkerId>,
    /// Why it must go.
    pub cause: FencingCause,
}

/// Why an account must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FencingCause {
    /// Its worker did not come back in time.
    Lost,
    /// Its worker is alive, and has not acknowledged a release in time.
    Unacknowledged,
    /// It or its binding is gone.
    Unbindable,
    /// The ledger has gone back in time.
    LedgerRestored,
    /// It exists, and the ledger does not list it.
    Stray,
    /// Its worker has given it up.
    Retired,
    /// Its worker owns no slot, and is to get none.
    Unused,
    /// The cluster leaves the fleet.
    ClusterRemoved,
    /// It was marked when this hub read the ledger.
    Inherited,
}

impl FencingCause {
    /// Whether it happens in a fleet where nothing has failed.
    pub fn is_routine(self) -> bool {
        !matches!(
            self,
            Self::Lost | Self::Unacknowledged | Self::Unbindable | Self::LedgerRestored
        )
    }

    /// The cause, for people.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Lost => "its worker is lost",
            Self::Unacknowledged => "its worker has not released its slots in time",
            Self::Unbindable => "it or its binding has been deleted",
            Self::LedgerRestored => "the ledger was deleted, or has gone back in time",
            Self::Stray => "the ledger does not list it",
            Self::Retired => "its worker has given it up",
            Self::Unused => "its worker has no slots left in this cluster",
            Self::ClusterRemoved => "the cluster leaves the fleet",
            Self::Inherited => "the ledger already had it marked",
        }
    }
}
