//! Keeps a rollout's state and templates in Secrets in the home's `fleetward-system`.
//!
//! Each holds JSON with a format version, in gzip. They are found by the rollout's name and not its
//! UID, so that they are still its own after a restore from backup.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_cluster::ApiServer;
use fleetward_driver::Invalid;
use fleetward_manifests::kinds::SECRETS;
use fleetward_model::{NAMESPACE, Object, Patch, digest, gzip};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{error::Error, session::Key};
use crate::{
    state::State,
    template::{Setting, Template, Templates},
};

const FORMAT: u32 = 1;
const SECRET_TYPE: &str = "fleetward.io/rollout";
/// On each Secret: the digest of the rollout's namespace and name.
const LABEL: &str = "fleetward.io/rollout-state";
/// On each Secret, for people: that namespace and name.
const ANNOTATION: &str = "fleetward.io/rollout-name";
const KEY: &str = "json.gz";
/// A Secret holds 1 MiB.
const MAX_COMPRESSED_BYTES: usize = 1000 << 10;
const MAX_JSON_BYTES: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    body: Option<T>,
}

pub(super) struct Store {
    api: ApiServer,
    key: Key,
    id: String,
    /// Of the state's Secret, as it was last read or written.
    version: Option<String>,
}

impl Store {
    pub fn new(api: ApiServer, key: &Key) -> Self {
        Self {
            api,
            key: key.clone(),
            id: digest(key.to_string()),
            version: None,
        }
    }

    fn name(&self) -> String {
        format!("fleetward-rollout-{}", self.id)
    }

    fn name_of(&self, template: &str) -> String {
        format!("{}-{template}", self.name())
    }

    async fn list(&self) -> Result<Vec<Object>, Error> {
        let selector = format!("{LABEL}={}", self.id);
        Ok(self.api.list(&SECRETS, Some(NAMESPACE), &selector).await?)
    }

    /// Whether someone else has written the state since it was loaded.
    pub async fn has_changed(&self) -> Result<bool, Error> {
        let live = self
            .api
            .get(&SECRETS, Some(NAMESPACE), &self.name())
            .await?;
        Ok(live.as_ref().map(Object::resource_version) != self.version.as_deref())
    }

    /// The state, if there is one, and those of its templates that are still there.
    pub async fn load(
        &mut self,
        setting: &Arc<Setting>,
    ) -> Result<(Option<State>, Templates), Error> {
        let secrets = self.list().await?;
        let find = |name: String| secrets.iter().find(|it| it.name() == name);
        let live = find(self.name());
        let state: Option<State> = live.map(decode).transpose()?;
        let mut templates = Templates::new();
        for revision in state.iter().flat_map(|it| &it.revisions) {
            let content = find(self.name_of(&revision.digest))
                .map(decode)
                .transpose()?;
            if let Some(mut template) =
                content.and_then(|it| Template::new(it, setting.clone()).ok())
            {
                // A later release may come to another digest for the same content.
                template.digest.clone_from(&revision.digest);
                templates.insert(revision.digest.clone(), template.into());
            }
        }
        self.version = live.map(|it| it.resource_version().into());
        Ok((state, templates))
    }

    /// Replaces the state that was loaded, or fails with a conflict.
    pub async fn save(&mut self, state: &State) -> Result<(), Error> {
        let too_large =
            || Error::Refused("its state does not fit in a Secret; select fewer clusters".into());
        let (name, mut secret) = (
            self.name(),
            self.secret(&self.name(), state).ok_or_else(too_large)?,
        );
        let saved: Object = match &self.version {
            None => self.api.create(&SECRETS, Some(NAMESPACE), &secret).await?,
            Some(version) => {
                secret["metadata"]["resourceVersion"] = version.as_str().into();
                self.api
                    .patch(&SECRETS, Some(NAMESPACE), &name, Patch::Merge(&secret))
                    .await?
            }
        };
        self.version = Some(saved.resource_version().into());
        Ok(())
    }

