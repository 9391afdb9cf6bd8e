//! What a spec would do, for `fleetward rollout plan`. It stores nothing.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_driver::{Readiness, Secrets};
use fleetward_manifests::{
    kinds::{ROLLOUT, SET},
    seal,
};
use fleetward_model::{ClusterName, Reason, State as Health, labels::Labels};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{
    error::Error,
    inputs::Inputs,
    resolve::Resolver,
    session::{Key, Session, refusal},
    set::copy,
    store::Store,
};
use crate::{
    plan::{Input, Memory, plan},
    state::State,
    template::{Delivery, Template},
    view::{Phase, View},
};

/// A spec, as it would be rolled out now.
pub struct Preview {
    /// The rollout in the moment after the spec is applied.
    pub view: View,
    /// Whether the spec makes a new revision.
    pub is_new: bool,
    key: Key,
    template: Arc<Template>,
    /// Each cluster's labels, and whether it is the home.
    clusters: BTreeMap<ClusterName, (Arc<Labels>, bool)>,
}

/// What one cluster would get.
pub struct Draft {
    /// Its values as JSON, without those that are named like secrets.
    pub values: String,
    /// Its set, and then the Secrets that the set reads.
    pub objects: Vec<Value>,
}

impl Preview {
    /// Of the rollout `json`, or else of the stored one.
    pub(super) async fn of(
        session: &Arc<Session>,
        key: &Key,
        json: Option<String>,
    ) -> Result<Self, Error> {
        let tenancy = session.members.tenancy();
        let tenant = session.tenant(&tenancy, key);
        let refused = |why: Readiness| Error::Refused(why.message);
        refusal(tenant, &key.namespace).map_or(Ok(()), |it| Err(refused(it)))?;
        let json = match json {
            Some(json) => json,
            None => session
                .api
                .get(&ROLLOUT, Some(&key.namespace), &key.name)
                .await?
                .ok_or(Error::NotFound)?
                .json()
                .into(),
        };
        let (state, mut templates) = Store::new(session.api.clone(), key)
            .load(&session.setting(key))
            .await?;
        let latest = state.as_ref().map(State::latest);
        let resolver = Resolver {
            session: session.clone(),
            key: key.clone(),
            reach: tenant.sources(),
            latest: latest
                .and_then(|it| Some((it.written.clone(), templates.get(&it.digest)?.clone()))),
        };
        let mut inputs = Inputs::new(session.api.clone(), &key.namespace);
        let resolved = resolver
            .resolve(&json, &mut inputs)
            .await
            .map_err(refused)?;
        let (revision, template) = (resolved.revision(0), resolved.template);
        let is_new = latest.is_none_or(|it| it.digest != template.digest);
        templates.insert(template.digest.clone(), template.clone());
        let mut state = match state {
            Some(mut state) => {
                state.accept(resolved.policy, revision);
                state
            }
            None => State::new(String::new(), resolved.policy, revision),
        };
        let clusters = session.clusters(&tenancy, key);
        let known = clusters.iter().filter_map(|it| {
            let is_home = it.identity.as_deref() == Some(&session.identity);
            Some((it.name.clone(), (it.labels.clone().ok()?, is_home)))
        });
        let known = known.collect();
        let planning = spawn_blocking(move || {
            // The hold keeps it from showing clusters as if they had been written to.
            let hold = Readiness::new(Health::Progressing, Reason::Queued, "");
            let input = Input {
                clusters: &clusters,
                templates: &templates,
                hold: Some(&hold),
                is_deleted: false,
                now: Timestamp::now(),
            };
            plan(&input, &mut state, &mut Memory::default()).view
        });
        let view = planning
            .await
            .map_err(|_| Error::Unavailable("the planner panicked".into()))?;
        if (view.phase, view.reason) == (Phase::Halted, Reason::InvalidSpec) {
            return Err(Error::Refused(view.message));
        }
        Ok(Self {
            view,
            is_new,
            key: key.clone(),
            template,
            clusters: known,
        })
    }

    /// What `cluster` would get, or why it would get nothing.
    pub fn draft(&self, cluster: &ClusterName) -> Result<Draft, String> {
        let (labels, is_home) = self
            .clusters
            .get(cluster)
            .ok_or("its labels are not known")?;
        let Delivery { spec, copies } = self
            .template
            .deliver(labels, *is_home)
            .map_err(|it| it.to_string())?;
        let (mut secrets, values) = (Secrets::default(), self.template.values(labels));
        secrets.find_in(&values);
        secrets.find_in(&spec);
        let stamp = json!({ "seal": seal::of(spec.clone()) }).to_string();
        let Key { namespace, name } = &self.key;
        let metadata = json!({ "namespace": namespace, "name": name, "annotations": { seal::ANNOTATION: stamp } });
        let set = json!({ "apiVersion": SET.api_version(), "kind": SET.kind.kind, "metadata": metadata, "spec": spec });
        let copies = copies
            .iter()
            .map(|(name, entries)| copy(&self.key, name, entries));
        Ok(Draft {
            values: secrets.hide(&values.to_string()),
            objects: [set].into_iter().chain(copies).collect(),
        })
    }
}
