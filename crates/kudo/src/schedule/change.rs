//! Whether a spec is valid, and which plan its difference from the accepted one selects.

use std::collections::BTreeSet;

use fleetward_driver::Invalid;

use crate::{
    memory::Accepted,
    spec::{Parameter, Values},
    version::Version,
    yaml,
};

pub const DEPLOY: &str = "deploy";
pub const UPDATE: &str = "update";
pub const UPGRADE: &str = "upgrade";

/// The record holds a copy of them.
const MAX_PARAMETER_BYTES: usize = 96 * 1024;
/// Of lists and mappings, with their aliases expanded.
const MAX_EXPANDED_MIB: usize = 16;

/// A valid spec, and what accepting it starts.
pub struct Change {
    /// The spec, with what the driver adds to and drops from its parameters.
    pub spec: Accepted,
    pub plan: Option<String>,
}

/// Judges the spec of a new Instance.
pub fn creation(mut spec: Accepted, version: &Version) -> Result<Change, Invalid> {
    let plan = Some(first_plan(version, &[DEPLOY], "spec.operatorVersion")?);
    check_values(&spec.parameters, version)?;
    let parameters = version.spec.parameters.iter();
    for parameter in parameters.filter(|it| it.is_immutable()) {
        if let Some(default) = &parameter.default {
            let entry = spec.parameters.entry(parameter.name.clone());
            entry.or_insert_with(|| default.clone());
        }
    }
    Ok(Change { spec, plan })
}

/// Judges new parameters for the same OperatorVersion.
pub fn update(old: &Accepted, mut spec: Accepted, version: &Version) -> Result<Change, Invalid> {
    for name in changed(&old.parameters, &spec.parameters) {
        let Some(parameter) = version.spec.parameter(&name).filter(|it| it.is_immutable()) else {
            continue;
        };
        // Whoever replaces the whole spec leaves out the defaults that were copied into it.
        match (spec.parameters.get(&name), &parameter.default) {
            (None, Some(default)) if old.parameters.get(&name) == Some(default) => {
                spec.parameters.insert(name, default.clone());
            }
            _ => return Err(invalid(&name, "is immutable")),
        }
    }
    let names = changed(&old.parameters, &spec.parameters);
    let plan = selected_plan(&names, &spec.parameters, version)?;
    Ok(Change { spec, plan })
}

/// Judges a move to another OperatorVersion. The one `before` may have been deleted.
pub fn upgrade(
    old: &Accepted,
    mut spec: Accepted,
    before: Option<&Version>,
    version: &Version,
) -> Result<Change, Invalid> {
    let plans = [UPGRADE, UPDATE, DEPLOY];
    let plan = Some(first_plan(version, &plans, "spec.operatorVersion")?);
    let was_declared = |name: &str| match before {
        Some(before) => before.spec.parameter(name).is_some(),
        None => old.parameters.contains_key(name),
    };
    let is_declared = |name: &str| version.spec.parameter(name).is_some();
    spec.parameters
        .retain(|name, _| is_declared(name) || !was_declared(name));

    let was_immutable = |name| match before {
        Some(before) => (before.spec.parameter(name)).is_some_and(Parameter::is_immutable),
        None => true,
    };
    for parameter @ Parameter { name, .. } in &version.spec.parameters {
        if parameter.is_immutable() && !was_immutable(name) && !spec.parameters.contains_key(name) {
            let problem = "becomes immutable with this upgrade, so it needs a value";
            return Err(invalid(name, problem));
        }
    }

    let mut names = changed(&old.parameters, &spec.parameters);
    names.retain(|name| was_declared(name) == is_declared(name));
    match selected_plan(&names, &spec.parameters, version)? {
        Some(other) if other != DEPLOY => Err(Invalid::new(
            "spec.parameters",
            format!("this change selects the plan {other}, so make it before or after the upgrade"),
        )),
        _ => Ok(Change { spec, plan }),
    }
}

/// The names whose values differ.
pub fn changed(old: &Values, new: &Values) -> BTreeSet<String> {
    let names = old.keys().chain(new.keys());
    let differing = names.filter(|name| old.get(*name) != new.get(*name));
    differing.cloned().collect()
}

/// The plan for a change of the parameters `names` to their `values`.
fn selected_plan(
    names: &BTreeSet<String>,
    values: &Values,
    version: &Version,
) -> Result<Option<String>, Invalid> {
    check_values(values, version)?;
    let mut triggers = BTreeSet::new();
    for name in names {
        match version.spec.parameter(name) {
            Some(parameter) if !parameter.trigger.is_empty() => {
                triggers.insert(first_plan(version, &[&parameter.trigger], &field(name))?);
            }
            None if values.contains_key(name) => {
                let problem = format!("is not declared by {}", version.reference);
                return Err(invalid(name, &problem));
            }
            _ => {}
        }
    }
    if triggers.len() > 1 {
        let plans = Vec::from_iter(triggers).join(" and ");
        let problem = format!("this change triggers the plans {plans}; make one at a time");
        return Err(Invalid::new("spec.parameters", problem));
    }
    if triggers.is_empty() && !names.is_empty() {
        return first_plan(version, &[UPDATE, DEPLOY], "spec.parameters").map(Some);
    }
    Ok(triggers.pop_first())
}

fn check_values(values: &Values, version: &Version) -> Result<(), Invalid> {
    let sizes = values.iter().map(|(name, value)| name.len() + value.len());
    if sizes.sum::<usize>() > MAX_PARAMETER_BYTES {
        let problem = format!("must not exceed {} KiB", MAX_PARAMETER_BYTES / 1024);
        return Err(Invalid::new("spec.parameters", problem));
    }
    let mut expanded = 0;
    for parameter in &version.spec.parameters {
        let given = values.get(&parameter.name).map(String::as_str);
        let checked = parameter.check(given);
        checked.map_err(|error| invalid(&parameter.name, &error.to_string()))?;
        if given.is_some() {
            expanded += parameter.value(given).map_or(0, |it| yaml::weight(&it));
        }
        if expanded > MAX_EXPANDED_MIB << 20 {
            let problem = format!("must not expand to more than {MAX_EXPANDED_MIB} MiB");
            return Err(Invalid::new("spec.parameters", problem));
        }
    }
    Ok(())
}

/// The first of `names` that is a plan. Having none is the fault of `field`.
pub fn first_plan(version: &Version, names: &[&str], field: &str) -> Result<String, Invalid> {
    let found = names.iter().find(|name| version.has_plan(name));
    found.map(ToString::to_string).ok_or_else(|| {
        let problem = format!("{} has no plan {}", version.reference, names.join(" or "));
        Invalid::new(field, problem)
    })
}

fn field(parameter: &str) -> String {
    format!("spec.parameters.{parameter}")
}

fn invalid(parameter: &str, problem: &str) -> Invalid {
    Invalid::new(field(parameter), problem)
}
