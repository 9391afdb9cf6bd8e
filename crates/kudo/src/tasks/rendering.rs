//! What templates see, and how their output becomes objects.

use fleetward_driver::{Child, Context, ObjectRef, Reason};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    TaskError,
    budget::{Measure, SharedBudget},
};
use crate::{
    api_versions, decorate,
    memory::Run,
    secrets::MIN_HIDDEN_BYTES,
    spec::{OperatorVersionSpec, PipeEntry, Place, Plan, TaskKind, Values},
    template::{self, Cost, Environment},
    version::Version,
    yaml,
};

const ENHANCEMENT: Reason = Reason::TaskEnhancementError;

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
    budget: SharedBudget,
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
        let (mut parameters, budget) = (Map::new(), SharedBudget::default());
        for parameter in &spec.parameters {
            let name = &parameter.name;
            let given = values.get(name).map(String::as_str);
            let value = parameter.value(given).map_err(|error| {
                TaskError::Fatal(Reason::InvalidParams, format!("parameter {name} {error}"))
            })?;
            budget.spend(Measure::Data, yaml::weight(&value))?;
            parameters.insert(name.clone(), value);
        }
        let seed = Sha256::new().chain_update(seed).chain_update(&run.uid);
        Ok(Self {
            context,
            version,
            run,
            values,
            variables: spec.variables(instance.name(), instance.namespace(), &parameters.into()),
            pipes: pipe_names(instance.name(), &run.plan, spec)?,
            environment: Environment {
                seed: seed.finalize().into(),
                now: run.started,
            },
            budget,
        })
    }

    /// The value of a declared parameter.
    pub fn parameter(&self, name: &str) -> Option<&Value> {
        self.variables["Params"].get(name)
    }

    /// The output of a template. With no `place`, it knows nothing of the plan.
    pub fn text(&self, name: &str, place: Option<Place<'_>>) -> Result<String, TaskError> {
        let fatal = |problem| TaskError::Fatal(Reason::TaskRenderingError, problem);
        let missing = || fatal(format!("{} has no template {name}", self.version.reference));
        let text = self.version.spec.templates.get(name).ok_or_else(missing)?;
        self.budget.spend(Measure::Templates, 1)?;
        self.budget.spend(Measure::Source, text.len())?;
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
        let is_allowed = (self.budget.spend(Measure::Steps, cost.steps))
            .and(self.budget.spend(Measure::Work, cost.work));
        let output = output.map_err(|error| {
            // A template can pass anything to `fail`.
            let values = self.values.values().map(String::as_str);
            let secrets: Vec<_> = values.filter(|it| it.len() >= MIN_HIDDEN_BYTES).collect();
            fatal(error.hiding(&secrets).to_string())
        })?;
        is_allowed?;
        self.budget.spend(Measure::Output, output.len())?;
        Ok(output)
    }

    /// Pays for what has been read from a template's output.
    pub fn hold(&self, value: &Value) -> Result<(), TaskError> {
        self.budget.spend(Measure::Data, yaml::weight(value))
    }

    /// The objects that a template renders, as they are written.
    pub fn objects(&self, name: &str, place: Place<'_>) -> Result<Vec<Child>, TaskError> {
        let documents = yaml::documents(&self.text(name, Some(place))?);
        let documents = documents.map_err(|error| TaskError::bad_output(name, error))?;
        documents.iter().try_for_each(|it| self.hold(it))?;
        self.budget.spend(Measure::Objects, documents.len())?;
        let object = |(document, n)| {
            Child::new(document)
                .map_err(|it| TaskError::bad_output(name, format!("object {n}: {it}")))
        };
        documents.into_iter().zip(1..).map(object).collect()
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
                return Err(TaskError::Missing(ENHANCEMENT, problem));
            }
        };
        let fatal =
            |problem: &str| TaskError::Fatal(ENHANCEMENT, format!("{reference}: {problem}"));
        let (instance, version) = (self.context.instance, &self.version.spec);
        let owners = manifest["metadata"]["ownerReferences"].as_array();
        let is_another = |it: &Value| it["controller"] == true && it["uid"] != instance.uid();
        if owners.is_some_and(|owners| owners.iter().any(is_another)) {
            return Err(fatal("its template gives it another controller"));
        }
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            for field in ["managedFields", "namespace", "resourceVersion", "uid"] {
                metadata.remove(field);
            }
        }
        if let Some(namespace) = reference.namespace.as_deref() {
            manifest["metadata"]["namespace"] = namespace.into();
        }
        let (kind, name) = (&reference.kind, instance.name());
        decorate::apply(&mut manifest, kind, name, version, self.run, place)
            .map_err(|problem| fatal(&problem))?;
        Child::new(manifest).map_err(|error| fatal(&error.to_string()))
    }
}

/// The object of each pipe key in a plan.
fn pipe_names(instance: &str, plan: &str, spec: &OperatorVersionSpec) -> Result<Value, TaskError> {
    let mut names = Map::new();
    for place in spec.plans.get(plan).into_iter().flat_map(Plan::places) {
        let task = spec.task(place.task);
        let pipes = task.filter(|task| task.kind() == Some(TaskKind::Pipe));
        for PipeEntry { key, .. } in pipes.iter().flat_map(|task| &task.spec.pipe) {
            let name = pipe_name(instance, plan, place, key);
            if names.insert(key.clone(), name.into()).is_some() {
                let problem = format!("it has the pipe key {key} twice");
                return Err(TaskError::Fatal(Reason::InvalidPlan, problem));
            }
        }
    }
    Ok(names.into())
}

pub fn pipe_name(instance: &str, plan: &str, place: Place<'_>, key: &str) -> String {
    let parts = [instance, plan, place.phase, place.step, place.task, key];
    let is_dropped = |it: char| !it.is_ascii_alphanumeric();
    let parts = parts.map(|part| part.to_lowercase().replace(is_dropped, ""));
    parts.join(".")
}
