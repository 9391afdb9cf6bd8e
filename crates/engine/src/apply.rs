//! Applies one child, and clears what would make a plain apply go wrong.

use fleetward_cluster::ApiServer;
use fleetward_driver::{
    Child, Instance, MetadataMatches, Observed, Precondition, Takeover, Update, Validation,
    adoption, fields, patch, reclaim, unsupported_fields,
};
use fleetward_model::{
    ApiError, Cause, FIELD_MANAGER, Object, ObjectRef, Patch, Propagation, Resource,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// The server names one unknown field of each map at a time.
const MAX_FITTINGS: usize = 16;

/// The requests for one child.
pub(crate) struct Target<'a> {
    pub api: &'a ApiServer,
    /// In the version to write.
    pub resource: Resource,
    pub reference: &'a ObjectRef,
    pub instance: &'a Instance,
    /// Whether a request may follow another. None may once the reconcile is to stop.
    pub stop: &'a CancellationToken,
    /// One dry run cannot build on another.
    pub is_dry_run: bool,
}

impl Target<'_> {
    /// Creates `child`, or updates it from the state `live`. `peers` are the instances of this
    /// one's kind, if that is a predecessor's.
    pub async fn apply(
        &self,
        child: &Child,
        live: Option<&Observed>,
        peers: Option<&MetadataMatches>,
    ) -> Result<Object, ApiError> {
        let mut manifest = child.stamp(self.instance).manifest;
        let Some(live) = live else {
            manifest["metadata"]["resourceVersion"] = Patch::CREATE_ONLY.into();
            if let Some(field) = child.policy().initial
                && let Some(value) = child.manifest().get(field)
            {
                manifest[field] = value.clone();
            }
            return self.fit(child, &mut manifest).await;
        };
        manifest["metadata"]["resourceVersion"] = live.resource_version().into();
        // Without the UID, an apply would make a deleted child again.
        manifest["metadata"]["uid"] = live.uid().into();
        if child.is_autoscaled
            && let Some(spec) = manifest["spec"].as_object_mut()
        {
            spec.remove("replicas");
        }
        self.remove_past_owners(live, peers, &mut manifest).await?;
        // Such a child only lacks our marks. The rest of it may be immutable.
        if child.policy().update == Update::Never {
            let marks = json!({ "metadata": manifest["metadata"] });
            return self.send(Patch::Merge(&marks)).await;
        }
        self.update(child, manifest, live).await
    }

    /// Asks whether the API server would create `child`, though an object has its name.
    pub async fn try_creating_again(&self, child: &Child) -> Result<(), ApiError> {
        let (api, namespace) = (self.api.clone().dry_running(), self.namespace());
        let manifest = child.stamp(self.instance).manifest;
        let created = api.create::<IgnoredAny>(&self.resource, namespace, &manifest);
        match created.await {
            // The name is checked last, after validation and admission.
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Takes off the live child what its earlier owners left, and no apply of ours would remove.
    async fn remove_past_owners(
        &self,
        live: &Observed,
        peers: Option<&MetadataMatches>,
        manifest: &mut Value,
    ) -> Result<(), ApiError> {
        let wanted = manifest["metadata"]["ownerReferences"].as_array();
        let is_wanted = |uid: &str| wanted.is_some_and(|it| it.iter().any(|it| it["uid"] == uid));
        let parent =
            (live.controller()).filter(|uid| self.instance.has_owner(uid) && !is_wanted(uid));
        if (parent.is_none() && live.predecessor().is_none()) || self.is_dry_run {
            return Ok(());
        }
        let object = self.read().await?.unwrap_or_default();
        let body = if let Some(parent) = parent {
            let owners = object["metadata"]["ownerReferences"].as_array();
            let others = (owners.into_iter().flatten()).filter(|owner| owner["uid"] != parent);
            Some(json!({ "metadata": { "ownerReferences": others.collect::<Vec<_>>() } }))
        } else {
            peers.and_then(|peers| reclaim::leavings_of_restore(&object, peers))
        };
        if let Some(body) = body {
            self.patch_before(manifest, body).await?;
        }
        Ok(())
    }

    /// Sends a merge patch over the state that `manifest` is to be applied over, and moves that on.
    async fn patch_before(&self, manifest: &mut Value, mut body: Value) -> Result<(), ApiError> {
        let version = &mut manifest["metadata"]["resourceVersion"];
        body["metadata"]["resourceVersion"] = version.clone();
        let patched = self.send(Patch::Merge(&body)).await?;
        *version = patched.resource_version().into();
        Ok(())
    }

    /// Changes who holds a child, from the state `over`, with the merge patch that `change` gives.
    pub async fn remark(
        &self,
        over: &Precondition,
        change: impl FnOnce(&Object) -> Value,
    ) -> Result<Option<Object>, ApiError> {
        let Some(live) = self.get().await? else {
            return Ok(None);
        };
        let mut patch = change(&live);
        patch["metadata"]["resourceVersion"] = over.resource_version.as_str().into();
        self.send(Patch::Merge(&patch)).await.map(Some)
    }

    /// Applies `manifest`. If the child is lenient, what does not fit its kind is taken out of it.
    async fn fit(&self, child: &Child, manifest: &mut Value) -> Result<Object, ApiError> {
        let mut result = self.send(Patch::Apply(manifest)).await;
        for _ in 0..MAX_FITTINGS {
            let is_worth_retrying = child.policy().validation == Validation::Lenient
                && !self.stop.is_cancelled()
                && result.as_ref().is_err_and(|error| {
                    unsupported_fields::strip(manifest, &error.cause.to_string())
                });
            if !is_worth_retrying {
                break;
            }
            result = self.send(Patch::Apply(manifest)).await;
        }
        result
    }

    async fn update(
        &self,
        child: &Child,
        mut manifest: Value,
        live: &Observed,
    ) -> Result<Object, ApiError> {
        let kind = &self.reference.kind;
        let supersedes = child.policy().takeover == Takeover::Supersede && live.is_inherited();
        // Should this read be newer than `live`, the precondition refuses the apply.
        if live.keeps_template(kind, &manifest)
            && !supersedes
            && let Some(live) = self.read().await?
        {
            adoption::keep_template(kind, &mut manifest, &live);
        }
        // Afterwards, this would race with the status writes that the apply sets off, and if it lost,
        // nothing would tell that the previous manager's fields had yet to be removed.
        if live.has_previous_manager
            && (supersedes || !live.is_inherited())
            && let Some(object) = self.read().await?
            && let Some(entries) = adoption::take_over_fields_first(object, self.instance.uid())
        {
            let body = json!({ "metadata": { "managedFields": entries } });
            self.patch_before(&mut manifest, body).await?;
        }
        let applied = match self.fit(child, &mut manifest).await {
            Err(error) if !self.stop.is_cancelled() => {
                let cleared = self.clear_clashes(&manifest, &error).await;
                self.apply_over(&cleared.ok_or(error)?, &mut manifest)
                    .await?
            }
            result => result?,
        };

        let object: Value = applied.decode().unwrap_or_default();
        let inherited =
            adoption::take_over_fields(&object, self.instance.uid(), child.policy().replaces);
        // A takeover removes nothing, unless it is an owner reference. The next edit does.
        let is_done =
            inherited.is_some() && live.is_inherited() && child.is_collected_with(self.instance);
        let has_additions =
            child.policy().update == Update::Exclusive && fields::has_additions(&object);
        let entries =
            inherited.or_else(|| adoption::take_over_spec(&object).filter(|_| has_additions));
        let may_go_on = !self.stop.is_cancelled() && !self.is_dry_run;
        let Some(mut entries) = entries.filter(|_| may_go_on) else {
            return Ok(applied);
        };
        if is_done {
            return self.set_managers(&applied, &entries).await;
        }
        adoption::await_apply(&mut entries);
        let taken = self.set_managers(&applied, &entries).await?;
        self.apply_over(&taken, &mut manifest).await
    }

    /// Takes out of the live child what made the apply of `manifest` invalid, if that is the cause
    /// of `error`. Returns the child as it is then.
    async fn clear_clashes(&self, manifest: &Value, error: &ApiError) -> Option<Object> {
        let Cause::Invalid { fields, .. } = &error.cause else {
            return None;
        };
        let live = self.read().await.ok()??;
        let mut cleared = live.clone();
        for field in fields {
            patch::clear_clash(&mut cleared, manifest, field);
        }
        let mut body = patch::between(&live, &cleared)?;
        body["metadata"]["resourceVersion"] = manifest["metadata"]["resourceVersion"].clone();
        let patched = self.send(Patch::Merge(&body)).await.ok()?;

        // The patch made a second entry of ours, whose fields no later apply could remove.
        let mut object: Value = patched.decode().ok()?;
        let entries = object["metadata"]["managedFields"].as_array_mut()?;
        entries.retain(|entry| entry["manager"] != FIELD_MANAGER || entry["operation"] == "Apply");
        self.set_managers(&patched, entries).await.ok()
    }

    async fn set_managers(&self, over: &Object, entries: &[Value]) -> Result<Object, ApiError> {
        let metadata =
            json!({ "resourceVersion": over.resource_version(), "managedFields": entries });
        self.send(Patch::Merge(&json!({ "metadata": metadata })))
            .await
    }

    async fn apply_over(&self, over: &Object, manifest: &mut Value) -> Result<Object, ApiError> {
        manifest["metadata"]["resourceVersion"] = over.resource_version().into();
        self.send(Patch::Apply(manifest)).await
    }

    fn namespace(&self) -> Option<&str> {
        self.reference.namespace.as_deref()
    }

    pub async fn get(&self) -> Result<Option<Object>, ApiError> {
        let name = &self.reference.name;
        self.api.get(&self.resource, self.namespace(), name).await
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        Ok(self.get().await?.and_then(|object| object.decode().ok()))
    }

    pub async fn send(&self, patch: Patch<'_>) -> Result<Object, ApiError> {
        let (namespace, name) = (self.namespace(), &self.reference.name);
        self.api.patch(&self.resource, namespace, name, patch).await
    }

    pub async fn delete(&self, over: &Precondition, how: Propagation) -> Result<(), ApiError> {
        let over = json!({ "uid": over.uid, "resourceVersion": over.resource_version });
        let (api, namespace, name) = (self.api, self.namespace(), &self.reference.name);
        (api.delete_with(&self.resource, namespace, name, &over, how)).await
    }
}
