//! How an engine treats the instances that may have killed a worker. The hub says which they are.

use fleetward_driver::Readiness;
use fleetward_model::{Precautions, Reason, State};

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

impl Caution {
    /// For an instance that is new to the engine. One that a list did not bring is new to the fleet.
    pub fn towards(uid: &str, is_listed: bool, precautions: &Precautions) -> Self {
        match precautions.suspects.get(uid) {
            Some(&Some(generation)) => Self::SetAside { generation },
            Some(None) => Self::Suspect,
            None if precautions.after_death && is_listed => Self::Announce,
            None => Self::None,
        }
    }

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
