//! A release's spec.

use fleetward_driver::{
    Instance, Invalid, ObjectRef,
    artifact::{ChartQuery, Location, Login, OciReference, Request, Sha256},
    release,
};
use fleetward_manifests::spec::{OnDelete, Rules, SecretRef};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::patches::Patch;

/// Helm's limit, which leaves room for what charts add to the name.
const MAX_NAME_CHARS: usize = 53;

/// `spec`, as the CRD describes it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub chart: Chart,
    pub values: Option<Map<String, Value>>,
    pub values_from: Vec<ValuesSource>,
    pub patches: Vec<Patch>,
    #[serde(flatten)]
    pub rules: Rules,
}

/// The part of the spec that counts even while the rest is invalid.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Essentials {
    release_name: Option<String>,
    target_namespace: Option<String>,
    on_delete: OnDelete,
    test: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Chart {
    repository: Option<String>,
    name: Option<String>,
    version: Option<String>,
    url: Option<String>,
    sha256: Option<Sha256>,
    /// It makes no difference to which chart is meant.
    #[serde(skip_serializing)]
    pub secret_ref: Option<SecretRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ValuesSource {
    pub secret: Option<String>,
    pub config_map: Option<String>,
    pub key: Option<String>,
    pub pointer: Option<String>,
}

/// The release that an instance stands for.
pub struct Target {
    pub name: String,
    pub namespace: String,
    pub on_delete: OnDelete,
    pub runs_tests: bool,
}

impl Target {
    pub fn of(instance: &Instance) -> Result<Self, Invalid> {
        let Essentials {
            release_name,
            target_namespace,
            on_delete,
            test,
        } = instance.spec()?;
        let name = release_name.unwrap_or_else(|| instance.name().into());
        let namespace =
            target_namespace.unwrap_or_else(|| instance.namespace().unwrap_or_default().into());
        let is_name = |text: &str| {
            !text.is_empty()
                && text
                    .chars()
                    .all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-' | '.'))
        };
        if !is_name(&name) || name.len() > MAX_NAME_CHARS {
            let problem = format!(
                "must be a name of at most {MAX_NAME_CHARS} characters; its default is metadata.name"
            );
            return Err(Invalid::new("spec.releaseName", problem));
        }
        if !is_name(&namespace) {
            return Err(Invalid::new(
                "spec.targetNamespace",
                "must be the name of a namespace",
            ));
        }
        Ok(Self {
            name,
            namespace,
            on_delete,
            runs_tests: test,
        })
    }

    /// The Secret of `revision`.
    pub fn secret(&self, revision: u32) -> ObjectRef {
        release::SECRET.object(
            Some(&self.namespace),
            &release::name(&self.name, revision.into()),
        )
    }

    /// Whether `object` is such a Secret.
    pub fn is_secret(&self, object: &ObjectRef) -> bool {
        let revision = object
            .name
            .rsplit_once(".v")
            .and_then(|(_, it)| it.parse().ok());
        revision.is_some_and(|it| self.secret(it) == *object)
    }
}

impl Chart {
    /// What to fetch, without the login.
    pub fn request(&self) -> Result<Request, Invalid> {
        let invalid = |field, problem: String| Invalid::new(field, problem).within("spec.chart");
        let (location, chart) = match (&self.url, &self.repository, &self.name, &self.version) {
            (Some(url), None, None, None) => (
                Location::parse_url(url).map_err(|it| invalid("url", it))?,
                None,
            ),
            (None, Some(repository), Some(name), Some(version)) => {
                let versions = version
                    .parse()
                    .map_err(|it: &str| invalid("version", it.into()))?;
                let location =
                    repository_of(repository, name).map_err(|it| invalid("repository", it))?;
                (
                    location,
                    Some(ChartQuery {
                        name: name.clone(),
                        versions,
                    }),
                )
            }
            _ => {
                return Err(Invalid::new(
                    "spec.chart",
                    "give repository, name and version, or else url",
                ));
            }
        };
        Ok(Request {
            location,
            digest: self.sha256,
            login: Login::default(),
            chart,
        })
    }
}

/// The index of `repository`, or where a registry has the chart `name`.
fn repository_of(repository: &str, name: &str) -> Result<Location, String> {
    if repository.starts_with("oci://") {
        return match Location::parse_oci(&format!("{}/{name}:any", repository.trim_end_matches('/'))) {
            Ok((Location::Oci(it), None)) => Ok(Location::Oci(OciReference { tag: None, ..it })),
            _ => Err("with name, it must be like oci://registry.example.com/team and a name in lower case".into()),
        };
    }
    let mut location = Location::parse_url(repository)?;
    if let Location::Url(url) = &mut location {
        url.set_path(&format!(
            "{}/index.yaml",
            url.path()
                .trim_end_matches("/index.yaml")
                .trim_end_matches('/')
        ));
    }
    Ok(location)
}
