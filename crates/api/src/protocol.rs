//! Conversions for the stream between a hub and a worker.

use std::collections::BTreeMap;

use fleetward_model::{
    Account, Attempt, ClusterName, InvalidSettings, Notice, Precautions, Slot,
    tenancy::{Admissions, Tenancy},
};
use fleetward_sharding::ownership::{Assignment, Epoch, Holding};

use crate::v1;

fn to_lines(epochs: &BTreeMap<Slot, Epoch>) -> Vec<v1::SlotEpoch> {
    let line = |(slot, epoch): (&Slot, &Epoch)| v1::SlotEpoch {
        slot: slot.number(),
        epoch: epoch.0,
    };
    epochs.iter().map(line).collect()
}

fn from_lines(lines: &[v1::SlotEpoch]) -> BTreeMap<Slot, Epoch> {
    let entry = |line: &v1::SlotEpoch| Some((Slot::new(line.slot)?, Epoch(line.epoch)));
    lines.iter().filter_map(entry).collect()
}

impl From<&Assignment> for v1::Orders {
    /// The slots alone, without the cluster or the account.
    fn from(orders: &Assignment) -> Self {
        Self {
            assign: to_lines(&orders.assign),
            release: to_lines(&orders.release),
            ..Self::default()
        }
    }
}

impl From<&v1::Orders> for Assignment {
    fn from(orders: &v1::Orders) -> Self {
        Self {
            assign: from_lines(&orders.assign),
            release: from_lines(&orders.release),
        }
    }
}

impl v1::Holding {
    /// What a worker holds in `cluster` under `account`.
    pub fn new(cluster: &ClusterName, account: &Account, holding: &Holding) -> Self {
        Self {
            cluster: cluster.to_string(),
            account: account.to_string(),
            held: to_lines(&holding.held),
            released: to_lines(&holding.released),
            retired: holding.retired,
            unreachable: String::new(),
        }
    }
}

impl From<&v1::Holding> for Holding {
    fn from(holding: &v1::Holding) -> Self {
        Self {
            held: from_lines(&holding.held),
            released: from_lines(&holding.released),
            retired: holding.retired,
        }
    }
}

impl From<&Tenancy> for v1::Tenants {
    fn from(tenancy: &Tenancy) -> Self {
        Self {
            json: tenancy.as_json().into(),
        }
    }
}

impl TryFrom<v1::Tenants> for Tenancy {
    type Error = InvalidSettings;

    fn try_from(tenants: v1::Tenants) -> Result<Self, InvalidSettings> {
        match &*tenants.json {
            "" => Ok(Self::default()),
            json => Self::parse(json),
        }
    }
}

impl v1::Admissions {
    /// What has been decided for `cluster`.
    pub fn new(cluster: &ClusterName, admissions: &Admissions) -> Self {
        let exceeded = admissions.exceeded.iter();
        Self {
            cluster: cluster.to_string(),
            admitted: admissions.admitted.iter().copied().collect(),
            exceeded: exceeded.map(ToString::to_string).collect(),
        }
    }
}

impl From<v1::Admissions> for Admissions {
    fn from(admissions: v1::Admissions) -> Self {
        Self {
            admitted: admissions.admitted.into_iter().collect(),
            exceeded: admissions.exceeded.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<v1::join_request::Message> for v1::JoinRequest {
    fn from(message: v1::join_request::Message) -> Self {
        Self {
            message: Some(message),
        }
    }
}

impl From<v1::join_response::Message> for v1::JoinResponse {
    fn from(message: v1::join_response::Message) -> Self {
        Self {
            message: Some(message),
        }
    }
}

impl From<Notice> for v1::InFlight {
    fn from(notice: Notice) -> Self {
        let attempt = |attempt: Attempt| v1::Attempt {
            instance: Some((&attempt.key).into()),
            uid: attempt.uid,
            generation: attempt.generation,
        };
        Self {
            serial: notice.serial,
            attempts: notice.attempts.into_iter().map(attempt).collect(),
            cleared: notice.cleared.iter().map(Into::into).collect(),
        }
    }
}

impl From<v1::InFlight> for Notice {
    fn from(message: v1::InFlight) -> Self {
        let attempt = |it: v1::Attempt| {
            let (key, uid, generation) = (it.instance?.key(), it.uid, it.generation);
            Some(Attempt {
                key,
                uid,
                generation,
            })
        };
        Self {
            serial: message.serial,
            attempts: message.attempts.into_iter().filter_map(attempt).collect(),
            cleared: message.cleared.iter().map(v1::Instance::key).collect(),
        }
    }
}

impl From<Precautions> for v1::Precautions {
    fn from(precautions: Precautions) -> Self {
        let suspect = |(uid, set_aside_generation)| v1::Suspect {
            uid,
            set_aside_generation,
        };
        Self {
            after_death: precautions.after_death,
            suspects: precautions.suspects.into_iter().map(suspect).collect(),
        }
    }
}

impl From<v1::Precautions> for Precautions {
    fn from(message: v1::Precautions) -> Self {
        let suspect = |it: v1::Suspect| (it.uid, it.set_aside_generation);
        Self {
            after_death: message.after_death,
            suspects: message.suspects.into_iter().map(suspect).collect(),
        }
    }
}