    /// Stores `template`, which must come before a state that names it.
    pub async fn add(&self, template: &Template) -> Result<(), Error> {
        let too_large = || {
            Invalid::new(
                "spec",
                "with its Secrets and ConfigMaps, it is larger than 1 MiB even compressed",
            )
        };
        let mut secret = self
            .secret(&self.name_of(&template.digest), &template.content)
            .ok_or_else(too_large)?;
        secret["immutable"] = true.into();
        match self
            .api
            .create::<Object>(&SECRETS, Some(NAMESPACE), &secret)
            .await
        {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Deletes what `state` does not name. With no state, that is everything.
    pub async fn prune(&self, state: Option<&State>) -> Result<(), Error> {
        let templates = state
            .iter()
            .flat_map(|it| &it.revisions)
            .map(|it| self.name_of(&it.digest));
        let kept: Vec<String> = templates.chain(state.map(|_| self.name())).collect();
        let secrets = self.list().await?;
        // If someone else has written the state, they may have added a template too.
        if secrets
            .iter()
            .find(|it| it.name() == self.name())
            .map(Object::resource_version)
            != self.version.as_deref()
        {
            return Ok(());
        }
        for secret in secrets
            .iter()
            .filter(|it| !kept.iter().any(|name| name == it.name()))
        {
            let over = json!({ "uid": secret.uid(), "resourceVersion": secret.resource_version() });
            self.api
                .delete(&SECRETS, Some(NAMESPACE), secret.name(), &over)
                .await?;
        }
        Ok(())
    }

    /// `None` if it does not fit.
    fn secret(&self, name: &str, body: &impl Serialize) -> Option<Value> {
        let json = serde_json::to_vec(&Stored {
            format: FORMAT,
            body: Some(body),
        })
        .expect("it has only JSON's types");
        let compressed = gzip::compress(&json);
        (json.len() <= MAX_JSON_BYTES && compressed.len() <= MAX_COMPRESSED_BYTES).then(|| json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "labels": { LABEL: self.id }, "annotations": { ANNOTATION: self.key.to_string() } },
            "type": SECRET_TYPE,
            "data": { KEY: STANDARD.encode(compressed) },
        }))
    }
}

fn decode<T: DeserializeOwned>(secret: &Object) -> Result<T, Error> {
    let name = secret.name();
    let compressed = secret
        .entries(&SECRETS.kind)
        .remove(KEY)
        .unwrap_or_default();
    let json = gzip::expand(&compressed, MAX_JSON_BYTES).unwrap_or_default();
    let format = serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&json).map(|it| it.format);
    if format.is_ok_and(|it| it > FORMAT) {
        return Err(Error::Refused(format!(
            "a later release stored Secret {NAMESPACE}/{name}: upgrade Fleetward"
        )));
    }
    let body = serde_json::from_slice::<Stored<T>>(&json)
        .ok()
        .and_then(|it| it.body);
    body.ok_or_else(|| Error::Refused(format!("Secret {NAMESPACE}/{name} is damaged; restore it, or delete it to do without what it held")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{member::Stamp, template::Content};

    fn secret(stored: &Value) -> Object {
        let data = STANDARD.encode(gzip::compress(stored.to_string().as_bytes()));
        serde_json::from_str(
            &json!({ "metadata": { "name": "s" }, "data": { KEY: data } }).to_string(),
        )
        .unwrap()
    }

    fn reads_whole<T: Serialize + DeserializeOwned>(body: &Value) {
        let read: T = decode(&secret(&json!({ "format": 1, "body": body }))).unwrap();
        assert_eq!(json!(read), *body);
    }

    #[test]
    fn format_1_opens_whole() {
        let stored: Value = serde_json::from_str(include_str!("formats/1.json")).unwrap();
        reads_whole::<State>(&stored["state"]);
        reads_whole::<Content>(&stored["content"]);
        reads_whole::<Stamp>(&stored["stamp"]);
    }

    #[test]
    fn a_later_format_and_a_damaged_secret_are_refused() {
        for (format, advice) in [(FORMAT + 1, "upgrade Fleetward"), (FORMAT, "is damaged")] {
            let refusal =
                decode::<State>(&secret(&json!({ "format": format, "body": {} }))).unwrap_err();
            assert!(refusal.to_string().contains(advice), "{refusal}");
        }
    }
}
