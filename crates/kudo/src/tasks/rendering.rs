//! What templates see, and how their output becomes objects.

use fleetward_driver::{Child, Context, ObjectRef, Reason};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    TaskError,
    allowance::{Allowance, Measure},
    place::{Place, pipe_names},
};
use crate::{
    api_versions,
    decorate::Decoration,
    memory::Run,
    spec::Values,
    template::{
        Cost, Environment, {self},
    },
    version::Version,
    yaml,
};

const ENHANCEMENT: Reason = Reason::TaskEnhancementError;

/// Shorter values are likely to be ordinary words of a message.
const MIN_HIDDEN_CHARS: usize = 6;

/// One run of a plan, as its tasks see it.
pub struct RenderContext<'a> {
    pub context: &'a Context<'a>,
    pub version: &'a Version,
    pub run: &'a Run,
    values: &'a Values,
    /// The variables that every template has.
    variables: Value,
    pipes: Value,
    environment: Environment,
    allowance: Allowance,
}

impl<'a> RenderContext<'a> {
    pub fn new(
        context: &'a Context<'a>,
        version: &'a Version,
        values: &'a Values,
        run: &'a Run,
        seed: [u8; 32],
    ) -> Result<Self, TaskError> {
        let (instance, spec) = (context.instance, &version.spec);
        let (mut parameters, allowance) = (Map::new(), Allowance::default());
        for parameter in &spec.parameters {
            let name = &parameter.name;
            let value = parameter
                .value(values.get(name).map(String::as_str))
                .map_err(|error| {
                    TaskError::fatal(Reason::InvalidParams, format!("parameter {name} {error}"))
                })?;
            allowance.spend(Measure::Data, yaml::weight(&value))?;
            parameters.insert(name.clone(), value);
        }
        let seed = Sha256::new().chain_update(seed).chain_update(&run.uid);
        Ok(Self {
            context,
            version,
            run,
            values,
            variables: json!({
                "Name": instance.name(),
                "Namespace": instance.namespace(),
                "OperatorName": spec.operator.name,
                "OperatorVersion": spec.version,
                "AppVersion": spec.app_version,
                "Params": parameters,
            }),
            pipes: pipe_names(instance.name(), &run.plan, spec)?.into(),
            environment: Environment {
                seed: seed.finalize().into(),
                now: run.started,
            },
            allowance,
        })
    }

    /// The value of a declared parameter.
    pub fn parameter(&self, name: &str) -> Option<&Value> {
        self.variables["Params"].get(name)
    }

    /// The output of a template. With no `place`, it knows nothing of the plan.
    pub fn text(&self, name: &str, place: Option<Place<'_>>) -> Result<String, TaskError> {
        let Some(text) = self.version.spec.templates.get(name) else {
            let problem = format!("{} has no template {name}", self.version.reference);
            return Err(TaskError::fatal(Reason::TaskRenderingError, problem));
        };
        self.allowance.spend(Measure::Templates, 1)?;
        self.allowance.spend(Measure::Source, text.len())?;
        let mut variables = self.variables.clone();
        if let Some(place) = place {
            variables["PlanName"] = self.run.plan.as_str().into();
            variables["PhaseName"] = place.phase.into();
            variables["StepName"] = place.step.into();
            variables["Pipes"] = self.pipes.clone();
        }
        let mut cost = Cost::default();
        let output =
            template::render_counting(name, text, &variables, &self.environment, &mut cost);
        let is_allowed = (self.allowance.spend(Measure::Steps, cost.steps))
            .and(self.allowance.spend(Measure::Work, cost.work));
        let output = output.map_err(|error| {
            TaskError::fatal(
                Reason::TaskRenderingError,
                error.hiding(&self.secrets()).to_string(),
            )
        })?;
        is_allowed?;
        self.allowance.spend(Measure::Output, output.len())?;
        Ok(output)
    }

    /// Pays for what has been read from a template's output.
    pub fn hold(&self, value: &Value) -> Result<(), TaskError> {
        self.allowance.spend(Measure::Data, yaml::weight(value))
    }

    /// The objects that a template renders, as they are written.
    pub fn objects(&self, name: &str, place: Place<'_>) -> Result<Vec<Child>, TaskError> {
        let fatal = |problem| {
            TaskError::fatal(
                Reason::TaskRenderingError,
                format!("the output of template {name}, {problem}"),
            )
        };
        let documents = yaml::documents(&self.text(name, Some(place))?);
        let documents = documents.map_err(|error| fatal(error.to_string()))?;
        documents.iter().try_for_each(|it| self.hold(it))?;
        self.allowance.spend(Measure::Objects, documents.len())?;
        let numbered = documents.into_iter().zip(1..);
        numbered
            .map(|(document, n)| {
                Child::new(document).map_err(|error| fatal(format!("object {n}: {error}")))
            })
            .collect()
    }

    /// Where an object of this kind and name goes. `None` if the cluster lacks its kind.
    pub fn situate(&self, written: &ObjectRef) -> Result<Option<ObjectRef>, TaskError> {
        let namespaced = self.context.is_namespaced(&written.kind)?;
        Ok(namespaced.map(|namespaced| {
            let namespace = self.context.instance.namespace().filter(|_| namespaced);
            written.kind.clone().object(namespace, &written.name)
        }))
    }

    /// The object as it is applied, but for the hash of its dependencies.
    pub fn decorate(&self, object: &Child, place: Place<'_>) -> Result<Child, TaskError> {
        let (written, mut manifest) = (object.reference(), object.manifest().clone());
        let reference = match self.situate(written)? {
            Some(it) if api_versions::is_served(self.context, &it.kind, &manifest)? => it,
            _ => {
                let problem = api_versions::explain(self.context, &written.kind, &manifest)?;
                return Err(TaskError::missing(ENHANCEMENT, problem));
            }
        };
        let fatal =
            |problem: &str| TaskError::fatal(ENHANCEMENT, format!("{reference}: {problem}"));
        let mut owners = manifest["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        if owners.any(|it| it["controller"] == true && it["uid"] != self.context.instance.uid()) {
            return Err(fatal("its template gives it another controller"));
        }
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            for field in ["managedFields", "namespace", "resourceVersion", "uid"] {
                metadata.remove(field);
            }
            metadata.extend(
                reference
                    .namespace
                    .clone()
                    .map(|it| ("namespace".into(), it.into())),
            );
        }
        let decoration = Decoration {
            instance: self.context.instance.name(),
            operator: &self.version.spec.operator.name,
            version: &self.version.spec.version,
            plan: &self.run.plan,
            run: &self.run.uid,
            phase: place.phase,
            step: place.step,
        };
        decoration
            .apply(&reference.kind, &mut manifest)
            .map_err(|field| fatal(&format!("{field} must be a map")))?;
        Child::new(manifest).map_err(|error| fatal(&error.to_string()))
    }

    /// A template can pass anything to `fail`.
    fn secrets(&self) -> Vec<&str> {
        let values = self.values.values().map(String::as_str);
        values.filter(|it| it.len() >= MIN_HIDDEN_CHARS).collect()
    }
}
