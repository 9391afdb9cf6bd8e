//! Finds the OperatorVersion that an Instance runs.

use fleetward_driver::{Context, Halt, ObjectRef};
use serde::Deserialize;

use crate::spec::{OPERATOR_VERSION, OperatorVersionSpec, Reference};

/// An OperatorVersion in the cluster.
pub struct Version {
    pub reference: ObjectRef,
    pub spec: OperatorVersionSpec,
}

/// An OperatorVersion, or why there is none to use.
pub type Lookup = Result<Version, String>;

impl Version {
    /// The one that the instance means by `reference`. The instance wakes when it changes.
    pub fn find(context: &Context<'_>, reference: &Reference) -> Result<Lookup, Halt> {
        if reference.name.is_empty() {
            return Ok(Err("spec.operatorVersion.name is empty".into()));
        }
        let namespace = Some(&*reference.namespace).filter(|it| !it.is_empty());
        let namespace = namespace.or(context.instance.namespace());
        let reference = OPERATOR_VERSION.kind.object(namespace, &reference.name);
        Self::read(context, reference)
    }

    pub fn read(context: &Context<'_>, reference: ObjectRef) -> Result<Lookup, Halt> {
        #[derive(Deserialize)]
        struct WithSpec {
            spec: Option<OperatorVersionSpec>,
        }
        let Some(object) = context.input(reference.clone())? else {
            return Ok(Err(format!("{reference} does not exist")));
        };
        let spec = object.decode().map(|it: WithSpec| it.spec);
        Ok(match spec.map(Option::unwrap_or_default) {
            Ok(spec) => Ok(Self { reference, spec }),
            Err(error) => Err(format!("{reference} is malformed at {}", error.field)),
        })
    }

    pub fn has_plan(&self, name: &str) -> bool {
        self.spec.plans.contains_key(name)
    }
}
