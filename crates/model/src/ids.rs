//! Distinct types for the fleet's names, so that one is never passed for another.

use std::{borrow::Borrow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

macro_rules! name_types {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                Self(name.into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

name_types! {
    /// A member cluster, named by its kubeconfig file or context.
    ClusterName,
    /// A fleet. A cluster belongs to one fleet at a time.
    FleetName,
    /// A worker's name. It outlasts restarts, and fixes the worker's place on the ring.
    WorkerName,
    /// A tenant, named by the tenants file.
    TenantName,
    /// One run of a worker. A restarted worker inherits nothing from the run before.
    Incarnation,
    /// The ServiceAccount, and the binding, that one incarnation uses in one cluster.
    /// A name is never used twice, so a fenced account stays fenced.
    Account,
}

/// A name that cannot be part of a Kubernetes name or label.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error(
    "{0:?} is not a valid name: use 1 to 63 letters, digits, '-', '_' and '.', \
     starting and ending with a letter or digit"
)]
pub struct InvalidName(String);

/// Checks that `name` is a valid, non-empty label value.
pub fn check_name(name: &str) -> Result<&str, InvalidName> {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let valid = name.len() <= 63
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
    valid
        .then_some(name)
        .ok_or_else(|| InvalidName(name.into()))
}

/// One worker process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId {
    /// The worker's name.
    #[serde(rename = "worker")]
    pub name: WorkerName,
    /// Which run of that worker this is.
    pub incarnation: Incarnation,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.incarnation)
    }
}

impl Account {
    /// A new account name for `worker`, which shows in audit logs. `nonce` makes it unique.
    pub fn generate(worker: &WorkerName, nonce: u64) -> Self {
        let readable = |c: char| match c {
            '_' | '.' => '-',
            c => c.to_ascii_lowercase(),
        };
        let worker: String = worker.as_str().chars().take(40).map(readable).collect();
        format!("fleetward-{worker}-{:012x}", nonce >> 16).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_label_values() {
        for name in ["w", "worker-1", "Node_7.eu"] {
            assert_eq!(check_name(name), Ok(name));
        }
        for name in ["", "-w", "w.", "a b", "a/b", "wörker", &"w".repeat(64)] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn an_account_name_is_a_dns_label() {
        let account = Account::generate(&"Node_7.eu".into(), 0xab_0000);
        assert_eq!(account.as_str(), "fleetward-node-7-eu-0000000000ab");
        let longest = Account::generate(&"w".repeat(63).into(), u64::MAX);
        assert_eq!(longest.as_str().len(), 63);
    }
}
