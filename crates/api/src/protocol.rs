//! Conversions for the stream between a hub and a worker.

use std::collections::BTreeMap;

use fleetward_model::{
    Account, ClusterName, Slot,
    tenancy::{Admissions, InvalidTenants, Tenancy},
};
use fleetward_sharding::ownership::{Assignment, Epoch, Holding};

use crate::v1;

fn to_lines(epochs: &BTreeMap<Slot, Epoch>) -> Vec<v1::SlotEpoch> {
    epochs
        .iter()
        .map(|(slot, epoch)| v1::SlotEpoch {
            slot: slot.number(),
            epoch: epoch.0,
        })
        .collect()
}

fn from_lines(lines: &[v1::SlotEpoch]) -> BTreeMap<Slot, Epoch> {
    lines
        .iter()
        .filter_map(|line| Some((Slot::new(line.slot)?, Epoch(line.epoch))))
        .collect()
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
    type Error = InvalidTenants;

    fn try_from(tenants: v1::Tenants) -> Result<Self, InvalidTenants> {
        match &*tenants.json {
            "" => Ok(Self::default()),
            json => Self::parse(json),
        }
    }
}

impl v1::Admissions {
    /// What has been decided for `cluster`.
    pub fn new(cluster: &ClusterName, admissions: &Admissions) -> Self {
        Self {
            cluster: cluster.to_string(),
            admitted: admissions.admitted.iter().copied().collect(),
            exceeded: admissions
                .exceeded
                .iter()
                .map(ToString::to_string)
                .collect(),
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
