//! Everything that an instance's children are rendered from.

use fleetward_driver::{Context, Halt, Invalid, ObjectRef, Readiness, Reason, Resource, State};

use super::{
    Env,
    elasticsearch::Elasticsearch,
    manifest::{Head, string_map},
    storage_settings::StorageSettings,
    volumes::Mount,
};
use crate::{
    StringMap,
    facts::Facts,
    images::Pins,
    kinds, names,
    spec::{Common, Role, Spec, Text},
};

pub struct Blueprint<'a> {
    pub context: &'a Context<'a>,
    /// The instance's name.
    pub name: &'a str,
    pub namespace: &'a str,
    pub spec: &'a Spec,
    /// The HTTP proxy variables that pods get.
    pub proxy: Env,
    pub generate_key: fn() -> String,
    pub on_openshift: bool,
    /// The Elasticsearch that is provisioned, if one is.
    pub elasticsearch: Option<Elasticsearch>,
    pub storage_settings: StorageSettings<'a>,
    /// Whether the running collector and query service are moving to another strategy or major
    /// version of Jaeger.
    pub hands_over: bool,
    pins: &'a Pins,
}

impl<'a> Blueprint<'a> {
    pub fn new(
        context: &'a Context<'a>,
        spec: &'a Spec,
        pins: &'a Pins,
        generate_key: fn() -> String,
    ) -> Result<Self, Halt> {
        Ok(Self {
            context,
            name: context.instance.name(),
            namespace: context.instance.namespace().unwrap_or_default(),
            spec,
            proxy: proxy_variables(context)?,
            generate_key,
            on_openshift: kinds::is_served(context, &kinds::ROUTE)?,
            elasticsearch: Elasticsearch::of(context, spec)?,
            storage_settings: StorageSettings::of(context, spec)?,
            hands_over: false,
            pins,
        })
    }

    /// The readiness of an instance that needs `resource`, if the cluster does not serve it.
    pub fn missing_api(
        &self,
        resource: &Resource,
        remedy: &str,
    ) -> Result<Option<Readiness>, Halt> {
        let (api, kind) = (resource.api_version(), &resource.kind.kind);
        Ok((!kinds::is_installed(self.context, resource)?).then(|| {
            let message = format!(
                "{kind} cannot be provisioned, as the cluster does not serve it in {api}: {remedy}"
            );
            Readiness::new(State::Failed, Reason::MissingApi, message)
        }))
    }

    /// The instance's name with `suffix`, however long that is.
    pub fn suffixed(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    /// Starts a child, with the base labels. They name the operator as its manager, because
    /// selectors and users' dashboards depend on that.
    pub(super) fn head(&self, resource: Resource, name: &str, component: &str) -> Head {
        let labels = string_map([
            ("app", "jaeger"),
            ("app.kubernetes.io/name", &names::label_value(name)),
            ("app.kubernetes.io/instance", &names::label_value(self.name)),
            ("app.kubernetes.io/component", component),
            ("app.kubernetes.io/part-of", "jaeger"),
            ("app.kubernetes.io/managed-by", "jaeger-operator"),
        ]);
        Head {
            namespace: resource.namespaced.then(|| self.namespace.into()),
            resource,
            name: name.into(),
            labels,
            annotations: StringMap::new(),
        }
    }

    /// Starts the Deployment of `role`.
    pub(super) fn deployment_head(&self, role: Role) -> Head {
        let name = match role {
            Role::AllInOne => self.name.into(),
            _ => self.suffixed(role.into()),
        };
        self.head(kinds::DEPLOYMENT, &name, role.into())
    }

    /// A block's common fields, completed from the top level's and with the default account.
    pub fn merged(&self, block: &Common) -> Common {
        let mut common = block.over(&self.spec.common);
        common.service_account = common.service_account.over(&self.name.to_owned().into());
        common
    }

    /// Adds `mounts` to the common fields of the block `field`, after the user's. A user's volume or
    /// mount of the same name replaces ours, and another one on the same path is a mistake.
    pub(super) fn add_mounts(
        &self,
        field: &str,
        common: &mut Common,
        mounts: impl IntoIterator<Item = Mount>,
    ) -> Result<(), Invalid> {
        for Mount { volume, mount } in mounts {
            let (name, path) = (&mount.name, &mount.mount_path);
            let mut others = common.volume_mounts.iter();
            if let Some(other) = others.find(|it| it.mount_path == *path && it.name != *name) {
                let is_top_level = self.spec.common.volume_mounts.contains(other);
                let block = if is_top_level { "spec" } else { field };
                let problem = format!("{path} is needed for the volume {name}");
                return Err(Invalid::new(format!("{block}.volumeMounts"), problem));
            }
            common.volumes.push(volume);
            common.volume_mounts.push(mount);
        }
        *common = common.alone();
        Ok(())
    }

    /// The image that the spec gives, or else the instance's default one for `program`.
    pub fn image(&self, given: &Text, program: &str) -> String {
        given.cloned().unwrap_or_else(|| self.pins.image(program))
    }

    /// What is known of the child that `head` names.
    pub(super) fn live(&self, head: &Head) -> Result<Facts, Halt> {
        Facts::of(self.context, &head.reference())
    }

    pub(super) fn live_deployment(&self, role: Role) -> Result<Facts, Halt> {
        self.live(&self.deployment_head(role))
    }
}

/// The readiness of an instance that waits for `object`.
pub fn waiting_for(object: &ObjectRef, why: &str) -> Readiness {
    let message = format!("waiting for {object}: {why}");
    Readiness::new(State::Progressing, Reason::Waiting, message)
}

/// The cluster's proxy variables, in the operator's order, each in upper and lower case.
fn proxy_variables(context: &Context<'_>) -> Result<Env, Halt> {
    let given = context.pod_proxy()?;
    let names = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].into_iter();
    Ok(names.fold(Env::default(), |env, name| {
        let value = given.get(name);
        env.given(name, value).given(&name.to_lowercase(), value)
    }))
}
