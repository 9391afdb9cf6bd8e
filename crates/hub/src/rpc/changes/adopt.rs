//! `Adopt`: makes instances Fleetward's that another operator has run so far.

use std::{collections::BTreeMap, time::Duration};

use fleetward_api::v1::{self, ChangeOutcome, ChangeResult};
use fleetward_cluster::webhooks::{self, Webhook};
use fleetward_driver::{Operator, steer};
use fleetward_model::{
    ApiError, InstanceKey, Object,
    control::{ADOPTED, Control, FORMAT, RELEASED},
};
use futures::{StreamExt, future::join_all, stream};
use serde_json::json;
use tokio::time::sleep;
use tonic::Status;

use super::{
    confirm::{selected, warning},
    scope::{ChangeCall, Scope, in_each, in_turn},
};
use crate::{leader::Leader, rpc::inspect};

const DRY_RUNS_AT_ONCE: usize = 8;
/// For all dry runs together. A warning names the instances that are not reached in this time.
const DRY_RUNS_DEADLINE: Duration = Duration::from_mins(2);

pub(crate) async fn adopt(
    call: &ChangeCall<'_>,
    dry_run: bool,
) -> Result<v1::AdoptResponse, Status> {
    let planning = call.scopes(true)?;
    let mut results = in_each(&planning, Scope::adopt).await;
    selected(call, &results)?;
    let (failures, unchecked) = foresee_failures(call.leader, &results).await;
    if !dry_run {
        // Children come before their parents, which then find them served.
        results = in_turn(&call.scopes(false)?, Scope::adopt).await;
    }

    let mut warnings = Vec::new();
    for result in &mut results {
        let key = result.instance.as_ref().map(v1::Instance::key);
        if let Some((key, why)) = key.and_then(|key| failures.get_key_value(&key)) {
            warnings.push(format!("{key} fails once adopted: {why}"));
            result.message = format!("{}; it fails once adopted: {why}", result.message);
        }
    }
    let text = "no owner has checked what adoption leads to for";
    warnings.extend(warning(text, &unchecked));
    // An operator's webhooks are for its whole API group, so one of its kinds speaks for all.
    let mut replaced: Vec<_> = planning
        .iter()
        .filter(|it| it.driver.info.operator != Operator::Stays)
        .rev()
        .collect();
    replaced.dedup_by(|a, b| a.has_driver_of(b));
    let of_webhooks = join_all(replaced.into_iter().rev().map(Scope::webhook_warnings)).await;
    warnings.extend(of_webhooks.concat());
    Ok(v1::AdoptResponse { results, warnings })
}

/// Has each planned instance's owner reconcile it as a dry run, as if it were adopted. Returns why
/// each would fail that would, and the instances for which nobody has answered.
async fn foresee_failures(
    leader: &Leader,
    plan: &[ChangeResult],
) -> (BTreeMap<InstanceKey, String>, Vec<InstanceKey>) {
    let planned = plan
        .iter()
        .filter(|it| it.outcome() == ChangeOutcome::Planned);
    let mut keys: Vec<_> = planned
        .filter_map(|it| Some(it.instance.as_ref()?.key()))
        .collect();
    keys.retain(|key| !key.name.is_empty());
    let dry_runs = stream::iter(keys.clone()).map(|key| async move {
        let diff = inspect::diff(leader, &key, None).await;
        let failure = match diff.state() {
            v1::State::Unknown => return None,
            v1::State::Failed => Some(diff.message),
            _ => Some(diff.error).filter(|error| !error.is_empty()),
        };
        Some((key, failure))
    });
    let answers = dry_runs
        .buffer_unordered(DRY_RUNS_AT_ONCE)
        .take_until(sleep(DRY_RUNS_DEADLINE));
    let answers: BTreeMap<_, _> = answers.flat_map(stream::iter).collect().await;
    keys.retain(|key| !answers.contains_key(key));
    let failures = answers
        .into_iter()
        .filter_map(|(key, why)| Some((key, why?)));
    (failures.collect(), keys)
}

impl Scope<'_> {
    async fn adopt(&self) -> Result<Vec<ChangeResult>, ApiError> {
        let Some(crd) = self.crd().await? else {
            return Ok(Vec::new());
        };
        let control = self.control(&crd);
        let plan = |object| steer::adoption(self.driver, object, control);
        let mut results = self.edit_each(&plan).await?;
        if control != Control::Managed && self.call.is_whole_kind() {
            let adopted = self.adopt_kind(&crd).await;
            results.extend(adopted.unwrap_or_else(|error| vec![self.failure(&error)]));
        }
        Ok(results)
    }

    async fn adopt_kind(&self, crd: &Object) -> Result<Vec<ChangeResult>, ApiError> {
        let is_ours = fleetward_model::crd::is_ours(crd);
        let annotations = json!({ ADOPTED: (!is_ours).then_some(FORMAT), RELEASED: null });
        let mut results = vec![self.annotate(crd, annotations).await?];
        // Under our own CRD no adoption is needed, and one would outlast an operator's arrival.
        if is_ours && !self.dry_run {
            let plan = |object| steer::forget_adoption(&object);
            let edited = self.edit_each(&plan).await?.into_iter();
            results.extend(edited.filter(|it| it.outcome() == ChangeOutcome::Failed));
        }
        Ok(results)
    }

    async fn webhook_warnings(&self) -> Vec<String> {
        let is_due = self.call.principal.is_fleet_wide();
        let Some(api) = self.api.as_ref().filter(|_| is_due) else {
            return Vec::new();
        };
        let (cluster, kind) = (&self.cluster, self.driver.resource().kind);
        let warning = |webhook: Webhook| {
            let (name, configuration, kind) = (webhook.name, webhook.configuration, &kind.kind);
            let danger = if webhook.fails_closed {
                format!("once that is stopped, no {kind} can be created or updated")
            } else {
                "while that runs, it goes on changing objects".into()
            };
            format!(
                "{cluster}: the webhook {name} in {configuration} is the old operator's, and {danger}; \
                 remove the webhook"
            )
        };
        // An operator that may stay also installs webhooks for other purposes, which go on running.
        let is_obsolete =
            |it: &Webhook| it.has_rule || self.driver.info.operator != Operator::MayStay;
        match webhooks::of_group(api, &kind.group).await {
            Ok(found) => found.into_iter().filter(is_obsolete).map(warning).collect(),
            Err(error) => vec![format!(
                "{cluster}: the old operator may have left webhooks: {error}"
            )],
        }
    }
}
