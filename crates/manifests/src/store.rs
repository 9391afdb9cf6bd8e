//! Keeps what a set last applied in Secrets: JSON with a format version, in gzip, cut into parts.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::{Child, Context, Halt, ObjectRef, Observed, artifact::Sha256, digest, gzip};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    kinds::SECRETS,
    memory::{Applied, Provenance},
    objects::MAX_BYTES,
    spec::Rules,
};

const FORMAT: u32 = 1;
const SECRET_TYPE: &str = "fleetward.io/manifests";
const NAME_PREFIX: &str = "fleetward-manifests-";
const KEY: &str = "part";
/// A Secret holds 1 MiB.
const PART_BYTES: usize = 900 << 10;
/// Besides the objects, there are their places and the rules.
const MAX_JSON_BYTES: usize = 2 * MAX_BYTES;

/// All that it takes to apply and repair a set's objects.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    format: u32,
    /// Each with its place.
    pub objects: Vec<(String, Value)>,
    pub rules: Rules,
}

/// Contents, with the form that they have in the cluster.
pub struct Stored {
    pub contents: Contents,
    pub applied: Applied,
    /// In base64.
    parts: Vec<String>,
}

impl Stored {
    pub fn new(objects: Vec<(String, Value)>, rules: Rules, provenance: Provenance) -> Self {
        let contents = Contents {
            format: FORMAT,
            objects,
            rules,
        };
        let compressed =
            gzip::compress(&serde_json::to_vec(&contents).expect("JSON values serialize"));
        let parts: Vec<_> = compressed
            .chunks(PART_BYTES)
            .map(|it| STANDARD.encode(it))
            .collect();
        let applied = Applied {
            provenance,
            digest: Sha256::of(&compressed),
            parts: parts.len(),
            objects: contents.objects.len(),
        };
        Self {
            contents,
            applied,
            parts,
        }
    }

    /// What `applied` stands for, unless a part is missing or has been changed.
    pub fn read(context: &Context<'_>, applied: &Applied) -> Result<Option<Self>, Halt> {
        let parts = live_parts(context, applied)?;
        let decode = || {
            let parts = parts?;
            let decoded = parts.iter().map(|it| STANDARD.decode(it).ok());
            let compressed = decoded.collect::<Option<Vec<_>>>()?.concat();
            let is_whole = Sha256::of(&compressed) == applied.digest;
            let json = is_whole
                .then(|| gzip::expand(&compressed, MAX_JSON_BYTES))?
                .ok()?;
            Some(Self {
                contents: serde_json::from_slice(&json).ok()?,
                applied: applied.clone(),
                parts: parts.into_iter().map(Into::into).collect(),
            })
        };
        Ok(decode())
    }

    /// Whether the cluster has it.
    pub fn exists(&self, context: &Context<'_>) -> Result<bool, Halt> {
        Ok(live_parts(context, &self.applied)?.is_some_and(|it| it == self.parts))
    }

    /// The Secrets that hold it.
    pub fn secrets(&self, context: &Context<'_>) -> Vec<Child> {
        let secret = |(
            ObjectRef {
                namespace, name, ..
            },
            part,
        )| {
            let manifest = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": { "namespace": namespace, "name": name },
                "type": SECRET_TYPE,
                "data": { KEY: part },
            });
            Child::new(manifest).expect("it is named")
        };
        names(context, &self.applied)
            .into_iter()
            .zip(&self.parts)
            .map(secret)
            .collect()
    }
}

/// New contents have new names, so the earlier ones stay whole until they are pruned.
fn names(context: &Context<'_>, applied: &Applied) -> Vec<ObjectRef> {
    let set = context.instance;
    let stem = digest(format!("{}/{}", set.name(), applied.digest));
    let name = |part| {
        SECRETS
            .kind
            .object(set.namespace(), &format!("{NAME_PREFIX}{stem}-{part}"))
    };
    // The record can be edited.
    (0..applied.parts.min(MAX_JSON_BYTES / PART_BYTES + 1))
        .map(name)
        .collect()
}

fn live_parts<'a>(context: &Context<'a>, applied: &Applied) -> Result<Option<Vec<&'a str>>, Halt> {
    let names = names(context, applied);
    context.locate(&names)?;
    let part = |name| Ok(context.existing(name)?.and_then(Observed::facts));
    names.iter().map(part).collect()
}

/// Whether `child` is one of the Secrets.
pub fn is_part(child: &ObjectRef) -> bool {
    child.kind == SECRETS.kind && child.name.starts_with(NAME_PREFIX)
}

/// What the engine must keep of `object`, if it is one of the Secrets.
pub fn facts(object: &Value) -> Option<Value> {
    (object["type"] == SECRET_TYPE).then(|| object["data"][KEY].clone())
}
