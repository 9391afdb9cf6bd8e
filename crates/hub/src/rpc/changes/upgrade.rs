//! `Upgrade`: moves instances to this release's defaults, or back.

use fleetward_api::v1::{self, ChangeOutcome, ChangeResult};
use fleetward_driver::{
    Unfinished,
    steer::{self, CrdState, Upgrade},
};
use fleetward_model::{ApiError, Object, control};
use futures::future::join_all;
use tonic::Status;

use super::{
    confirm::selected,
    scope::{ChangeCall, Scope, in_each},
};

/// The instances of one scope that `upgrade` has something to say about.
struct Candidates<'a> {
    scope: &'a Scope<'a>,
    kind: CrdState,
    instances: Vec<(Object, Upgrade)>,
}

pub(crate) async fn upgrade(
    call: &ChangeCall<'_>,
    request: &v1::UpgradeRequest,
) -> Result<v1::UpgradeResponse, Status> {
    let scopes = call.scopes(request.dry_run)?;
    let mut response = v1::UpgradeResponse::default();
    if !request.roll_back_cause.is_empty() {
        let cause = &request.roll_back_cause;
        response.results = in_each(&scopes, |scope| scope.roll_back(cause)).await;
        return Ok(response);
    }
    let mut found = Vec::new();
    let searches = join_all(scopes.iter().map(Candidates::find)).await;
    for (scope, search) in scopes.iter().zip(searches) {
        match search {
            Ok(candidates) => found.extend(candidates),
            Err(error) => response.results.push(scope.failure(&error)),
        }
    }
    response.unfinished = found.iter().flat_map(Candidates::unfinished).collect();
    // What has broken one instance must not go on to the next.
    let is_halted = !response.unfinished.is_empty();
    let upgrades = join_all(found.into_iter().map(|it| it.upgrade(is_halted))).await;
    response.results.extend(upgrades.concat());
    selected(call, &response.results)?;
    Ok(response)
}

impl<'a> Candidates<'a> {
    async fn find(scope: &'a Scope<'a>) -> Result<Option<Self>, ApiError> {
        let Some(kind) = scope.kind().await? else {
            return Ok(None);
        };
        let judge = |object: Object| {
            let upgrade = steer::upgrade(scope.driver, object.clone(), kind)?;
            Some((object, upgrade))
        };
        let instances = scope.selected().await?.into_iter().filter_map(judge);
        Ok(Some(Self {
            scope,
            kind,
            instances: instances.collect(),
        }))
    }

    fn unfinished(&self) -> Vec<v1::UnfinishedUpgrade> {
        let unfinished = self.instances.iter().filter_map(|(object, upgrade)| {
            let failure = match upgrade {
                Upgrade::Due(_, Some(Unfinished::RolledBack(cause))) => cause.clone(),
                Upgrade::Due(_, Some(Unfinished::UnderWay)) => String::new(),
                _ => return None,
            };
            let instance = Some(self.scope.instance(&self.scope.key_of(object)));
            Some(v1::UnfinishedUpgrade { instance, failure })
        });
        unfinished.collect()
    }

    async fn upgrade(self, is_halted: bool) -> Vec<ChangeResult> {
        let Self {
            scope,
            kind,
            instances,
        } = self;
        let (mut due, mut left) = (Vec::new(), Vec::new());
        for (object, upgrade) in instances {
            let (outcome, message) = match upgrade {
                Upgrade::Skipped(why) => (ChangeOutcome::Skipped, why),
                Upgrade::Due(edit, None) if is_halted => (ChangeOutcome::Planned, edit.summary),
                Upgrade::Due(..) => {
                    due.push(object);
                    continue;
                }
            };
            left.push(ChangeResult {
                instance: Some(scope.instance(&scope.key_of(&object))),
                outcome: outcome.into(),
                message,
            });
        }
        let plan = |object| match steer::upgrade(scope.driver, object, kind)? {
            Upgrade::Due(edit, _) => Some(edit),
            Upgrade::Skipped(_) => None,
        };
        [scope.edit_these(due, &plan).await, left].concat()
    }
}

impl Scope<'_> {
    async fn kind(&self) -> Result<Option<CrdState>, ApiError> {
        Ok(self.crd().await?.map(|crd| CrdState {
            control: self.control(&crd),
            is_paused: control::pause_note(&crd).is_some(),
        }))
    }

    async fn roll_back(&self, cause: &str) -> Result<Vec<ChangeResult>, ApiError> {
        let Some(kind) = self.kind().await? else {
            return Ok(Vec::new());
        };
        let plan = |object| steer::roll_back(self.driver, object, kind, cause);
        self.edit_each(&plan).await
    }
}
