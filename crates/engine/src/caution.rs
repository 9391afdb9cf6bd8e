//! How an engine treats the instances that may have killed a worker. The hub says which they are.

use std::collections::HashMap;

use fleetward_driver::Readiness;
use fleetward_model::{Reason, State};

/// What the hub has concluded from workers' deaths, for one cluster.
#[derive(Clone, Debug, Default)]
pub struct Precautions {
    /// A worker has died lately, so whatever this engine takes over may be the cause.
    pub after_death: bool,
    /// The instances that were in flight at a death, by UID, each with the generation at which it
    /// is set aside, if it is.
    pub suspects: HashMap<String, Option<i64>>,
}

/// How an instance is decided for, until it has been reconciled without harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Caution {
    #[default]
    None,
    /// Each decision waits until the hub knows of it.
    Announce,
    /// Likewise, and no other announced decision runs beside it.
    Suspect,
    /// Not at all with the spec of this generation, and with any other as a suspect.
    SetAside { generation: i64 },
}

impl Precautions {
    /// For an instance that is new to the engine. One that a list did not bring is new to the fleet.
    pub(crate) fn towards(&self, uid: &str, is_listed: bool) -> Caution {
        match self.suspects.get(uid) {
            Some(&Some(generation)) => Caution::SetAside { generation },
            Some(None) => Caution::Suspect,
            None if self.after_death && is_listed => Caution::Announce,
            None => Caution::None,
        }
    }
}

impl Caution {
    /// Whether the hub holds a death against the instance.
    pub fn is_suspect(self) -> bool {
        matches!(self, Self::Suspect | Self::SetAside { .. })
    }

    /// The readiness of the spec of `generation`, if that is not to be decided for.
    pub fn readiness_on(self, generation: i64) -> Option<Readiness> {
        let why = "workers have died while they decided for this instance, so it is set aside: \
                   change its spec, or run `fleetward resync` to try it again";
        (self == Self::SetAside { generation })
            .then(|| Readiness::new(State::Failed, Reason::SetAside, why))
    }
}
