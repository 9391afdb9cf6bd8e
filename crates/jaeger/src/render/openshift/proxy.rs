//! The oauth-proxy, which puts OpenShift's login in front of the UI.

use fleetward_driver::{Child, Halt, Invalid, Reason, Warning};
use k8s_openapi::api::core::v1::Container;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};

use super::{
    login::{certificate_name, is_unavailable, is_wanted},
    route,
    trust::Bundle,
};
use crate::{
    images, kinds,
    names::{self, COOKIE_FLAG, PROXY_CONTAINER},
    ports,
    render::{Blueprint, pod, volumes::Mount, workload::Workload},
    spec::{Common, FreeForm, Role, Text},
};

const COOKIE_LENGTH: usize = 22;
const TLS_DIRECTORY: &str = "/etc/tls/private";
const SIGN_IN_PATH: &str = "/oauth/sign_in";

/// Says so if the login [is unavailable](is_unavailable).
pub fn warning(blueprint: &Blueprint<'_>) -> Option<Warning> {
    is_unavailable(blueprint).then(|| Warning {
        reason: Reason::LoginUnavailable,
        message: "spec.ingress: the oauth-proxy needs OpenShift, so the UI gets no Ingress, node \
                  port or load balancer; set spec.ingress.security to none to expose it without a \
                  login"
            .into(),
    })
}

