//! Turns a spec into a revision's template: reads what it names, and pins and checks its sources.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::{Invalid, Readiness};
use fleetward_manifests::{
    kinds::SECRETS,
    objects::Objects,
    spec::{self, Origin, Source},
};
use fleetward_model::{
    Object, Reason, Resource, State,
    artifact::{Location, Login, Reach, Request, Sha256},
    digest,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{
    inputs::Inputs,
    session::{Key, Session},
};
use crate::{
    spec::{Policy, Spec},
    state::Revision,
    template::{Content, Template},
};

/// Of the Secrets and ConfigMaps together. Each travels in a Secret, and `spec.secrets` in base64 twice.
const MAX_INPUT_BYTES: usize = 512 << 10;

/// A spec that can be rolled out.
pub(super) struct Resolved {
    pub policy: Policy,
    pub template: Arc<Template>,
    written: String,
}

impl Resolved {
    /// The revision that it makes, if it is new.
    pub fn revision(&self, generation: i64) -> Revision {
        let (digest, written) = (self.template.digest.clone(), self.written.clone());
        Revision {
            digest,
            written,
            generation,
            created_at: Timestamp::now(),
            ..Revision::default()
        }
    }
}

pub(super) struct Resolver {
    pub session: Arc<Session>,
    pub key: Key,
    pub reach: Reach,
    /// The latest revision: the digest of its spec as written, and its template.
    pub latest: Option<(String, Arc<Template>)>,
}

impl Resolver {
    /// The rollout `json`, or what keeps it from being rolled out.
    pub async fn resolve(&self, json: &str, inputs: &mut Inputs) -> Result<Resolved, Readiness> {
        let Spec { policy, declared } = Spec::parse(json)?;
        let written = digest(json!(declared).to_string());
        // So an edit of the waves, or a new leader, follows no tag that has moved, and needs no network.
        let pinned = self
            .latest
            .as_ref()
            .filter(|(earlier, _)| *earlier == written)
            .map(|(_, it)| &it.content);
        let mut content = Content {
            declared,
            ..Content::default()
        };
        let (mut objects, mut sources) = (Objects::default(), content.declared.sources.clone());
        // The Secrets are sources to a set.
        let secrets = content.declared.secrets.iter().map(|it| Source {
            secret: Some(it.clone()),
            ..Source::default()
        });
        let set = spec::Spec {
            resources: content.declared.resources.clone(),
            sources: sources.iter().cloned().chain(secrets).collect(),
            rules: content.declared.rules.clone(),
            ..spec::Spec::default()
        };
        set.check()?;
        for (index, name) in content.declared.secrets.clone().iter().enumerate() {
            read(
                &mut content,
                inputs,
                &format!("spec.secrets[{index}]"),
                &SECRETS,
                name,
            )
            .await?;
        }
        for (index, source) in sources.iter_mut().enumerate() {
            let (field, before) = (Source::field(index), objects.references.len());
            match source.origin(index)? {
                Origin::Local(resource, name) => {
                    let entries = read(&mut content, inputs, &field, &resource, name).await?;
                    objects =
                        off_thread(objects, move |it| it.add_entries(index, &entries)).await?;
                }
                Origin::Remote(location, given) => {
                    let mut login = Login::default();
                    if let Some(secret) = &source.secret_ref {
                        let entries =
                            read(&mut content, inputs, &field, &SECRETS, &secret.name).await?;
                        login = Login::read(&entries, &location)
                            .map_err(|it| Invalid::new("secretRef", it).within(&field))?;
                    }
                    self.admit(&field, &location)?;
                    if let Some(pinned) = pinned {
                        source.clone_from(&pinned.declared.sources[index]);
                        content.listed.push(pinned.listed[index].clone());
                        continue;
                    }
                    let digest;
                    (objects, digest) = self
                        .fetch(
                            objects,
                            index,
                            source,
                            Request {
                                location,
                                digest: given,
                                login,
                                chart: None,
                            },
                        )
                        .await?;
                    *source = source.clone().pinned(digest);
                }
            }
            content.listed.push(objects.references[before..].to_vec());
        }
        content.declared.sources = sources;
        let setting = self.session.setting(&self.key);
        let template = spawn_blocking(|| Template::new(content, setting))
            .await
            .expect("checking does not panic")?;
        let known = self
            .latest
            .as_ref()
            .map(|(_, it)| it)
            .filter(|it| json!(it.content) == json!(template.content));
        Ok(Resolved {
            policy,
            template: known.cloned().unwrap_or_else(|| template.into()),
            written,
        })
    }

    fn admit(&self, field: &str, location: &Location) -> Result<(), Readiness> {
        let why = || {
            format!(
                "{field}: {location} is not among the tenant's `sources` in the hub's --tenants file"
            )
        };
        (self.reach.includes(location).then_some(()))
            .ok_or_else(|| Readiness::new(State::Failed, Reason::Confined, why()))
    }

    async fn fetch(
        &self,
        objects: Objects,
        index: usize,
        source: &Source,
        request: Request,
    ) -> Result<(Objects, Sha256), Readiness> {
        let failed = |why| {
            Readiness::new(
                State::Failed,
                Reason::SourceFailed,
                format!("{}: {why}", Source::field(index)),
            )
        };
        let artifact = self
            .session
            .fetcher
            .fetch(&request, &self.reach)
            .await
            .map_err(failed)?;
        let (digest, source) = (artifact.digest, source.clone());
        Ok((
            off_thread(objects, move |it| {
                it.add_artifact(index, &source, &artifact)
            })
            .await?,
            digest,
        ))
    }
}

/// Parsing megabytes would hold up the hub's heartbeats.
async fn off_thread(
    mut objects: Objects,
    add: impl FnOnce(&mut Objects) -> Result<(), Invalid> + Send + 'static,
) -> Result<Objects, Invalid> {
    spawn_blocking(move || add(&mut objects).map(|()| objects))
        .await
        .expect("parsing does not panic")
}

/// Reads a Secret or a ConfigMap into `content`, and returns its entries.
async fn read(
    content: &mut Content,
    inputs: &mut Inputs,
    field: &str,
    resource: &Resource,
    name: &str,
) -> Result<BTreeMap<String, Vec<u8>>, Readiness> {
    let object: Object = inputs.get(field, resource, name).await?;
    let entries = object.entries(&resource.kind);
    let encoded = entries
        .iter()
        .map(|(key, bytes)| (key.clone(), STANDARD.encode(bytes)))
        .collect();
    if *resource == SECRETS {
        let kind = object.decode::<Value>().unwrap_or_default()["type"]
            .as_str()
            .unwrap_or("Opaque")
            .into();
        content.secrets.insert(name.into(), (kind, encoded));
    } else {
        content.config_maps.insert(name.into(), encoded);
    }
    let all = content
        .secrets
        .values()
        .map(|(_, it)| it)
        .chain(content.config_maps.values());
    if all
        .flat_map(BTreeMap::values)
        .map(|it| it.len() / 4 * 3)
        .sum::<usize>()
        * content.declared.secret_namespaces.len().max(1)
        > MAX_INPUT_BYTES
    {
        let problem = format!(
            "with this, its Secrets and ConfigMaps hold more than {} KiB",
            MAX_INPUT_BYTES >> 10
        );
        return Err(Invalid::new(field, problem).into());
    }
    Ok(entries)
}
