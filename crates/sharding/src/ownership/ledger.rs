//! The ledger: who owns each of a cluster's slots, stored in that cluster.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_model::{Account, ClusterName, FleetName, PerSlot, Slot, SlotSet, WorkerId};
use serde::{Deserialize, Serialize, de::Error as _};

const FORMAT: u32 = 1;
/// Counting never gets this far, and from here it cannot overflow.
const MAX_COUNT: u64 = u64::MAX / 2;

/// A point in one slot's history. It grows with each assignment and each release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// One slot's entry in the ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotEntry {
    /// The latest assignment or release.
    pub epoch: Epoch,
    /// The only account that may be working on the slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Account>,
    /// The owner has been asked to stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub releasing: bool,
}

/// How a cluster belongs to its fleet. It tells a new hub who had a name that several sources claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// The cluster's name in the fleet.
    pub name: ClusterName,
    /// The `namespace/name` of the Secret that describes it, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// Who owns each of one cluster's slots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// The fleet that holds the cluster.
    pub fleet: FleetName,
    /// There is none once the cluster has left the fleet, or if the hub that wrote last keeps none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    /// Counts the ledger's changes, so that a hub can tell when it has gone back in time.
    pub revision: u64,
    /// The accounts that may be bound, and whose each is.
    pub members: BTreeMap<Account, WorkerId>,
    /// The accounts that are being revoked. They keep their slots until that is confirmed.
    pub fencing: BTreeSet<Account>,
    /// Each slot's entry.
    pub slots: PerSlot<SlotEntry>,
}

/// All that a ledger says to the holder of one account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// The slots to reconcile.
    pub assign: BTreeMap<Slot, Epoch>,
    /// The slots to stop and acknowledge.
    pub release: BTreeMap<Slot, Epoch>,
}

/// A stored ledger that this hub must not touch.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    /// A later release wrote it.
    #[error("the ledger has format {0}, and this release reads format {FORMAT}: upgrade the hub")]
    NewerFormat(u32),
    /// Another fleet holds the cluster.
    #[error("the cluster belongs to the fleet {0:?}")]
    OtherFleet(String),
    /// It is not a ledger.
    #[error(
        "the ledger is damaged ({0}); delete it, and the hub fences every worker and starts anew"
    )]
    Damaged(#[from] serde_json::Error),
}

impl Ledger {
    /// A ledger in which no slot has an owner.
    pub fn new(fleet: FleetName) -> Self {
        Self {
            format: FORMAT,
            fleet,
            membership: None,
            revision: 0,
            members: BTreeMap::new(),
            fencing: BTreeSet::new(),
            slots: PerSlot::default(),
        }
    }

    /// Opens a stored ledger for `fleet`.
    pub fn decode(json: &str, fleet: &FleetName) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let Header { format } = serde_json::from_str(json)?;
        if format > FORMAT {
            return Err(LedgerError::NewerFormat(format));
        }
        let mut ledger: Self = serde_json::from_str(json)?;
        if ledger.fleet != *fleet {
            return Err(LedgerError::OtherFleet(ledger.fleet.to_string()));
        }
        let epochs = ledger.slots.values().map(|entry| entry.epoch.0);
        if epochs.chain([ledger.revision]).any(|it| it > MAX_COUNT) {
            let damage = serde_json::Error::custom("an epoch or the revision is too large");
            return Err(damage.into());
        }
        // Only an edit by hand leaves an owner that is no member. It may still be bound.
        let owners = ledger.slots.values().filter_map(|it| it.owner.clone());
        let strays = owners.filter(|owner| !ledger.members.contains_key(owner));
        ledger.fencing.extend(strays);
        Ok(ledger)
    }

    /// The stored form.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a ledger serializes")
    }

    /// The account that `worker` may use.
    pub fn account_of(&self, worker: &WorkerId) -> Option<&Account> {
        self.members
            .iter()
            .find(|(_, member)| *member == worker)
            .map(|(account, _)| account)
    }

    /// The slots that `account` owns, including those that it is releasing.
    pub fn slots_of(&self, account: &Account) -> SlotSet {
        self.slots
            .select(|entry| entry.owner.as_ref() == Some(account))
    }

    /// Each slot's owner, unless that is being fenced.
    pub fn owners(&self) -> PerSlot<Option<WorkerId>> {
        PerSlot::from_fn(|slot| self.members.get(self.slots[slot].owner.as_ref()?).cloned())
    }

    /// What the ledger says to the holder of `account`.
    pub fn assignment_for(&self, account: &Account) -> Assignment {
        let entries = |releasing| {
            let owned = self.slots_of(account).iter();
            owned
                .filter(|&slot| self.slots[slot].releasing == releasing)
                .map(|slot| (slot, self.slots[slot].epoch))
                .collect()
        };
        Assignment {
            assign: entries(false),
            release: entries(true),
        }
    }

    /// Marks an account as being revoked. There is no way back.
    pub(super) fn fence(&mut self, account: &Account) {
        self.members.remove(account);
        self.fencing.insert(account.clone());
    }

    /// Frees the slots of an account that the API server now refuses.
    pub(super) fn forget(&mut self, account: &Account) {
        self.fencing.remove(account);
        for slot in self.slots_of(account).iter() {
            self.slots[slot].vacate();
        }
    }
}

