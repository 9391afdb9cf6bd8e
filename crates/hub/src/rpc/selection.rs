//! Turns a caller's filters into what they stand for.

use fleetward_api::access::Principal;
use fleetward_model::{Selector, Unresolved};
use tonic::Status;

use crate::state::Fleet;

/// The part of `selector` that `principal` sees, with its clusters resolved. To a tenant's caller,
/// a cluster that it may not know of is like one that does not exist.
pub(super) fn resolve(
    fleet: &Fleet,
    principal: &Principal,
    selector: Selector,
) -> Result<Selector, Status> {
    let selector = principal.confine(selector)?;
    if selector.cluster.is_empty() && selector.cluster_selector.is_empty() {
        return Ok(selector);
    }
    let (tenancy, statuses, labels) = (fleet.tenancy(), fleet.statuses(), fleet.labels());
    let clusters: Vec<_> = (labels.by_cluster.iter())
        .filter(|(name, _)| statuses.contains_key(*name) && principal.sees_cluster(&tenancy, name))
        .collect();
    selector.resolve(&clusters).map_err(|mut error| {
        let status = match &mut error {
            Unresolved::Invalid(_) => Status::invalid_argument,
            Unresolved::UnknownName(_) | Unresolved::NoMatch(_) => Status::not_found,
            Unresolved::UnknownLabels(_, why) => {
                principal.screen_error(why);
                Status::unavailable
            }
        };
        status(error.to_string())
    })
}
