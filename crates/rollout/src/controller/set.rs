//! The requests that one write to a cluster comes to.

use std::collections::BTreeMap;

use fleetward_cluster::ApiServer;
use fleetward_driver::{Secrets, marks::TRACEPARENT, patch};
use fleetward_manifests::{
    kinds::{SECRETS, SET},
    seal,
    spec::OnDelete,
};
use fleetward_model::{ApiError, Cause, Object, Patch, digest};
use fleetward_telemetry::TraceParent;
use serde_json::{Value, json};
use tracing::Span;

use super::session::{Key, Session};
use crate::{
    member::{SetMetadata, Stamp},
    plan::{Change, Write},
    state::Version,
    template::{COPY_PREFIX, Delivery, Entries, Template},
};

/// How often a write may lose its race against the worker's writes to the same set.
const MAX_ATTEMPTS: usize = 8;
const COPY_TYPE: &str = "fleetward.io/copy";
/// On a copy: the digest of its set's name.
const COPY_LABEL: &str = "fleetward.io/copy-for";

/// Fails with a conflict if the set is not as the plan saw it.
pub(super) async fn carry_out(
    session: &Session,
    key: &Key,
    write: &Write,
    template: Option<&Template>,
) -> Result<(), ApiError> {
    let failed = |cause| ApiError::new(format!("write ManifestSet {key}"), cause);
    let api = session.members.api(&write.cluster, &write.identity);
    let api = api.ok_or_else(|| {
        failed(Cause::Unreachable(
            "the hub is not connected to the cluster".into(),
        ))
    })?;
    let set = SetRequests { api, key };
    let (Change::Put(given, _) | Change::Supply(given)) = &write.change else {
        return set.delete(write.over).await;
    };
    let is_home = *write.identity == session.identity;
    let Some(Ok(Delivery { spec, copies })) = template.map(|it| it.deliver(&given.labels, is_home))
    else {
        let message = format!("revision {} cannot be rendered", given.revision);
        return Err(failed(Cause::Invalid {
            message,
            fields: Vec::new(),
        }));
    };
    let written = match &write.change {
        Change::Put(_, stamp) => set.put(write.over, &spec, stamp).await,
        _ if copies.is_empty() => return Ok(()),
        _ => set.read(write.over).await.map(|it| (it, true)),
    };
    // Whatever refused the set may quote it.
    let (live, had_copies) = written.map_err(|error| without_secrets(error, &spec))?;
    if had_copies || !copies.is_empty() {
        set.keep_only(&live, copies).await?;
    }
    Ok(())
}

fn without_secrets(mut error: ApiError, spec: &Value) -> ApiError {
    if let Cause::Invalid { message, .. }
    | Cause::Forbidden(message)
    | Cause::Unavailable { message, .. } = &mut error.cause
    {
        let mut secrets = Secrets::default();
        secrets.find_in(spec);
        *message = secrets.hide(message);
    }
    error
}

/// The annotations of a set with `spec` and `stamp`.
fn annotations(spec: &Value, stamp: &Stamp) -> Value {
    let stamp = Stamp {
        seal: seal::of(spec.clone()),
        ..stamp.clone()
    };
    let mut annotations = json!({ seal::ANNOTATION: json!(stamp).to_string() });
    if let Some(span) = TraceParent::of(&Span::current()) {
        annotations[TRACEPARENT] = span.to_string().into();
    }
    annotations
}

/// The Secret that holds a copy.
pub(super) fn copy(key: &Key, name: &str, entries: &Entries) -> Value {
    let metadata = json!({ "namespace": key.namespace, "name": name, "labels": { COPY_LABEL: digest(&key.name) } });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": COPY_TYPE, "immutable": true, "data": entries })
}

/// The requests for one set.
struct SetRequests<'a> {
    api: ApiServer,
    key: &'a Key,
}

