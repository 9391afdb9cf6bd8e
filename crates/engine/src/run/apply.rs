//! Applies one child, and clears what would make a plain apply go wrong.

use fleetward_cluster::ApiServer;
use fleetward_model::{ApiError, Cause, FIELD_MANAGER, Object, ObjectRef, Patch, Resource};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::reconcile::Pass;
use crate::{
    Child, Observed, Precondition,
    decide::{fields, inherit, marks::KEEP, misfits, patch, reclaim},
    is_volume,
};

/// The server names one unknown field of each map at a time.
const MAX_FITTINGS: usize = 16;

/// The requests for one child.
struct Target<'a> {
    api: &'a ApiServer,
    resource: Resource,
    reference: &'a ObjectRef,
}

impl Pass<'_> {
    /// Creates `child`, or updates it from the state `over`.
    pub(super) async fn apply(
        &self,
        resource: Resource,
        child: &Child,
        over: Option<&Precondition>,
    ) -> Result<Object, ApiError> {
        let reference = child.reference();
        let target = Target {
            api: self.access.to_object(reference)?,
            resource: child.in_its_version(resource),
            reference,
        };
        let mut manifest = child.stamp(&self.instance).manifest;
        manifest["metadata"]["resourceVersion"] = over
            .map_or(Patch::CREATE_ONLY, |over| &over.resource_version)
            .into();
        if let Some(over) = over {
            // Without the UID, an apply would make a deleted child again.
            manifest["metadata"]["uid"] = over.uid.as_str().into();
        } else if let Some(field) = child.policy().initial
            && let Some(value) = child.manifest().get(field)
        {
            manifest[field] = value.clone();
        }
        let live = self
            .world
            .children
            .get(reference)
            .and_then(Option::as_deref);
        let live = live.filter(|_| over.is_some());
        if let Some(live) = live {
            if child.is_autoscaled
                && let Some(spec) = manifest["spec"].as_object_mut()
            {
                spec.remove("replicas");
            }
            self.remove_past_owners(&target, live, &mut manifest)
                .await?;
        }
        match live {
            None => self.fit(&target, child, &mut manifest).await,
            // Such a child only lacks our marks. The rest of it may be immutable.
            Some(_) if child.policy().once => {
                let marks = json!({ "metadata": manifest["metadata"] });
                target.send(Patch::Merge(&marks)).await
            }
            Some(live) => self.update(&target, child, manifest, live).await,
        }
    }

    /// Asks whether the API server would create `child`, though an object has its name.
    pub(super) async fn try_creating_again(&self, child: &Child) -> Result<(), ApiError> {
        let reference = child.reference();
        let resource = child.in_its_version(self.shared.resolve(&reference.kind).await?);
        let api = self.access.to_object(reference)?.clone().dry_running();
        let manifest = child.stamp(&self.instance).manifest;
        let namespace = reference.namespace.as_deref();
        match api
            .create::<IgnoredAny>(&resource, namespace, &manifest)
            .await
        {
            // The name is checked last, after validation and admission.
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Takes off the live child what its earlier owners left, and no apply of ours would remove.
    async fn remove_past_owners(
        &self,
        target: &Target<'_>,
        live: &Observed,
        manifest: &mut Value,
    ) -> Result<(), ApiError> {
        // A kept child is never deleted, so it can have any controller.
        let is_kept = manifest["metadata"]["annotations"][KEEP].is_string();
        let parent = (live.controller())
            .filter(|uid| self.instance.has_owner(uid))
            .filter(|_| !is_kept || is_volume(&target.reference.kind));
        // One dry run cannot build on another.
        if (parent.is_none() && live.predecessor().is_none()) || self.draft.is_some() {
            return Ok(());
        }
        let object = target.read().await?.unwrap_or_default();
        let body = if let Some(parent) = parent {
            let owners = object["metadata"]["ownerReferences"].as_array();
            let others = (owners.into_iter().flatten()).filter(|owner| owner["uid"] != parent);
            Some(json!({ "metadata": { "ownerReferences": others.collect::<Vec<_>>() } }))
        } else {
            reclaim::leavings_of_restore(&object, &*self.peers().await?)
        };
        if let Some(mut body) = body {
            let version = &mut manifest["metadata"]["resourceVersion"];
            body["metadata"]["resourceVersion"] = version.clone();
            let patched = target.send(Patch::Merge(&body)).await?;
            *version = patched.resource_version().into();
        }
        Ok(())
    }

    /// Changes who holds a child, from the state `over`, with the merge patch that `change` gives.
    pub(super) async fn remark(
        &self,
        resource: Resource,
        reference: &ObjectRef,
        over: &Precondition,
        change: impl FnOnce(&Object) -> Value,
    ) -> Result<Option<Object>, ApiError> {
        let api = self.access.to_object(reference)?;
        let Some(live) = api
            .get(&resource, reference.namespace.as_deref(), &reference.name)
            .await?
        else {
            return Ok(None);
        };
        let mut patch = change(&live);
        patch["metadata"]["resourceVersion"] = over.resource_version.as_str().into();
        let target = Target {
            api,
            resource,
            reference,
        };
        target.send(Patch::Merge(&patch)).await.map(Some)
    }

    /// Applies `manifest`. If the child is lenient, what does not fit its kind is taken out of it.
    async fn fit(
        &self,
        target: &Target<'_>,
        child: &Child,
        manifest: &mut Value,
    ) -> Result<Object, ApiError> {
        let mut result = target.send(Patch::Apply(manifest)).await;
        for _ in 0..MAX_FITTINGS {
            let is_worth_retrying = child.policy().lenient
                && !self.job.stop.is_cancelled()
                && result
                    .as_ref()
                    .is_err_and(|error| misfits::shed(manifest, &error.cause.to_string()));
            if !is_worth_retrying {
                break;
            }
            result = target.send(Patch::Apply(manifest)).await;
        }
        result
    }

    async fn update(
        &self,
        target: &Target<'_>,
        child: &Child,
        mut manifest: Value,
        live: &Observed,
    ) -> Result<Object, ApiError> {
        let kind = &target.reference.kind;
        let supersedes = child.policy().supersede && live.is_inherited();
        // Should this read be newer than `live`, the precondition refuses the apply.
        if live.keeps_template(kind, &manifest)
            && !supersedes
            && let Some(live) = target.read().await?
        {
            inherit::keep_template(kind, &mut manifest, &live);
        }
        // Afterwards, this would race with the status writes that the apply sets off, and if it lost,
        // nothing would tell that the maker's fields had yet to be removed.
        if live.has_maker
            && (supersedes || !live.is_inherited())
            && let Some(object) = target.read().await?
            && let Some(entries) = inherit::take_over_fields_first(object, self.instance.uid())
        {
            let version = &mut manifest["metadata"]["resourceVersion"];
            let body =
                json!({ "metadata": { "resourceVersion": version, "managedFields": entries } });
            *version = target
                .send(Patch::Merge(&body))
                .await?
                .resource_version()
                .into();
        }
        let applied = match self.fit(target, child, &mut manifest).await {
            Err(error) if !self.job.stop.is_cancelled() => {
                let cleared = target.clear_clashes(&manifest, &error).await;
                target
                    .apply_over(&cleared.ok_or(error)?, &mut manifest)
                    .await?
            }
            result => result?,
        };

        let object: Value = applied.decode().unwrap_or_default();
        let inherited = inherit::take_over_fields(&object, self.instance.uid());
        // A takeover removes nothing, unless it is an owner reference. The next edit does.
        let is_done =
            inherited.is_some() && live.is_inherited() && child.is_collected_with(&self.instance);
        let has_additions = child.policy().exclusive && fields::has_additions(&object);
        let entries =
            inherited.or_else(|| inherit::take_over_spec(&object).filter(|_| has_additions));
        // One dry run cannot build on another.
        let may_go_on = !self.job.stop.is_cancelled() && self.draft.is_none();
        let Some(mut entries) = entries.filter(|_| may_go_on) else {
            return Ok(applied);
        };
        if is_done {
            return target.set_managers(&applied, &entries).await;
        }
        inherit::await_apply(&mut entries);
        let taken = target.set_managers(&applied, &entries).await?;
        target.apply_over(&taken, &mut manifest).await
    }
}

impl Target<'_> {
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

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        let ObjectRef {
            namespace, name, ..
        } = self.reference;
        let object = self
            .api
            .get(&self.resource, namespace.as_deref(), name)
            .await?;
        Ok(object.and_then(|object| object.decode().ok()))
    }

    async fn send(&self, patch: Patch<'_>) -> Result<Object, ApiError> {
        let ObjectRef {
            namespace, name, ..
        } = self.reference;
        self.api
            .patch(&self.resource, namespace.as_deref(), name, patch)
            .await
    }
}
