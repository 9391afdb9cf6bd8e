//! The errors that several calls share.

use fleetward_api::coverage::explain_uncounted;
use fleetward_model::Selector;
use tonic::Status;

pub(super) fn no_instance(selector: &Selector) -> Status {
    Status::not_found(format!("there is no instance with {selector}"))
}

/// That the hub knows of no match proves nothing of a cluster that is not counted.
pub(super) fn no_match(selector: &Selector, uncounted: &[String]) -> Status {
    not_counted(uncounted).unwrap_or_else(|| no_instance(selector))
}

pub(super) fn not_counted(clusters: &[String]) -> Option<Status> {
    explain_uncounted(clusters).map(Status::unavailable)
}

pub(super) fn hub_stopping() -> Status {
    Status::unavailable("the hub is stopping")
}

/// Checks why a caller pauses something. Others will read it in a status.
pub(super) fn check_reason(reason: &str) -> Result<(), Status> {
    const MAX_CHARS: usize = 200;
    if reason.chars().count() > MAX_CHARS || reason.contains(char::is_control) {
        return Err(Status::invalid_argument(format!(
            "reason: it must be one line of at most {MAX_CHARS} characters"
        )));
    }
    Ok(())
}
