//! The drivers that this program is built with. Nothing else lists them.

use fleetward_driver::Drivers;

/// Every driver.
pub fn all() -> Drivers {
    let others = Drivers::default()
        .with(fleetward_jaeger::Jaeger::default())
        .with(fleetward_kudo::Kudo)
        .with(fleetward_tekton::Tekton);
    let others = others.clone().with(fleetward_helm::Helm::beside(&others));
    let manifests = fleetward_manifests::Manifests::beside(&others);
    others.with(manifests)
}

/// The drivers that `--drivers` names, or all of them if it names none.
pub fn chosen(names: &[String]) -> Drivers {
    match names {
        [] => all(),
        names => all().only(names),
    }
}

/// Parses one name of `--drivers`.
pub fn name(text: &str) -> Result<String, String> {
    let known = all().names();
    let found = known
        .iter()
        .find(|name| name.eq_ignore_ascii_case(text.trim()));
    found
        .cloned()
        .ok_or_else(|| format!("unknown driver; choose from: {}", known.join(", ")))
}
