//! Works out what an installation changes in a namespace, and writes it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use fleetward_cluster::ApiServer;
use fleetward_driver::patch;
use fleetward_kudo::{
    client,
    package::Package,
    spec::{
        INSTANCE, InstanceSpec, OPERATOR, OPERATOR_VERSION, OperatorSpec, OperatorVersionSpec,
        Reference, Values,
    },
};
use fleetward_model::{ApiError, GroupKind, Object, Patch, Resource, decode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::output;

const NAMESPACES: Resource =
    Resource::cluster_scoped(GroupKind::new("", "Namespace"), "v1", "namespaces");

/// Changes that are more often slips than wishes.
#[derive(clap::Args)]
pub struct Consent {
    /// Overwrite an installed version whose content differs. That runs no plan by itself
    #[arg(long)]
    replace: bool,

    /// Move the Instance even to a lower version
    #[arg(long)]
    allow_downgrade: bool,

    /// Move the Instance even to a package of another name
    #[arg(long)]
    allow_other_operator: bool,
}

pub struct Namespace {
    pub api: ApiServer,
    pub name: String,
}

/// An object as it should be, and as it is.
pub struct Write {
    resource: Resource,
    wanted: Value,
    live: Option<Value>,
}

pub struct InstanceChange {
    pub write: Write,
    /// All that the Instance sets afterwards.
    pub parameters: Values,
    /// The runs whose outcome says nothing of this change, by their UIDs.
    pub superseded: BTreeSet<String>,
}

impl Namespace {
    /// The writes for the package's `Operator` and `OperatorVersion`.
    pub async fn package(&self, package: &Package, consent: &Consent) -> Result<[Write; 2]> {
        let (operator, version) = (package.operator_object(), package.version_object());
        let operator = self.compare::<OperatorSpec>(OPERATOR, operator).await?;
        let version = self.compare::<OperatorVersionSpec>(OPERATOR_VERSION, version);
        let mut version = version.await?;
        if let Some(live) = &mut version.live {
            let mut spec: OperatorVersionSpec = spec_of(live)?;
            // This is how KUDO's own client writes that a collection has no default.
            for parameter in spec.parameters.iter_mut().filter(|it| it.is_collection()) {
                parameter.default.take_if(|text| text == "null\n");
            }
            live["spec"] = json!(spec);
            ensure!(
                consent.replace || live["spec"] == version.wanted["spec"],
                "{} is installed already, with other content; give the package a higher \
                 operatorVersion, or pass --replace",
                package.version_name()
            );
        }
        Ok([operator, version])
    }

    /// The write for the Instance, unless the driver would refuse it.
    pub async fn instance(
        &self,
        package: &Package,
        name: &str,
        given: Values,
        unset: &[String],
        consent: &Consent,
    ) -> Result<InstanceChange> {
        let mut write = self
            .compare::<InstanceSpec>(INSTANCE, package.instance_object(name, given.clone()))
            .await?;
        let mut spec = package.instance_spec(Values::new());
        let mut accepted = None;
        if let Some(live) = &write.live {
            let is_deleted = live["metadata"].get("deletionTimestamp").is_some();
            ensure!(
                !is_deleted,
                "Instance {name} is being deleted; wait until it is gone"
            );
            let old: InstanceSpec = spec_of(live)?;
            let reference = &old.operator_version;
            if let Some(reference) = client::accepted_version(live) {
                accepted = self.version(&reference).await?;
            }
            // Any change to the reference is an upgrade, even one that only spells it otherwise.
            if self.home_of(reference) == self.name && reference.name == spec.operator_version.name
            {
                spec.operator_version = old.operator_version;
            } else if let Some(before) = &self.version(reference).await? {
                check_move(name, before, package, consent)?;
            }
            (spec.parameters, spec.plan_execution) = (old.parameters, old.plan_execution);
        }
        for name in unset {
            let is_known = package.version.parameter(name).is_some();
            ensure!(
                spec.parameters.remove(name).is_some() || is_known,
                unknown_parameter(name, package)
            );
        }
        spec.parameters.extend(given);

        let live = write.live.as_ref();
        let runs_plan = client::foresee(live, accepted.as_ref(), &spec, &package.version)
            .with_context(|| format!("Instance {name} would be invalid"))?;
        let superseded = live.filter(|_| runs_plan).map(client::finished_runs);
        write.wanted["spec"] = json!(spec);
        Ok(InstanceChange {
            write,
            parameters: spec.parameters,
            superseded: superseded.unwrap_or_default(),
        })
    }

    fn home_of<'a>(&'a self, reference: &'a Reference) -> &'a str {
        match &*reference.namespace {
            "" => &self.name,
            other => other,
        }
    }

    async fn version(&self, reference: &Reference) -> Result<Option<OperatorVersionSpec>> {
        if reference.name.is_empty() {
            return Ok(None);
        }
        let home = self.home_of(reference);
        let found = self.get(&OPERATOR_VERSION, home, &reference.name).await?;
        found.as_ref().map(spec_of).transpose()
    }

    /// Creates this namespace, unless it exists.
    pub async fn create(&self, object: &Value) -> Result<()> {
        if self.api.get(&NAMESPACES, None, &self.name).await?.is_none() {
            self.api.create::<Object>(&NAMESPACES, None, object).await?;
            output::print(&format!("Namespace {} created", self.name))?;
        }
        Ok(())
    }

    /// Carries a write out, says so, and returns the object.
    pub async fn write(&self, write: Write) -> Result<Value> {
        let (resource, wanted) = (write.resource, write.wanted);
        let (namespace, name) = (Some(&*self.name), name_of(&wanted));
        let (object, outcome) = match write.live {
            None => {
                let created = self.api.create(&resource, namespace, &wanted).await;
                (created.map_err(|error| self.explain(error))?, "created")
            }
            Some(live) => match patch::between(&live["spec"], &wanted["spec"]) {
                None => (live, "unchanged"),
                Some(spec) => {
                    // The driver writes to a running Instance all the time, so a resourceVersion
                    // would only conflict. The patch holds no more than what the user changes.
                    let uid = &live["metadata"]["uid"];
                    let body = Patch::Merge(&json!({ "metadata": { "uid": uid }, "spec": spec }));
                    let patched = self.api.patch(&resource, namespace, name, body);
                    (patched.await?.decode()?, "changed")
                }
            },
        };
        output::print(&format!("{} {name} {outcome}", resource.kind.kind))?;
        Ok(object)
    }

    async fn compare<Spec: Serialize + DeserializeOwned>(
        &self,
        resource: Resource,
        wanted: Value,
    ) -> Result<Write> {
        let mut live = self.get(&resource, &self.name, name_of(&wanted)).await?;
        if let Some(live) = &mut live {
            // Other clients spell out empty fields, which is no difference.
            live["spec"] = json!(spec_of::<Spec>(live)?);
        }
        Ok(Write {
            resource,
            wanted,
            live,
        })
    }

    pub async fn get(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let object = self.api.get(resource, Some(namespace), name).await?;
        Ok(object.map(|object| object.decode()).transpose()?)
    }

    fn explain(&self, error: ApiError) -> anyhow::Error {
        if !error.is_not_found() {
            error.into()
        } else if error.cause.to_string().starts_with("namespaces ") {
            let name = &self.name;
            anyhow!("there is no namespace {name}; pass --create-namespace")
        } else {
            anyhow!(
                "the cluster does not serve KUDO's resources; start Fleetward for it \
                 (`fleetward run`), which installs their CRDs"
            )
        }
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn spec_of<Spec: DeserializeOwned>(object: &Value) -> Result<Spec> {
    let spec = object.get("spec").map_or("{}".into(), Value::to_string);
    decode(&spec).with_context(|| format!("cannot read the spec of {}", name_of(object)))
}

/// Refuses to turn an Instance into another application, or an older one.
fn check_move(
    name: &str,
    before: &OperatorVersionSpec,
    package: &Package,
    consent: &Consent,
) -> Result<()> {
    let (operator, after) = (&before.operator.name, &package.version);
    if !operator.is_empty() && operator != package.name() {
        ensure!(
            consent.allow_other_operator,
            "Instance {name} is of the operator {operator}; choose another name with --instance, \
             or pass --allow-other-operator"
        );
        return Ok(());
    }
    for (field, old, new) in [
        ("operatorVersion", &before.version, &after.version),
        ("appVersion", &before.app_version, &after.app_version),
    ] {
        ensure!(
            consent.allow_downgrade || !is_lower(new, old),
            "Instance {name} is at {field} {old}, and the package has {new}; pass \
             --allow-downgrade to go back"
        );
    }
    Ok(())
}

pub(super) fn unknown_parameter(name: &str, package: &Package) -> String {
    let known = package.version.parameters.iter().map(|it| &*it.name);
    let known = match &*known.collect::<Vec<_>>() {
        [] => "none".into(),
        names => names.join(", "),
    };
    let version = package.version_name();
    format!("{version} has no parameter {name}; it has {known}")
}

/// Compares the numbers before any suffix. A version that has none is not lower than any.
///
/// A package names its application's version as it likes. `semver` refuses `3.6`, `22.04.1` and
/// `1.2.3.4`, so with it their downgrades would pass unnoticed.
fn is_lower(version: &str, other: &str) -> bool {
    let numbers = |version: &str| -> Option<Vec<u64>> {
        let release = version.trim_start_matches('v').split(['-', '+']).next()?;
        let parts = release.split('.').chain(std::iter::repeat("0")).take(4);
        parts.map(|part| part.parse().ok()).collect()
    };
    numbers(version)
        .zip(numbers(other))
        .is_some_and(|(version, other)| version < other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_their_numbers() {
        assert!(is_lower("1.9.0", "v1.10") && is_lower("1.2.3-rc1", "1.2.4"));
        assert!(is_lower("22.04.1", "22.10") && is_lower("1.2.3.4", "1.2.3.5"));
        for (version, other) in [
            ("1.0", "1.0.0"),
            ("1.0.0", "1.0.0-rc1"),
            ("", "1"),
            ("1", "edge"),
        ] {
            assert!(!is_lower(version, other), "{version}, {other}");
        }
    }

    #[test]
    fn a_patch_holds_only_what_changes() {
        let old = json!({ "same": 1, "map": { "same": 1, "gone": 1 }, "list": [1, 2], "gone": { "a": 1 } });
        let new = json!({ "same": 1, "map": { "same": 1, "new": 1 }, "list": [1] });
        assert_eq!(patch::between(&new, &new), None);
        assert_eq!(
            patch::between(&old, &new).unwrap(),
            json!({ "map": { "gone": null, "new": 1 }, "list": [1], "gone": null })
        );
    }
}
