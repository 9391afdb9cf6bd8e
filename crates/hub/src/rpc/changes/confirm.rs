//! Waits for owners to confirm a change, and warns of the instances that it has not reached.

use std::time::Duration;

use fleetward_api::v1::{ChangeOutcome, ChangeResult};
use fleetward_model::{InstanceKey, State, Summary};
use tokio::time::{Instant, sleep};
use tonic::Status;

use super::scope::ChangeCall;
use crate::{leader::Leader, rpc::errors::no_instance};

/// How long owners get to end the reconciles under way, and to report the new state.
const MAX_WAIT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(25);
const NAMED_IN_A_WARNING: usize = 3;

/// The selected instances, without those whose change has failed.
pub(super) fn selected(
    call: &ChangeCall<'_>,
    results: &[ChangeResult],
) -> Result<Vec<InstanceKey>, Status> {
    let mut keys = call.leader.fleet.select(&call.selector).keys();
    if keys.is_empty() && results.is_empty() && !call.is_whole_kind() {
        return Err(no_instance(&call.selector));
    }
    let failures = results
        .iter()
        .filter(|it| it.outcome() == ChangeOutcome::Failed);
    for failed in failures.filter_map(|it| Some(it.instance.as_ref()?.key())) {
        let is_in_kind =
            |key: &InstanceKey| (&key.cluster, &key.kind) == (&failed.cluster, &failed.kind);
        keys.retain(|key| *key != failed && !(failed.name.is_empty() && is_in_kind(key)));
    }
    Ok(keys)
}

/// Takes instances out of `keys` as they become settled, for as long as any has a live owner.
pub(super) async fn settle(
    leader: &Leader,
    keys: &mut Vec<InstanceKey>,
    is_settled: impl Fn(&Summary) -> bool,
) {
    let give_up_at = Instant::now() + MAX_WAIT;
    loop {
        let mut is_awaited = false;
        keep_keys(leader, keys, |it| {
            is_awaited |= !is_settled(it) && it.state != State::Unknown;
            !is_settled(it)
        });
        if !is_awaited || Instant::now() >= give_up_at {
            return;
        }
        sleep(CHECK_INTERVAL).await;
    }
}

pub(super) fn warning(text: &str, keys: &[InstanceKey]) -> Option<String> {
    let named = keys
        .iter()
        .take(NAMED_IN_A_WARNING)
        .map(ToString::to_string);
    let more = keys.len().saturating_sub(NAMED_IN_A_WARNING);
    let names: Vec<_> = named
        .chain((more > 0).then(|| format!("and {more} more")))
        .collect();
    (!keys.is_empty()).then(|| format!("{text} {}", names.join(", ")))
}

/// Keeps the instances that still exist and pass `test`.
pub(super) fn keep_keys(
    leader: &Leader,
    keys: &mut Vec<InstanceKey>,
    mut test: impl FnMut(&Summary) -> bool,
) {
    keys.retain(|key| leader.fleet.read_row(key, |row| test(row.summary)) == Some(true));
}
