//! Spares what another set lists.
//!
//! A set normally has its claim on such an object by the time the first one drops it, and the
//! engine then passes it on. This covers the moments in which it does not have it yet.

use std::collections::BTreeSet;

use fleetward_driver::{Context, Halt, MetadataQuery, Object, ObjectRef, Query};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{kinds, listing, memory::Dropped};

/// A parent moves an object by editing two sets, in either order. So what one drops stays this long.
const GRACE: SignedDuration = SignedDuration::from_secs(3);

impl Dropped {
    /// `earlier` if it is about the current spec, and otherwise now.
    pub fn since(earlier: Option<Self>, context: &Context<'_>) -> Self {
        let (generation, at) = (context.instance.generation(), context.now);
        earlier
            .filter(|earlier| earlier.generation == generation && earlier.at <= at)
            .unwrap_or(Self { generation, at })
    }

    pub fn end_of_grace(self) -> Timestamp {
        self.at.checked_add(GRACE).unwrap_or(self.at)
    }
}

/// Whether there is a set besides this one, which is not being deleted.
pub fn has_peers(context: &Context<'_>) -> Result<bool, Halt> {
    let mut sets = context
        .metadata_query(MetadataQuery::of(kinds::SET.kind))?
        .values();
    Ok(sets.any(|set| set.uid != context.instance.uid() && !set.terminating))
}

/// What the other sets list. They are large, so this is only read before deleting.
pub struct Listed(BTreeSet<ObjectRef>);

impl Listed {
    pub fn by_peers(context: &Context<'_>) -> Result<Self, Halt> {
        let sets = context.inputs(Query {
            kind: kinds::SET.kind,
            namespace: None,
            name: None,
        })?;
        let peers = sets
            .iter()
            .filter(|set| set.uid() != context.instance.uid() && !set.is_terminating());
        let peers = peers.flat_map(Object::decode::<Value>);
        let names = peers.flat_map(|mut set| listing::names(set["spec"].take()));
        Ok(Self(names.collect()))
    }

    pub fn includes(&self, object: &ObjectRef) -> bool {
        // A cluster-scoped object may be listed with a namespace.
        let is_it = |listed: &ObjectRef| listed.kind == object.kind && listed.name == object.name;
        self.0.contains(object) || (object.namespace.is_none() && self.0.iter().any(is_it))
    }
}
