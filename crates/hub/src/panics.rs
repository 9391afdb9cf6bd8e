//! What a panic in one task does to the others.

use tokio::task::JoinError;

/// Passes a task's panic on to its owner. A hub that half works is worse than one that restarts.
pub(crate) fn unwind<T>(ended: Result<T, JoinError>) -> T {
    ended.unwrap_or_else(|error| {
        std::panic::resume_unwind(
            error
                .try_into_panic()
                .unwrap_or_else(|error| Box::new(error)),
        )
    })
}
