//! Why something could not be done for a rollout.

use fleetward_driver::Invalid;
use fleetward_model::ApiError;

/// Why a call, or a step of the controller, has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The home cannot be used just now. It is tried again.
    #[error("{0}")]
    Unavailable(String),
    /// A request to the home failed. After a conflict, all is read again at once.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// There is no rollout of that name.
    #[error("there is no such rollout")]
    NotFound,
    /// The spec is wrong.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The rollout is in no state for that.
    #[error("{0}")]
    Refused(String),
}
