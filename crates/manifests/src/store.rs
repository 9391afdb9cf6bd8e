//! Keeps what an instance last applied in Secrets: JSON with a format version, in gzip, cut into parts.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::{
    Child, Context, Halt, NAMESPACE, ObjectRef, Observed, artifact::Sha256, digest, gzip,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{kinds::SECRETS, objects::MAX_BYTES};

const FORMAT: u32 = 1;
const SECRET_TYPE: &str = "fleetward.io/manifests";
const NAME_PREFIX: &str = "fleetward-manifests-";
const KEY: &str = "part";
/// A Secret holds 1 MiB.
const PART_BYTES: usize = 900 << 10;
/// Besides the objects, there are their places and the rules.
const MAX_JSON_BYTES: usize = 2 * MAX_BYTES;

/// What a record says of stored contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Whoever may edit the namespace's Secrets could otherwise forge them.
    digest: Sha256,
    /// How many Secrets they take.
    parts: usize,
}

#[derive(Serialize, Deserialize)]
struct Versioned<C> {
    format: u32,
    contents: C,
}

/// Contents, with the form that they have in the cluster.
pub struct Stored<C> {
    /// What is kept.
    pub contents: C,
    /// What finds it again.
    pub receipt: Receipt,
    /// In base64.
    parts: Vec<String>,
}

impl<C: Serialize + DeserializeOwned> Stored<C> {
    /// Contents that are yet to be stored.
    pub fn new(contents: C) -> Self {
        let json = serde_json::to_vec(&Versioned {
            format: FORMAT,
            contents: &contents,
        });
        let compressed = gzip::compress(&json.expect("JSON values serialize"));
        let parts: Vec<_> = compressed
            .chunks(PART_BYTES)
            .map(|it| STANDARD.encode(it))
            .collect();
        let receipt = Receipt {
            digest: Sha256::of(&compressed),
            parts: parts.len(),
        };
        Self {
            contents,
            receipt,
            parts,
        }
    }

    /// What `receipt` stands for, unless a part is missing or has been changed.
    pub fn read(context: &Context<'_>, receipt: Receipt) -> Result<Option<Self>, Halt> {
        Ok(Self::decode(receipt, &receipt.read_parts(context)?))
    }

    /// As [`read`](Self::read), but a reconcile decodes it once for all its decisions.
    pub fn read_shared(context: &Context<'_>, receipt: Receipt) -> Result<Option<Arc<Self>>, Halt>
    where
        C: Send + Sync + 'static,
    {
        let parts = receipt.read_parts(context)?;
        let decode = || Self::decode(receipt, &parts).map(Arc::new);
        Ok(Option::clone(
            &context.memoize(format!("stored {receipt:?}"), decode),
        ))
    }

    fn decode(receipt: Receipt, parts: &[Vec<u8>]) -> Option<Self> {
        let compressed = Some(parts.concat()).filter(|it| Sha256::of(it) == receipt.digest)?;
        let json = gzip::expand(&compressed, MAX_JSON_BYTES).ok()?;
        let Versioned { contents, .. } = serde_json::from_slice(&json).ok()?;
        Some(Self {
            contents,
            receipt,
            parts: parts.iter().map(|it| STANDARD.encode(it)).collect(),
        })
    }

    /// Whether the cluster has it.
    pub fn exists(&self, context: &Context<'_>) -> Result<bool, Halt> {
        let names = self.receipt.names(context);
        context.locate(&names)?;
        for (name, part) in names.iter().zip(&self.parts) {
            if context.existing(name)?.and_then(Observed::facts) != Some(digest(part)) {
                return Ok(false);
            }
        }
        Ok(true)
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
        self.receipt
            .names(context)
            .into_iter()
            .zip(&self.parts)
            .map(secret)
            .collect()
    }
}

impl Receipt {
    /// Those that exist.
    fn read_parts(&self, context: &Context<'_>) -> Result<Vec<Vec<u8>>, Halt> {
        let mut parts = Vec::new();
        for name in self.names(context) {
            let entries = context.read(&name)?.map(|it| it.entries(&SECRETS.kind));
            parts.extend(entries.and_then(|mut it| it.remove(KEY)));
        }
        Ok(parts)
    }

    /// Of its Secrets. New contents have new names, so the earlier ones stay whole until they are pruned.
    pub fn names(&self, context: &Context<'_>) -> Vec<ObjectRef> {
        let owner = context.instance;
        let stem = digest(format!("{}/{}/{}", owner.kind(), owner.name(), self.digest));
        let name = |part| {
            SECRETS.kind.object(
                owner.namespace().or(Some(NAMESPACE)),
                &format!("{NAME_PREFIX}{stem}-{part}"),
            )
        };
        // The record can be edited.
        (0..self.parts.min(MAX_JSON_BYTES / PART_BYTES + 1))
            .map(name)
            .collect()
    }
}

/// Whether `child` is one of the Secrets.
pub fn is_part(child: &ObjectRef) -> bool {
    child.kind == SECRETS.kind && child.name.starts_with(NAME_PREFIX)
}

/// What the engine must keep of `object`, if it is one of the Secrets.
pub fn facts(object: &Value) -> Option<Value> {
    (object["type"] == SECRET_TYPE)
        .then(|| digest(object["data"][KEY].as_str().unwrap_or_default()).into())
}
