//! Collects a set's objects from its spec and from its sources' files, within the limits.

use std::{collections::BTreeMap, path::Path};

use fleetward_driver::{
    Child, Invalid, MAX_CHILDREN, ObjectRef,
    artifact::Artifact,
    listing,
    manifests::{self, FILES},
    text,
    yaml::Reader,
};
use serde_json::Value;

use crate::spec::{Source, check_depth};

/// Of all of a set's objects, as JSON.
pub const MAX_BYTES: usize = 8 << 20;
/// Leaves room among the set's children for the Secrets that store them.
pub const MAX_OBJECTS: usize = MAX_CHILDREN - 20;
/// On a listed object: a whole number. Its stage starts when the lower ones are healthy.
pub const STAGE: &str = "fleetward.io/stage";

const READER: Reader = Reader {
    max_values: 1_000_000,
    max_bytes: MAX_BYTES,
    ..FILES
};

/// Objects, each with the place where it is listed.
#[derive(Default)]
pub struct Objects {
    /// In their order. Each has what names it.
    pub listed: Vec<(String, Value)>,
    /// What each names, as it is written.
    pub references: Vec<ObjectRef>,
    bytes: usize,
}

impl Objects {
    /// Adds `spec.resources`.
    pub fn add_inline(&mut self, resources: Vec<Value>) -> Result<(), Invalid> {
        for (index, object) in resources.into_iter().enumerate() {
            let place = format!("spec.resources[{index}]");
            let reference = listing::name(&place, &object)?;
            self.count(&place, object.to_string().len())?;
            self.add(place, reference, object)?;
        }
        Ok(())
    }

    /// Adds what the source at `index` takes from `artifact`. Of an archive, that is the YAML and JSON
    /// files that are not hidden.
    pub fn add_artifact(
        &mut self,
        index: usize,
        source: &Source,
        artifact: &Artifact,
    ) -> Result<(), Invalid> {
        let folder = source
            .path
            .as_deref()
            .unwrap_or_default()
            .trim_start_matches(['.', '/']);
        let is_wanted = |path: &str| {
            let extension = Path::new(path).extension().unwrap_or_default();
            ["yaml", "yml", "json"]
                .iter()
                .any(|it| extension.eq_ignore_ascii_case(it))
                && Path::new(path).starts_with(folder)
                && !path.split('/').any(|part| part.starts_with('.'))
        };
        let files = artifact
            .files
            .iter()
            .filter(|it| it.path.as_deref().map_or(folder.is_empty(), is_wanted));
        self.add_files(index, files.map(|it| (it.path.as_deref(), &*it.bytes)))
    }

    /// Adds the `entries` of the Secret or ConfigMap that is the source at `index`.
    pub fn add_entries(
        &mut self,
        index: usize,
        entries: &BTreeMap<String, Vec<u8>>,
    ) -> Result<(), Invalid> {
        self.add_files(
            index,
            entries.iter().map(|(key, bytes)| (Some(&**key), &**bytes)),
        )
    }

    fn add_files<'a>(
        &mut self,
        index: usize,
        files: impl Iterator<Item = (Option<&'a str>, &'a [u8])>,
    ) -> Result<(), Invalid> {
        let (source, before) = (Source::field(index), self.listed.len());
        for (path, bytes) in files {
            let file = path.map_or(source.clone(), |path| {
                format!("{source}, {}", path.escape_debug())
            });
            let text =
                text::decode(bytes).map_err(|error| Invalid::new(&file, error.to_string()))?;
            let found = manifests::parse_within(&READER, &file, &text);
            for manifest in found.map_err(|it| Invalid::new(it.place, it.problem))? {
                self.count(&manifest.place, manifest.size())?;
                let object = manifest.object();
                let reference = Child::reference_in(&object)
                    .map_err(|it| Invalid::new(&manifest.place, it.to_string()))?;
                self.add(manifest.place, reference, object)?;
            }
        }
        // Taking that at its word would prune all that the source had.
        if self.listed.len() == before {
            return Err(Invalid::new(source, "it holds no object"));
        }
        Ok(())
    }

    fn count(&mut self, place: &str, bytes: usize) -> Result<(), Invalid> {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES || self.listed.len() >= MAX_OBJECTS {
            let problem = format!(
                "with this, there are more than {MAX_OBJECTS} objects or {} MiB",
                MAX_BYTES >> 20
            );
            return Err(Invalid::new(place, problem));
        }
        Ok(())
    }

    fn add(&mut self, place: String, reference: ObjectRef, object: Value) -> Result<(), Invalid> {
        check_depth(&place, &object)?;
        stage_of(&object).map_err(|problem| Invalid::new(&place, problem))?;
        self.references.push(reference);
        self.listed.push((place, object));
        Ok(())
    }
}

/// The stage that `object` asks for, if it does.
pub(crate) fn stage_of(object: &Value) -> Result<Option<i32>, String> {
    match &object["metadata"]["annotations"][STAGE] {
        Value::Null => Ok(None),
        stage => (stage.as_str().and_then(|it| it.parse().ok()).map(Some))
            .ok_or_else(|| format!("the annotation {STAGE} must be a whole number in quotes")),
    }
}
