//! The calls about rollouts. To a tenant's caller, another's is like one that does not exist.

mod convert;
mod plan;

use std::collections::BTreeMap;

use fleetward_api::{access::Principal, v1};
use fleetward_model::{NAMESPACE, Selector, TenantName};
use fleetward_rollout::{Act, Command, Controller, Error, Key, Rollout, Subject};
use jiff::Timestamp;
use tonic::Status;

pub(super) use self::plan::plan;
use super::{errors::check_reason, selection};
use crate::leader::Leader;

/// One call, which the guard has admitted.
pub(super) struct Call<'a> {
    leader: &'a Leader,
    controller: &'a Controller,
    principal: Principal,
}

impl<'a> Call<'a> {
    pub fn new(leader: &'a Leader, principal: Principal) -> Result<Self, Status> {
        let why = match leader.config.home {
            Some(_) => "rollouts are off, since the hub's --drivers leaves out manifests",
            None => {
                "rollouts are off: start the hub with --home CLUSTER or --home-kubeconfig FILE, to name the cluster that stores them"
            }
        };
        let controller = leader
            .rollouts
            .as_ref()
            .ok_or_else(|| Status::failed_precondition(why))?;
        Ok(Self {
            leader,
            controller,
            principal,
        })
    }

    fn sees(&self, tenant: &TenantName) -> bool {
        self.principal.tenant().is_none_or(|own| own == tenant)
    }

    fn status(&self, key: Option<&Key>, error: &Error) -> Status {
        let mut message = error.to_string();
        match error {
            Error::NotFound => {
                Status::not_found(key.map_or(message, |key| format!("there is no rollout {key}")))
            }
            Error::Invalid(_) | Error::Refused(_) => Status::failed_precondition(message),
            Error::Unavailable(_) | Error::Api(_) => {
                self.principal.screen_error(&mut message);
                Status::unavailable(message)
            }
        }
    }

    /// The rollout of this name, if its namespace is one that the caller sees.
    async fn key(&self, namespace: &str, name: &str) -> Result<Key, Status> {
        if name.is_empty() || [namespace, name].iter().any(|it| it.contains('/')) {
            return Err(Status::invalid_argument(
                "name is required, and neither it nor namespace may have a slash",
            ));
        }
        let key = Key {
            namespace: if namespace.is_empty() {
                NAMESPACE
            } else {
                namespace
            }
            .into(),
            name: name.into(),
        };
        match self.controller.tenant_of(&key).await {
            Ok(tenant) if self.sees(&tenant) => Ok(key),
            found => Err(self.status(Some(&key), &found.err().unwrap_or(Error::NotFound))),
        }
    }

    fn clusters(&self, name: &str, labels: &str) -> Result<Selector, Status> {
        selection::resolve(
            &self.leader.fleet,
            &self.principal,
            Selector::of_clusters(name, labels),
        )
    }

    /// `rollout`, with those of its clusters that `listed` selects.
    fn show(&self, rollout: &Rollout, listed: Option<&Selector>) -> v1::Rollout {
        let mut shown = convert::rollout(rollout, listed);
        self.principal.screen_error(&mut shown.error);
        shown
    }

    pub async fn list(
        &self,
        request: &v1::ListRolloutsRequest,
    ) -> Result<v1::ListRolloutsResponse, Status> {
        let selector = self.clusters(&request.cluster, &request.cluster_selector)?;
        let is_narrowed = !(request.cluster.is_empty() && request.cluster_selector.is_empty());
        let is_in_namespace =
            |namespace: &str| request.namespace.is_empty() || request.namespace == namespace;
        let all = self
            .controller
            .list()
            .await
            .map_err(|it| self.status(None, &it))?;
        let rollouts = all.iter().filter(|it| {
            let mut clusters = it.view.selected().chain(&it.view.others);
            self.sees(&it.tenant)
                && is_in_namespace(&it.key.namespace)
                && (!is_narrowed || clusters.any(|it| selector.has_cluster(&it.name)))
        });
        let mut left = BTreeMap::<_, Vec<String>>::new();
        for index in self.leader.fleet.select(&selector).indexes {
            for row in index
                .stamped_sets()
                .filter(|it| self.sees(it.tenant) && is_in_namespace(&it.key.namespace))
            {
                let key = (&*row.key.namespace, &*row.key.name);
                if all
                    .binary_search_by(|it| (&*it.key.namespace, &*it.key.name).cmp(&key))
                    .is_err()
                {
                    left.entry((key.0.to_owned(), key.1.to_owned()))
                        .or_default()
                        .push(row.key.cluster.to_string());
                }
            }
        }
        Ok(v1::ListRolloutsResponse {
            rollouts: rollouts.map(|it| self.show(it, None)).collect(),
            left_behind: left
                .into_iter()
                .map(|((namespace, name), clusters)| v1::LeftBehind {
                    namespace,
                    name,
                    clusters,
                })
                .collect(),
        })
    }

    pub async fn get(
        &self,
        request: &v1::GetRolloutRequest,
    ) -> Result<v1::GetRolloutResponse, Status> {
        let key = self.key(&request.namespace, &request.name).await?;
        let selector = self.clusters(&request.cluster, &request.cluster_selector)?;
        if request.consistent {
            self.controller
                .catch_up(&key)
                .await
                .map_err(|it| self.status(Some(&key), &it))?;
        }
        let rollout = self
            .controller
            .get(&key)
            .await
            .map_err(|it| self.status(Some(&key), &it))?;
        Ok(v1::GetRolloutResponse {
            rollout: Some(self.show(&rollout, Some(&selector))),
            revisions: convert::revisions(&rollout),
        })
    }

    /// Returns what `command` did, and the rollout afterwards.
    pub async fn steer(
        &self,
        (namespace, name): (&str, &str),
        command: Command,
        note: &str,
    ) -> Result<(String, Option<v1::Rollout>), Status> {
        check_reason(note)?;
        let key = self.key(namespace, name).await?;
        let act = Act {
            by: self.principal.to_string(),
            at: Timestamp::now(),
            note: note.trim().into(),
        };
        let message = self
            .controller
            .steer(&key, command, act)
            .await
            .map_err(|it| self.status(Some(&key), &it))?;
        tracing::info!(target: "fleetward_audit", caller = %self.principal, rollout = ?key.to_string(), outcome = ?message, "done");
        Ok((
            message,
            self.controller
                .get(&key)
                .await
                .ok()
                .map(|it| self.show(&it, None)),
        ))
    }
}

/// What `request` approves.
pub(super) fn approval(request: &v1::ApproveRolloutRequest) -> Result<Command, Status> {
    let subject = match (&*request.wave, request.drops, request.removals) {
        (wave, false, 0) if !wave.is_empty() => Subject::Wave(wave.into()),
        ("", true, 0) => Subject::Drops,
        ("", false, count @ 1..) => Subject::Removal(count as usize),
        _ => {
            return Err(Status::invalid_argument(
                "give exactly one of wave, drops and removals",
            ));
        }
    };
    Ok(Command::Approve(subject, revision(request.revision)))
}

/// The revision that a request names, if it does.
pub(super) fn revision(number: u32) -> Option<u64> {
    (number > 0).then_some(number.into())
}
