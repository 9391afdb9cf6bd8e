//! What the hub's own account must be allowed. The files in `deploy/member` grant exactly this.

use std::{fmt, iter::repeat};

use fleetward_model::{ApiError, NAMESPACE, Resource, crd::CRDS};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::ROLE;
use crate::{
    ApiServer, ledger,
    resources::{
        ACCESS_REVIEWS, BINDINGS, CLUSTER_ROLES, NAMESPACES, OWN_ACCESS_REVIEWS, ROLE_BINDINGS,
        ROLES, TOKEN_REVIEWS, WEBHOOK_CONFIGURATIONS,
    },
};

/// One kind of request that the hub sends.
#[derive(Clone, Debug, Default)]
pub struct Right {
    verb: &'static str,
    group: String,
    /// With its subresource, after a slash.
    resource: String,
    namespace: Option<&'static str>,
    name: Option<String>,
    /// Reconciling works without it. Rollouts need it, or commands such as `adopt`, or it spares the hub a poll.
    pub is_optional: bool,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        self.namespace.map_or(Ok(()), |it| write!(f, " in {it}"))
    }
}

/// A right to all objects of a resource, whose verb is yet to be given.
fn all(resource: &Resource) -> Right {
    Right {
        group: resource.kind.group.to_string(),
        resource: resource.plural.to_string(),
        ..Right::default()
    }
}

/// The same, for a resource of the core group in Fleetward's own namespace.
fn ours(resource: &str) -> Right {
    Right {
        resource: resource.into(),
        namespace: Some(NAMESPACE),
        ..Right::default()
    }
}

impl Right {
    fn named(self, name: &str) -> Self {
        let name = Some(name.into());
        Self { name, ..self }
    }

    /// This right for each verb. Each list of verbs is separated by spaces.
    fn verbs(&self, required: &'static str, optional: &'static str) -> Vec<Self> {
        let right = |(verb, is_optional)| Self {
            verb,
            is_optional,
            ..self.clone()
        };
        let required = required.split_whitespace().zip(repeat(false));
        let optional = optional.split_whitespace().zip(repeat(true));
        required.chain(optional).map(right).collect()
    }
}

fn in_member(
    instances: &[Resource],
    sets: &Resource,
    crds: &[String],
    has_namespace: bool,
) -> Vec<Right> {
    let namespace = |name| all(&NAMESPACES).named(name);
    let role = all(&CLUSTER_ROLES).named(ROLE);
    let ledger = ours("configmaps").named(ledger::NAME);
    let mut rights = vec![
        namespace("kube-system").verbs("get", ""),
        namespace(NAMESPACE).verbs("get", ""),
        namespace(NAMESPACE).verbs(if has_namespace { "" } else { "create patch" }, ""),
        all(&CLUSTER_ROLES).verbs("get", ""),
        role.verbs("create patch escalate bind", "list watch delete"),
        all(&BINDINGS).verbs("get list create patch delete", ""),
        all(&ROLES).verbs("get", ""),
        all(&ROLE_BINDINGS).verbs("list", ""),
        all(&ACCESS_REVIEWS).verbs("create", ""),
        all(&TOKEN_REVIEWS).verbs("create", ""),
        ours("serviceaccounts").verbs("list create delete", ""),
        ours("serviceaccounts/token").verbs("create", ""),
        ours("configmaps").verbs("create", ""),
        ledger.verbs("get patch", "list watch delete"),
    ];
    for crd in crds {
        rights.push(all(&CRDS).named(crd).verbs("get create patch", ""));
    }
    for kind in instances {
        if kind == sets {
            rights.push(all(kind).verbs("list watch", "get patch create delete"));
            rights.push(ours("secrets").verbs("", "list create delete"));
        } else {
            rights.push(all(kind).verbs("list watch", "get patch"));
        }
    }
    rights.extend(WEBHOOK_CONFIGURATIONS.map(|kind| all(&kind).verbs("", "list")));
    rights.concat()
}

fn in_home(rollouts: &Resource, has_namespace: bool) -> Vec<Right> {
    let namespace = |name| all(&NAMESPACES).named(name);
    let status = Right {
        resource: format!("{}/status", rollouts.plural),
        ..all(rollouts)
    };
    [
        namespace("kube-system").verbs("get", ""),
        namespace(NAMESPACE).verbs(
            if has_namespace {
                "get"
            } else {
                "get create patch"
            },
            "",
        ),
        all(&CRDS)
            .named(&rollouts.qualified_name())
            .verbs("get create patch", ""),
        all(rollouts).verbs("get list watch patch", ""),
        status.verbs("patch", ""),
        ours("secrets").verbs("get list watch create patch delete", ""),
        ours("configmaps").verbs("get list watch", ""),
    ]
    .concat()
}

/// What a cluster is to the hub.
pub enum Purpose<'a> {
    /// A member.
    Member {
        /// The kinds of instances.
        instances: &'a [Resource],
        /// The one of them that rollouts write, whether or not it is among them.
        sets: &'a Resource,
        /// The names of the CRDs that the hub installs.
        crds: &'a [String],
    },
    /// The home, which stores rollouts of this kind.
    Home(&'a Resource),
}

/// The rights that the account behind `api` lacks for this `purpose`.
pub async fn missing_rights(api: &ApiServer, purpose: Purpose<'_>) -> Result<Vec<Right>, ApiError> {
    let has_namespace = !matches!(api.get(&NAMESPACES, None, NAMESPACE).await, Ok(None));
    let needed = match purpose {
        Purpose::Member {
            instances,
            sets,
            crds,
        } => in_member(instances, sets, crds, has_namespace),
        Purpose::Home(rollouts) => in_home(rollouts, has_namespace),
    };
    let review = |right: Right| async move {
        let whole = &*right.resource;
        let (resource, subresource) = whole.split_once('/').unwrap_or((whole, ""));
        let question = json!({ "spec": { "resourceAttributes": {
            "verb": right.verb, "group": right.group, "resource": resource,
            "subresource": subresource, "namespace": right.namespace, "name": right.name,
        } } });
        let answer: Value = api.create(&OWN_ACCESS_REVIEWS, None, &question).await?;
        Ok::<_, ApiError>((answer["status"]["allowed"] != true).then_some(right))
    };
    let reviews = needed.into_iter().map(review);
    Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
}
