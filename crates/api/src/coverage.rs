//! Words for an answer that lacks some clusters, which the hub and its clients share.

const CLUSTERS_NAMED: usize = 3;

/// Says that the instances of these clusters are not counted, if there are any such clusters.
pub fn explain_uncounted(clusters: &[String]) -> Option<String> {
    let (named, others) = clusters.split_at(clusters.len().min(CLUSTERS_NAMED));
    let subject = match (named, others.len()) {
        ([], _) => return None,
        ([only], _) => format!("cluster {only} is"),
        (_, 0) => format!("clusters {} are", named.join(", ")),
        (_, more) => format!("clusters {} and {more} more are", named.join(", ")),
    };
    Some(format!(
        "{subject} not counted, so instances there may be missing; \
         `fleetward get clusters` says why"
    ))
}
