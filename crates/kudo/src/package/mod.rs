//! KUDO packages: folders or archives that become an `Operator` and an `OperatorVersion`.

mod checks;
mod error;
mod manifests;
mod source;
#[cfg(test)]
mod tests;

use std::{fmt::Display, path::Path};

use serde::Serialize;
use serde_json::{Value, json};

use self::source::{OPERATOR_FILE, PARAMETERS_FILE, Source, TEMPLATES};
pub use self::{error::PackageError, source::Decode};
use crate::{
    decorate,
    spec::{
        API_VERSION, InstanceSpec, OperatorSpec, OperatorVersionSpec, Reference, TaskKind, Values,
    },
    template::{self, Environment},
    yaml,
};

/// How many packages may be read for one, which also bounds the depth of dependencies.
const MAX_PACKAGES: usize = 100;
/// Later ones are dropped.
const MAX_WARNINGS: usize = 1000;

/// One version of one operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    /// The spec of its `Operator`.
    pub operator: OperatorSpec,
    /// The spec of its `OperatorVersion`.
    pub version: OperatorVersionSpec,
}

/// A package with all that it needs.
#[derive(Debug)]
pub struct Bundle {
    /// The package that was asked for.
    pub package: Package,
    /// What its KudoOperator tasks install, each after its own dependencies.
    pub dependencies: Vec<Package>,
    /// What KUDO accepts, and the author is unlikely to have meant.
    pub warnings: Vec<PackageError>,
}

impl Bundle {
    /// Reads the folder or the `.tgz` at `path`, and the packages that it depends on.
    pub fn load(path: &Path, decode: Decode) -> Result<Self, PackageError> {
        let mut loader = Loader {
            source: Source::new(decode),
            dependents: Vec::new(),
            dependencies: Vec::new(),
            warnings: Vec::new(),
            count: 0,
        };
        Ok(Self {
            package: loader.load(path)?,
            dependencies: loader.dependencies,
            warnings: loader.warnings,
        })
    }

    /// Every package, in an order to install them in.
    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.dependencies.iter().chain([&self.package])
    }
}

impl Package {
    /// The name of its `Operator`.
    pub fn name(&self) -> &str {
        &self.version.operator.name
    }

    /// The name of its `OperatorVersion`.
    pub fn version_name(&self) -> String {
        let version = &self.version;
        OperatorVersionSpec::name_of(self.name(), &version.app_version, &version.version)
    }

    /// Its `Operator`, with no namespace.
    pub fn operator_object(&self) -> Value {
        object("Operator", self.name(), &self.operator)
    }

    /// Its `OperatorVersion`, with no namespace.
    pub fn version_object(&self) -> Value {
        object("OperatorVersion", &self.version_name(), &self.version)
    }

    /// The spec of a new `Instance` of it.
    pub fn instance_spec(&self, parameters: Values) -> InstanceSpec {
        InstanceSpec {
            operator_version: Reference::to(self.version_name()),
            parameters,
            ..InstanceSpec::default()
        }
    }

    /// A new `Instance` of it, with no namespace.
    pub fn instance_object(&self, name: &str, parameters: Values) -> Value {
        let mut instance = object("Instance", name, &self.instance_spec(parameters));
        instance["metadata"]["labels"] = json!({ decorate::OPERATOR: self.name() });
        instance
    }

    /// The `Namespace` for an Instance, from the package's `namespaceManifest` if it has one.
    pub fn namespace_object(
        &self,
        namespace: &str,
        instance: &str,
        parameters: &Values,
        environment: &Environment,
    ) -> Result<Value, PackageError> {
        let name = &self.operator.namespace_manifest;
        let invalid =
            |problem: &dyn Display| PackageError::new(Path::new(TEMPLATES).join(name), problem);
        let mut metadata = json!({});
        if let Some(text) = self.version.templates.get(name) {
            let values = self.version.parameters.iter().map(|parameter| {
                let value = parameter.value(parameters.get(&parameter.name).map(String::as_str));
                (parameter.name.clone(), value.unwrap_or_default())
            });
            let data = self
                .version
                .variables(instance, Some(namespace), &values.collect());
            let text =
                template::render(name, text, &data, environment).map_err(|it| invalid(&it))?;
            let manifest = yaml::parse(&text).map_err(|it| invalid(&it))?;
            if manifest["kind"] != "Namespace" {
                return Err(invalid(&"the namespaceManifest must be one Namespace"));
            }
            for field in ["labels", "annotations"] {
                if let Some(entries) = manifest["metadata"].get(field) {
                    metadata[field] = entries.clone();
                }
            }
        }
        metadata["name"] = namespace.into();
        Ok(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }))
    }
}

fn object(kind: &str, name: &str, spec: &impl Serialize) -> Value {
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

struct Loader {
    source: Source,
    /// The versions that wait for the package being read, outermost first.
    dependents: Vec<String>,
    dependencies: Vec<Package>,
    warnings: Vec<PackageError>,
    count: usize,
}

impl Loader {
    fn load(&mut self, path: &Path) -> Result<Package, PackageError> {
        self.count += 1;
        if self.count > MAX_PACKAGES {
            let problem = format!("there are more than {MAX_PACKAGES} dependencies");
            return Err(PackageError::new(path, problem));
        }
        let files = self.source.read(path)?;
        let mut package = manifests::convert(path, files, &mut self.warnings)?;
        checks::check(&package, path, &mut self.warnings)?;
        self.warnings.truncate(MAX_WARNINGS);

        let name = package.version_name();
        if self.dependents.contains(&name) {
            let cycle = format!("{} needs {name}", self.dependents.join(" needs "));
            return Err(PackageError::new(path, format!("a cycle: {cycle}")));
        }
        self.dependents.push(name);
        for task in &mut package.version.tasks {
            if task.kind() == Some(TaskKind::KudoOperator) {
                let child = self.dependency(path, &task.name, &task.spec.package)?;
                task.spec.package = child.version.operator.name;
                task.spec.operator_version = child.version.version;
                task.spec.app_version = child.version.app_version;
            }
        }
        self.dependents.pop();
        Ok(package)
    }

    fn dependency(
        &mut self,
        root: &Path,
        task: &str,
        place: &str,
    ) -> Result<Package, PackageError> {
        let in_task = |problem: String| {
            PackageError::new(root.join(OPERATOR_FILE), format!("task {task}: {problem}"))
        };
        if !place.starts_with(['.', '/']) {
            // A URL may hold a password, so it is not repeated.
            return Err(in_task(
                "packages are not fetched from repositories or URLs; download this one, and give \
                 its path as the package, such as ../NAME or ./NAME.tgz"
                    .into(),
            ));
        }
        let path = self.source.resolve(root, place);
        let child = self.load(&path).map_err(|it| in_task(it.to_string()))?;
        let name = child.version_name();
        let mut known = self.dependencies.iter();
        match known.find(|it| it.version_name() == name) {
            Some(twin) if *twin != child => {
                return Err(in_task(format!("two different packages are both {name}")));
            }
            Some(_) => {}
            None => self.dependencies.push(child.clone()),
        }
        Ok(child)
    }
}
