//! `fleetward kudo install`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use fleetward_cluster::{
    kubeconfig::{Contexts, Source},
    text,
};
use fleetward_kudo::{
    client,
    package::{Bundle, Package},
    spec::Values,
    template::Environment,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    cluster::{Consent, Namespace, unknown_parameter},
    progress,
};
use crate::{
    manifests,
    output::{self, Format},
    values,
};

/// Install a package in the current context, or update or upgrade an Instance of it
#[derive(clap::Args)]
#[command(after_help = "\
This creates the package's Operator, OperatorVersion and Instance. Its plans are run by the fleet
that manages the cluster. Parameters that you leave out keep the values that they have.

Examples:
  fleetward kudo install deploy/examples/kudo/shop --wait
  fleetward kudo install deploy/examples/kudo/shop -p REPLICAS=3    Update it
  fleetward kudo install shop-1.1.0.tgz                             Upgrade it
  fleetward kudo install shop-1.1.0.tgz --dry-run                   Only print the resources")]
pub struct Install {
    /// The package: a folder with an operator.yaml, or a .tgz of one
    #[arg(value_name = "DIR|TGZ")]
    package: PathBuf,

    /// The name of the Instance [default: the operator's name, followed by -instance]
    #[arg(long, value_name = "NAME", value_parser = values::label)]
    instance: Option<String>,

    /// Set a parameter; repeat it for several
    #[arg(short, long, value_name = "NAME=VALUE")]
    parameter: Vec<String>,

    /// Return a parameter to its default; repeat it for several
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    unset: Vec<String>,

    /// Show the plan's progress until it ends, and fail if it does
    #[arg(long)]
    wait: bool,

    /// How long --wait waits. The plan goes on afterwards
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = values::duration(Duration::from_secs(1)..=Duration::from_hours(24)))]
    timeout: Duration,

    /// Print the resources of a first installation, without reading or changing any cluster
    #[arg(long)]
    dry_run: bool,

    /// How --dry-run prints them: YAML documents, a JSON List, or a table of their names
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where to install")]
struct Target {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE", value_parser = values::label)]
    namespace: Option<String>,

    /// Create the namespace if it is missing, from the package's namespaceManifest if it has one
    #[arg(long)]
    create_namespace: bool,

    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Target {
    async fn connect(&self) -> Result<Namespace> {
        let named = |name: &String| Contexts::Named(vec![name.clone()]);
        let source = Source::File {
            path: self.kubeconfig.clone(),
            contexts: self.context.as_ref().map_or(Contexts::Current, named),
        };
        let (context, credentials) = source.load()?.pop_first().context("no context")?;
        let credentials = credentials?;
        let name = self.namespace.as_deref().unwrap_or(credentials.namespace());
        let target = format!("Context {context}, namespace {name}");
        output::note(output::printable(&target));
        Ok(Namespace {
            api: credentials.connect().await?,
            name: name.into(),
        })
    }
}

impl Install {
    pub async fn run(self) -> Result<()> {
        ensure!(
            !(self.dry_run && self.wait),
            "--wait cannot be used with --dry-run"
        );
        let bundle = Bundle::load(&self.package, text::decode)?;
        bundle.warnings.iter().for_each(output::warn);
        let package = &bundle.package;
        let given = self.parameters(package)?;
        let name = match &self.instance {
            Some(name) => name.clone(),
            None => (values::label(&format!("{}-instance", package.name())).ok())
                .context("the operator's name is too long for an Instance; pass --instance")?,
        };
        if self.dry_run {
            return self.print(&bundle, &name, given);
        }

        // Every refusal comes before the first write.
        let namespace = self.target.connect().await?;
        let mut writes = Vec::new();
        for package in bundle.packages() {
            writes.extend(namespace.package(package, &self.consent).await?);
        }
        let change = namespace.instance(package, &name, given, &self.unset, &self.consent);
        let change = change.await?;
        if self.target.create_namespace {
            let object = namespace_object(package, &namespace.name, &name, &change.parameters)?;
            namespace.create(&object).await?;
        }
        for write in writes {
            namespace.write(write).await?;
        }
        let instance = namespace.write(change.write).await?;
        if self.wait {
            progress::follow(&namespace, &instance, &change.superseded, self.timeout).await?;
        }
        Ok(())
    }

    /// The values of `-p`. No message shows one, since it may be a password.
    fn parameters(&self, package: &Package) -> Result<Values> {
        let mut given = Values::new();
        for (number, assignment) in (1..).zip(&self.parameter) {
            let (name, value) = (assignment.split_once('='))
                .with_context(|| format!("-p number {number} is not of the form NAME=VALUE"))?;
            if package.version.parameter(name).is_none() {
                bail!(unknown_parameter(name, package));
            }
            let is_new = given.insert(name.into(), value.into()).is_none();
            ensure!(
                is_new && !self.unset.iter().any(|it| it == name),
                "the parameter {name} is given twice"
            );
        }
        Ok(given)
    }

    fn print(&self, bundle: &Bundle, name: &str, given: Values) -> Result<()> {
        let package = &bundle.package;
        let namespace = self.target.namespace.as_deref();
        let mut objects = Vec::new();
        if self.target.create_namespace {
            let namespace = namespace.context("with --dry-run, --create-namespace needs -n")?;
            objects.push(namespace_object(package, namespace, name, &given)?);
        }
        let spec = package.instance_spec(given.clone());
        client::foresee(None, None, &spec, &package.version)?;
        let definitions = bundle.packages();
        let definitions = definitions.flat_map(|it| [it.operator_object(), it.version_object()]);
        for mut object in definitions.chain([package.instance_object(name, given)]) {
            if let Some(namespace) = namespace {
                object["metadata"]["namespace"] = namespace.into();
            }
            objects.push(object);
        }
        output::print(&manifests::show(&objects, self.output))
    }
}

fn namespace_object(
    package: &Package,
    name: &str,
    instance: &str,
    values: &Values,
) -> Result<Value> {
    let environment = Environment {
        seed: rand::random(),
        now: Timestamp::now(),
    };
    Ok(package.namespace_object(name, instance, values, &environment)?)
}
