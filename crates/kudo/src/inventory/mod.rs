//! What plans last applied, from which drift is repaired.
//!
//! Rendering again would not give it: templates can be random, and an OperatorVersion can be edited
//! or deleted. It may hold passwords, so it is kept in a Secret. A step's objects are entered before
//! they are applied, and taken out before they are deleted.

mod encoding;
mod recover;
mod repair;
pub mod restored;

use std::{collections::BTreeMap, sync::LazyLock};

use fleetward_driver::{Child, Context, Halt, ObjectRef, Observed};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::{recover::recover, repair::repair};
use crate::{
    kinds,
    memory::{Accepted, NewerFormat},
};

const SECRET_TYPE: &str = "fleetward.io/kudo-inventory";
const NAME_PREFIX: &str = "fleetward-kudo-";
const KEY: &str = "inventory.json.gz";

/// Decorated manifests, by the name of their object.
pub type Manifests = BTreeMap<ObjectRef, Value>;

/// What one Instance's plans last applied.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// Counts the changes.
    pub revision: u64,
    /// Decides the random values in templates, so that they stay the same while a plan runs.
    pub seed: [u8; 32],
    /// A copy, since replacing the Instance loses its record.
    pub accepted: Option<Accepted>,
    /// Without Jobs, which are never run again. Null stands for a manifest that did not fit.
    pub objects: Manifests,
}

/// An inventory as it is in the cluster.
pub struct Stored {
    pub inventory: Inventory,
    encoded: String,
}

impl Stored {
    /// The instance's inventory, or else its predecessor's. One that is damaged counts as lost.
    pub fn read(context: &Context<'_>) -> Result<Result<Option<Self>, NewerFormat>, Halt> {
        let secret = secret(context);
        context.locate([&secret])?;
        if let Some(encoded) = context.child(&secret)?.and_then(Observed::facts::<&str>) {
            return Ok(encoding::decode(encoded));
        }
        let Some(uid) = context.record.predecessors.last() else {
            return Ok(Ok(None));
        };
        let earlier = context.input(secret_of(context, uid))?;
        Ok(earlier.map_or(Ok(None), restored::decode))
    }
}

impl Inventory {
    pub fn new(context: &Context<'_>) -> Self {
        static PROCESS_KEY: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
        // The first value of the generator is public, as a plan's UID.
        let (_, mut seed): (u128, _) = context.rng().random();
        if context.instance.is_terminating() {
            // Garbage collection can take the Secret first, and would take another. So this seed is
            // never stored, yet must stay the same between reconciles, and secret, unlike the UID.
            let keyed = Sha256::new_with_prefix(*PROCESS_KEY);
            seed = keyed.chain_update(context.instance.uid()).finalize().into();
        }
        Self {
            seed,
            ..Self::default()
        }
    }

    /// The Secret that holds this in place of `stored`, at a revision after `known` if they differ.
    pub fn secret(&self, context: &Context<'_>, stored: Option<&Stored>, known: u64) -> Child {
        let changed = |stored: &Stored| {
            // What had to be left out would otherwise look new each time.
            stored.inventory != *self && stored.inventory != encoding::fit(self.clone()).inventory
        };
        let encoded = match stored {
            Some(stored) if !changed(stored) => stored.encoded.clone(),
            _ => {
                let mut next = self.clone();
                next.revision = self.revision.max(known).saturating_add(1);
                encoding::fit(next).encoded
            }
        };
        let secret = secret(context);
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "namespace": secret.namespace, "name": secret.name },
            "type": SECRET_TYPE,
            "data": { KEY: encoded },
        });
        Child::new(manifest).expect("it is named")
    }
}

/// Named by the UID, so that a later Instance of the same name does not take it for its own.
pub fn secret(context: &Context<'_>) -> ObjectRef {
    secret_of(context, context.instance.uid())
}

/// The Secret of the Instance that has, or had, this UID.
pub fn secret_of(context: &Context<'_>, uid: &str) -> ObjectRef {
    kinds::SECRET.object(context.instance.namespace(), &format!("{NAME_PREFIX}{uid}"))
}

/// What the engine must keep of a Secret for [`Stored::read`].
pub fn facts(secret: &Value) -> Value {
    if secret["type"] == SECRET_TYPE {
        secret["data"][KEY].clone()
    } else {
        Value::Null
    }
}