impl SlotEntry {
    pub(super) fn assign(&mut self, account: &Account) {
        *self = Self {
            epoch: Epoch(self.epoch.0 + 1),
            owner: Some(account.clone()),
            releasing: false,
        };
    }

    pub(super) fn release(&mut self) {
        self.epoch.0 += 1;
        self.releasing = true;
    }

    /// The epoch stays, so that a worker's higher one still exposes a ledger from a backup.
    pub(super) fn vacate(&mut self) {
        self.owner = None;
        self.releasing = false;
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn format_1() -> String {
        let idle = [r#"{"epoch":0}"#; 62].join(",");
        format!(
            r#"{{"format":1,"fleet":"default","revision":7,"members":{{"a":{{"worker":"w1","incarnation":"i1"}}}},"fencing":["b"],"slots":[{{"epoch":4,"owner":"a","releasing":true}},{{"epoch":1,"owner":"b"}},{idle}]}}"#
        )
    }

    #[test]
    fn format_1_opens_whole() {
        let ledger = Ledger::decode(&format_1(), &"default".into()).unwrap();
        let release = [(Slot::new(0).unwrap(), Epoch(4))].into();
        assert_eq!(
            ledger.assignment_for(&"a".into()),
            Assignment {
                assign: BTreeMap::new(),
                release
            }
        );
        assert_eq!(ledger.encode(), format_1());
    }

    #[test]
    fn format_1_may_say_how_the_cluster_belongs_to_the_fleet() {
        let named = r#""membership":{"name":"east","secret":"argocd/east"},"revision""#;
        let stored = format_1().replace(r#""revision""#, named);
        let ledger = Ledger::decode(&stored, &"default".into()).unwrap();
        assert_eq!(ledger.membership.as_ref().unwrap().name.as_str(), "east");
        assert_eq!(ledger.encode(), stored);
    }

    #[test]
    fn a_ledger_that_is_not_ours_to_change_is_refused() {
        let refusal = |json: &str, fleet: &str| Ledger::decode(json, &fleet.into()).unwrap_err();
        assert!(matches!(
            refusal(r#"{"format":2}"#, "default"),
            LedgerError::NewerFormat(2)
        ));
        assert!(
            matches!(refusal(&format_1(), "other"), LedgerError::OtherFleet(name) if name == "default")
        );
        let short = format_1().replace(r#",{"epoch":0}]"#, "]");
        let huge = format_1().replace(":7,", &format!(":{},", u64::MAX));
        for damaged in [short, huge] {
            assert!(matches!(
                refusal(&damaged, "default"),
                LedgerError::Damaged(_)
            ));
        }
    }

    #[test]
    fn an_owner_that_is_no_member_is_fenced() {
        let edited = format_1().replace(r#""fencing":["b"]"#, r#""fencing":[]"#);
        assert_eq!(
            Ledger::decode(&edited, &"default".into()).unwrap().fencing,
            ["b".into()].into()
        );
    }
}