impl SetRequests<'_> {
    /// The set, if it is still in the version `over`.
    async fn read(&self, over: Version) -> Result<Object, ApiError> {
        let live = self
            .api
            .get(&SET, Some(&self.key.namespace), &self.key.name)
            .await?;
        live.filter(|it| SetMetadata::of(it).version == over)
            .ok_or_else(|| self.conflict())
    }

    fn conflict(&self) -> ApiError {
        ApiError::new(
            format!("write ManifestSet {}", self.key),
            Cause::Conflict("it has changed".into()),
        )
    }

    /// Returns the set, and whether it named a copy before.
    async fn put(
        &self,
        over: Version,
        spec: &Value,
        stamp: &Stamp,
    ) -> Result<(Object, bool), ApiError> {
        if over == Version::ABSENT {
            let metadata =
                json!({ "name": self.key.name, "annotations": annotations(spec, stamp) });
            let set = json!({ "apiVersion": SET.api_version(), "kind": SET.kind.kind, "metadata": metadata, "spec": spec });
            return Ok((
                self.api
                    .create(&SET, Some(&self.key.namespace), &set)
                    .await?,
                false,
            ));
        }
        for _ in 0..MAX_ATTEMPTS {
            let live = self.read(over).await?;
            match self.replace(&live, spec, stamp).await {
                Err(error) if error.is_conflict() => {}
                outcome => return Ok((outcome?, live.json().contains(COPY_PREFIX))),
            }
        }
        Err(self.conflict())
    }

    /// An apply would leave the fields that others have added.
    async fn replace(
        &self,
        live: &Object,
        spec: &Value,
        stamp: &Stamp,
    ) -> Result<Object, ApiError> {
        let metadata = json!({ "resourceVersion": live.resource_version(), "annotations": annotations(spec, stamp) });
        let changes = patch::between(&spec_of(live), spec).unwrap_or(json!({}));
        let body = json!({ "metadata": metadata, "spec": changes });
        self.api
            .patch(
                &SET,
                Some(&self.key.namespace),
                &self.key.name,
                Patch::Merge(&body),
            )
            .await
    }

    /// Deletes the set, after telling it to take its objects with it.
    async fn delete(&self, mut over: Version) -> Result<(), ApiError> {
        for _ in 0..MAX_ATTEMPTS {
            let live = self.read(over).await?;
            let (mut spec, stamp) = (
                spec_of(&live),
                SetMetadata::of(&live)
                    .stamp
                    .ok_or_else(|| self.conflict())?,
            );
            spec["onDelete"] = json!(OnDelete::Delete);
            let outcome = if stamp.seal == seal::of(spec.clone()) && spec == spec_of(&live) {
                let over = json!({ "uid": live.uid(), "resourceVersion": live.resource_version() });
                self.api
                    .delete(&SET, Some(&self.key.namespace), &self.key.name, &over)
                    .await
                    .map(|()| None)
            } else {
                self.replace(&live, &spec, &stamp).await.map(Some)
            };
            match outcome {
                Ok(Some(changed)) => over = SetMetadata::of(&changed).version,
                Err(error) if error.is_conflict() => {}
                outcome => return outcome.map(drop),
            }
        }
        Err(self.conflict())
    }

    /// Makes `copies` the only ones of `set`. They come after it, so that they can go with it.
    async fn keep_only(
        &self,
        set: &Object,
        mut copies: BTreeMap<String, Entries>,
    ) -> Result<(), ApiError> {
        let selector = format!("{COPY_LABEL}={}", digest(&self.key.name));
        for live in self
            .api
            .list(&SECRETS, Some(&self.key.namespace), &selector)
            .await?
        {
            let is_its = live.owners().iter().any(|it| it.uid == set.uid());
            if !is_its || copies.remove(live.name()).is_none() {
                let over = json!({ "uid": live.uid() });
                self.api
                    .delete(&SECRETS, Some(&self.key.namespace), live.name(), &over)
                    .await?;
            }
        }
        for (name, entries) in &copies {
            let mut secret = copy(self.key, name, entries);
            let owner = json!({ "apiVersion": SET.api_version(), "kind": SET.kind.kind, "name": set.name(), "uid": set.uid() });
            secret["metadata"]["ownerReferences"] = json!([owner]);
            self.api
                .create::<Object>(&SECRETS, Some(&self.key.namespace), &secret)
                .await?;
        }
        Ok(())
    }
}

fn spec_of(set: &Object) -> Value {
    set.decode::<Value>().unwrap_or_default()["spec"].take()
}
