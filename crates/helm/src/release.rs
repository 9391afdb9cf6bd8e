//! One revision in Helm's own form, and the objects in it.

use fleetward_driver::{
    Child, Context, Invalid, Link, Object, Ownership, Policy, Secrets, digest, manifests, release,
    yaml::Reader,
};
use fleetward_manifests::objects::{MAX_BYTES, MAX_OBJECTS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Helm starts each file's objects so.
const SOURCE: &str = "---\n# Source: ";
const READER: Reader = Reader {
    max_values: 1_000_000,
    max_bytes: MAX_BYTES,
    ..manifests::FILES
};
/// What a chart puts into its Secrets may be a user's name or a port. Generated passwords are longer.
const LEAST_PASSWORD_BYTES: usize = 10;
/// Of what makes a generated name unique.
const SUFFIX_CHARS: usize = 5;

pub const DEPLOYED: &str = "deployed";
pub const SUPERSEDED: &str = "superseded";
/// Helm refuses to go on from a pending revision, so this stands for one that is not done too.
pub const FAILED: &str = "failed";

/// Helm's JSON, of which fields that are not known here are kept.
#[derive(Clone)]
pub struct Release(pub Value);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
}

impl Release {
    pub fn in_secret(secret: &Object) -> Option<Self> {
        release::read(secret)
            .filter(|it| it["info"].is_object())
            .map(Self)
    }

    pub fn status(&self) -> &str {
        self.0["info"]["status"].as_str().unwrap_or_default()
    }

    pub fn set_status(&mut self, status: &str, description: Option<&str>) {
        self.0["info"]["status"] = status.into();
        if let Some(description) = description {
            self.0["info"]["description"] = description.into();
        }
    }

    /// Of all that is ever applied from it. Helm rewrites the rest as it supersedes a revision.
    pub fn digest(&self) -> String {
        digest(
            json!([
                self.0["manifest"].as_str().unwrap_or_default(),
                self.hooks()
            ])
            .to_string(),
        )
    }

    /// In the order in which they run.
    pub fn hooks(&self) -> Vec<Hook> {
        let mut hooks = Vec::<Hook>::deserialize(&self.0["hooks"]).unwrap_or_default();
        hooks.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));
        hooks
    }

    /// Its objects apart from hooks, each with its template, in the order in which Helm applies them.
    pub fn objects(&self, context: &Context<'_>) -> Result<Vec<(String, Value)>, Invalid> {
        let stream = self.0["manifest"].as_str().unwrap_or_default();
        let seed = digest(stream);
        Result::clone(&context.memoize(format!("objects of {seed}"), || parse(stream, &seed)))
    }

    /// Puts `objects` in place of its own.
    pub fn set_objects(&mut self, objects: &[(String, Value)]) {
        let documents = objects
            .iter()
            .map(|(place, object)| format!("{SOURCE}{place}\n{object}\n"));
        self.0["manifest"] = documents.collect::<String>().into();
    }

    /// The Secret that stores it. No owner reference takes that along, since Helm may go on with it.
    pub fn secret(&self) -> Result<Child, Invalid> {
        let policy = Policy {
            link: Link::None,
            ownership: Ownership::Adopt,
            ..Policy::default()
        };
        Ok(Child::new(release::secret(&self.0))?.with_policy(policy))
    }
}

/// The objects in a YAML stream of Helm's. `seed` completes the names of those that have `generateName`,
/// which must be the same at each reconcile.
pub fn parse(stream: &str, seed: &str) -> Result<Vec<(String, Value)>, Invalid> {
    let mut objects = Vec::new();
    for (index, file) in format!("\n{stream}")
        .split(&format!("\n{SOURCE}"))
        .enumerate()
    {
        let (path, text) = file
            .split_once('\n')
            .filter(|_| index > 0)
            .unwrap_or(("the chart", file));
        let found = manifests::parse_within(&READER, path, &format!("{text}\n"));
        for manifest in found.map_err(|it| Invalid::new(it.place, it.problem))? {
            let mut object = manifest.object();
            if let (None, Some(prefix)) = (
                object["metadata"]["name"].as_str(),
                object["metadata"]["generateName"].as_str(),
            ) {
                let suffix = digest(format!("{seed}/{}", objects.len()));
                object["metadata"]["name"] = format!("{prefix}{}", &suffix[..SUFFIX_CHARS]).into();
            }
            objects.push((path.into(), object));
        }
        if objects.len() > MAX_OBJECTS {
            return Err(Invalid::new(
                path,
                format!("with this, there are more than {MAX_OBJECTS} objects"),
            ));
        }
    }
    Ok(objects)
}

/// Hides the passwords in the Secrets among `objects`, wherever else the chart has put them.
pub fn conceal<'a>(context: &Context<'_>, objects: impl Iterator<Item = &'a Value> + Clone) {
    let names: Vec<_> = objects
        .clone()
        .filter_map(|it| it["metadata"]["name"].as_str())
        .collect();
    let add = |secrets: &mut Secrets| {
        for secret in objects.filter(|it| it["kind"] == "Secret") {
            let mut secret = secret.clone();
            fleetward_driver::encode_string_data(&mut secret);
            let entries = Object::try_from(&secret)
                .map(|it| it.entries(&release::SECRET))
                .unwrap_or_default();
            let texts = entries
                .into_values()
                .filter_map(|it| String::from_utf8(it).ok());
            texts
                .filter(|it| {
                    it.len() >= LEAST_PASSWORD_BYTES && !names.iter().any(|name| name.contains(it))
                })
                .for_each(|it| secrets.add(&it));
        }
    };
    context.conceal(add);
}