/// The account that OpenShift knows the proxy by, unless the spec names another.
pub fn account(blueprint: &Blueprint<'_>) -> Result<Option<Child>, Invalid> {
    if !is_wanted(blueprint) || users_account(blueprint).is_some() {
        return Ok(None);
    }
    let name = account_name(blueprint);
    let mut head = blueprint.head(kinds::SERVICE_ACCOUNT, &name, "service-account-oauth-proxy");
    let route = format!(r#"{{"kind":"Route","name":"{}"}}"#, route::name(blueprint));
    head.annotations.insert(
        "serviceaccounts.openshift.io/oauth-redirectreference.primary".into(),
        format!(r#"{{"kind":"OAuthRedirectReference","apiVersion":"v1","reference":{route}}}"#),
    );
    head.child(json!({})).map(Some)
}

/// The binding that lets the proxy check the bearer tokens of requests to `delegateUrls`.
pub fn delegation(blueprint: &Blueprint<'_>) -> Result<Option<Child>, Invalid> {
    let (name, namespace) = (blueprint.name, blueprint.namespace);
    let urls = &blueprint.spec.ingress.openshift.delegate_urls;
    if !is_wanted(blueprint) || urls.get().is_none() {
        return Ok(None);
    }
    let name = names::to_dns(&format!("{namespace}-{name}-oauth-proxy-auth-delegator"));
    let head = blueprint.head(kinds::CLUSTER_ROLE_BINDING, &name, "service-account");
    let role =
        json!({ "apiGroup": kinds::RBAC, "kind": "ClusterRole", "name": kinds::AUTH_DELEGATOR });
    let subject = json!({ "kind": "ServiceAccount", "namespace": namespace, "name": account_name(blueprint) });
    head.child(json!({ "roleRef": role, "subjects": [subject] }))
        .map(Some)
}

/// Ends the menu in the UI's configuration with a way to log out, unless it has one.
pub fn offer_logout(blueprint: &Blueprint<'_>, ui: &mut FreeForm) {
    let block = &blueprint.spec.ingress;
    let logs_out = |it: &Value| (it["url"].as_str()).is_some_and(|url| url.contains(SIGN_IN_PATH));
    if is_wanted(blueprint)
        && block.is_enabled()
        && !block.openshift.skip_logout
        && let Value::Array(menu) = ui.entry("menu").or_insert(json!([]))
        && !menu.iter().any(logs_out)
    {
        menu.push(json!({ "label": "Log Out", "url": SIGN_IN_PATH, "anchorTarget": "_self" }));
    }
}

/// Adds the proxy to the workload that serves the UI.
pub fn add_to(blueprint: &Blueprint<'_>, workload: &mut Workload) -> Result<(), Halt> {
    if !is_wanted(blueprint) {
        return Ok(());
    }
    let (top, block) = (&blueprint.spec.common, &blueprint.spec.ingress);
    let name = certificate_name(blueprint);
    let certificate = Mount::secret(name.clone(), name, TLS_DIRECTORY).writable();
    let trusted = Bundle::Trusted.mount(blueprint).map(|it| it.mount);
    let mut common = Common {
        resources: block.common.over(top).resources,
        volume_mounts: [certificate.mount].into_iter().chain(trusted).collect(),
        ..Common::default()
    };
    if block.openshift.htpasswd_file.get().is_some() {
        common.volume_mounts.extend_from_slice(&top.volume_mounts);
    }
    let image = blueprint.image(&Text::default(), images::OAUTH_PROXY);
    workload.pod.containers.push(Container {
        args: Some(flags(blueprint)?),
        env: Some(blueprint.proxy.clone().into_vars()),
        ports: Some(vec![ports::OAUTH_PROXY.of_container()]),
        ..pod::container(&common.alone(), PROXY_CONTAINER, image)
    });
    workload.add_volumes([certificate.volume]);
    workload.pod.service_account_name = Some(account_name(blueprint));
    Ok(())
}

fn flags(blueprint: &Blueprint<'_>) -> Result<Vec<String>, Halt> {
    let ingress = &blueprint.spec.ingress;
    let (options, block) = (&ingress.options, &ingress.openshift);
    let mut flags = vec![
        format!("--https-address=:{}", ports::OAUTH_PROXY.number),
        format!("--openshift-service-account={}", account_name(blueprint)),
        "--provider=openshift".into(),
        format!("--tls-cert={TLS_DIRECTORY}/tls.crt"),
        format!("--tls-key={TLS_DIRECTORY}/tls.key"),
        format!("--upstream=http://localhost:{}", ports::QUERY_HTTP.number),
    ];
    if !options.has("cookie-secret") {
        flags.push(format!("{COOKIE_FLAG}{}", cookie_secret(blueprint)?));
    }
    let review = block.sar.clone().unwrap_or_else(|| {
        let namespace = blueprint.namespace;
        format!(r#"{{"namespace": "{namespace}", "resource": "pods", "verb": "get"}}"#)
    });
    if !review.trim().is_empty() {
        flags.push(format!("--openshift-sar={review}"));
    }
    if let Some(timeout) = block.timeout.canonical() {
        flags.push(format!("--upstream-timeout={timeout}"));
    }
    if let Some(urls) = block.delegate_urls.get() {
        flags.push(format!("--openshift-delegate-urls={urls}"));
    }
    if let Some(file) = block.htpasswd_file.get() {
        flags.push("--display-htpasswd-form=false".into());
        flags.push(format!("--htpasswd-file={file}"));
    }
    flags.extend(options.flags());
    flags.sort();
    Ok(flags)
}

/// The live secret, so that pods do not restart and sessions outlast a change of strategy.
fn cookie_secret(blueprint: &Blueprint<'_>) -> Result<String, Halt> {
    let current = blueprint.spec.acting(Role::Query);
    for role in [current, Role::AllInOne, Role::Query] {
        if let Some(secret) = blueprint.live_deployment(role)?.cookie_secret {
            return Ok(secret);
        }
    }
    Ok(Alphanumeric.sample_string(&mut blueprint.context.rng(), COOKIE_LENGTH))
}

fn users_account(blueprint: &Blueprint<'_>) -> Option<String> {
    let query = &blueprint.spec.server(Role::Query).common;
    let top = &blueprint.spec.common;
    query.service_account.over(&top.service_account).cloned()
}

fn account_name(blueprint: &Blueprint<'_>) -> String {
    users_account(blueprint).unwrap_or_else(|| blueprint.suffixed("ui-proxy"))
}
