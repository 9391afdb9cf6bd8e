//! The drivers that this program is built with. Nothing else lists them.

use fleetward_driver::{DriverSettings, Drivers};
use fleetward_model::artifact::Location;

/// The flags that are for drivers.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Tekton")]
pub struct Settings {
    /// Tekton's bucket of releases, or a mirror of it
    #[arg(long, value_name = "URL", default_value = fleetward_tekton::DEFAULT_RELEASES, value_parser = bucket)]
    tekton_releases: Option<String>,

    /// The registry for Tekton's images, in place of the first part of their names. Changing it
    /// restarts Tekton's pods
    #[arg(long, value_name = "HOST[/PATH]", value_parser = registry)]
    tekton_registry: Option<String>,
}

impl From<Settings> for DriverSettings {
    fn from(flags: Settings) -> Self {
        let all = [
            (fleetward_tekton::RELEASES, flags.tekton_releases),
            (fleetward_tekton::REGISTRY, flags.tekton_registry),
        ];
        let given = all
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?)));
        Self::new(given.collect())
    }
}

fn bucket(text: &str) -> Result<String, String> {
    let text = text.trim();
    let location =
        Location::parse_url(text).map_err(|_| "expected an https:// URL with no login")?;
    if text.contains(['?', '#']) {
        Err("expected a folder's URL, with no query".into())
    } else if text.to_lowercase().starts_with("http:") && !location.is_loopback() {
        Err(
            "expected https://, since a release has no digest to check before its first fetch"
                .into(),
        )
    } else {
        Ok(text.into())
    }
}

fn registry(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._:/".contains(c);
    let text = text.trim();
    let is_valid = text.starts_with(char::is_alphanumeric)
        && text.chars().all(is_allowed)
        && !text.contains("//");
    (is_valid.then(|| text.into()))
        .ok_or("expected the start of an image's name, such as registry.example.com/tekton")
}

/// Every driver.
pub fn all() -> Drivers {
    let others = Drivers::default()
        .with(fleetward_jaeger::Jaeger::default())
        .with(fleetward_kudo::Kudo);
    let others = fleetward_tekton::add_to(others);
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
