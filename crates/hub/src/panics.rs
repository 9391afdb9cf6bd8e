//! What a panic in one task does to the others.

use tokio::task::JoinError;

/// Passes a task's panic on to its owner. A hub that half works is worse than one that restarts.
pub(crate) fn unwind<T>(ended: Result<T, JoinError>) -> T {
    match ended.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(cancelled)) => std::panic::resume_unwind(Box::new(cancelled)),
    }
}
