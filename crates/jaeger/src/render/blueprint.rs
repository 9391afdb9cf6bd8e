//! Everything that an instance's children are rendered from.

use fleetward_driver::{Context, Halt, Readiness, Reason, Resource, State};

use super::{Env, elasticsearch::Elasticsearch, manifest::Head};
use crate::{
    StringMap,
    facts::Facts,
    images::Pins,
    kinds, names,
    spec::{Common, Spec, Text},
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
    /// Whether the running collector and query service are moving to another
    /// [`Layout`](crate::layout::Layout).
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
        let (name, namespace) = (
            context.instance.name(),
            context.instance.namespace().unwrap_or_default(),
        );
        Ok(Self {
            context,
            name,
            namespace,
            spec,
            proxy: proxy_variables(context)?,
            generate_key,
            on_openshift: kinds::is_served(context, &kinds::ROUTE)?,
            elasticsearch: Elasticsearch::of(context, spec)?,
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
        let labels = [
            ("app", "jaeger".into()),
            ("app.kubernetes.io/name", names::label_value(name)),
            ("app.kubernetes.io/instance", names::label_value(self.name)),
            ("app.kubernetes.io/component", component.into()),
            ("app.kubernetes.io/part-of", "jaeger".into()),
            ("app.kubernetes.io/managed-by", "jaeger-operator".into()),
        ];
        Head {
            namespace: resource.namespaced.then(|| self.namespace.into()),
            resource,
            name: name.into(),
            labels: labels
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
            annotations: StringMap::new(),
        }
    }

    /// A block's common fields, completed from the top level's and with the default account.
    pub fn merged(&self, block: &Common) -> Common {
        let mut common = block.over(&self.spec.common);
        common.service_account = common.service_account.over(&self.name.to_owned().into());
        common
    }

    /// The image that the spec gives, or else the instance's default one for `program`.
    pub fn image(&self, given: &Text, program: &str) -> String {
        given.cloned().unwrap_or_else(|| self.pins.image(program))
    }

    /// What is known of the child that `head` names.
    pub(super) fn live(&self, head: &Head) -> Result<Facts, Halt> {
        Facts::of(self.context, &head.reference())
    }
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
