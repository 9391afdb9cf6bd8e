//! The certificates that OpenShift supplies: two CA bundles, and the collector's own.

use fleetward_driver::{Child, Invalid, Link, Policy};
use serde_json::json;

use crate::{
    kinds, names,
    render::{Blueprint, services, volumes::Mount},
    spec::Options,
};

const COLLECTOR_DIRECTORY: &str = "/etc/tls-config";
const TRUSTED_REQUEST: &str = "config.openshift.io/inject-trusted-cabundle";
const SERVICE_REQUEST: &str = "service.beta.openshift.io/inject-cabundle";

/// A ConfigMap that OpenShift fills with certificates of authorities.
#[derive(Clone, Copy)]
pub enum Bundle {
    /// Those that the cluster trusts.
    Trusted,
    /// The one that signs the certificates of Services.
    Service,
}

impl Bundle {
    pub const ALL: [Self; 2] = [Self::Trusted, Self::Service];

    /// The ConfigMap in `namespace`, if pods are to mount it.
    pub fn config_map(
        self,
        blueprint: &Blueprint<'_>,
        namespace: &str,
    ) -> Result<Option<Child>, Invalid> {
        if !self.is_wanted(blueprint) {
            return Ok(None);
        }
        let name = blueprint.suffixed(self.suffix());
        let (component, body) = match self {
            Self::Trusted => ("ca-configmap", json!({ "data": { "ca-bundle.crt": "" } })),
            Self::Service => ("service-ca-configmap", json!({})),
        };
        let mut head = blueprint.head(kinds::CONFIG_MAP, &name, component);
        head.namespace = Some(namespace.into());
        match self {
            Self::Trusted => head.labels.insert(TRUSTED_REQUEST.into(), "true".into()),
            Self::Service => head
                .annotations
                .insert(SERVICE_REQUEST.into(), "true".into()),
        };
        // The operator gave these no owner, since it also copied them to other namespaces.
        Ok(Some(head.child(body)?.with_policy(Policy {
            link: Link::None,
            initial: Some("data"),
            ..Policy::default()
        })))
    }

    pub fn mount(self, blueprint: &Blueprint<'_>) -> Option<Mount> {
        let (key, file) = match self {
            Self::Trusted => ("ca-bundle.crt", "tls-ca-bundle.pem"),
            Self::Service => ("service-ca.crt", "service-ca.crt"),
        };
        self.is_wanted(blueprint).then(|| {
            let volume = self.volume_name(blueprint.name);
            let source = blueprint.suffixed(self.suffix());
            Mount::config_map(volume, source, key, self.directory(), file)
        })
    }

    pub fn volume_name(self, instance: &str) -> String {
        names::dns_label(instance, self.suffix())
    }

    /// A top-level mount in the bundle's directory replaces it.
    fn is_wanted(self, blueprint: &Blueprint<'_>) -> bool {
        let mut mounts = blueprint.spec.common.volume_mounts.iter();
        blueprint.on_openshift
            && !mounts.any(|mount| mount.mount_path.starts_with(self.directory()))
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Trusted => "trusted-ca",
            Self::Service => "service-ca",
        }
    }

    fn directory(self) -> &'static str {
        match self {
            Self::Trusted => "/etc/pki/ca-trust/extracted/pem",
            Self::Service => "/etc/pki/ca-trust/source/service-ca",
        }
    }
}

/// The mount and flags with which a collector serves gRPC over TLS, unless `options` decide that.
pub fn collector_tls(blueprint: &Blueprint<'_>, options: &Options) -> Option<(Mount, [String; 3])> {
    if !blueprint.on_openshift
        || options.has("collector.grpc.tls.enabled")
        || options.has("reporter.grpc.host-port")
    {
        return None;
    }
    let mount = Mount::secret(
        names::dns_label(blueprint.name, "collector-tls-config-volume"),
        services::collector_certificate_name(blueprint),
        COLLECTOR_DIRECTORY,
    );
    let flags = [
        "--collector.grpc.tls.enabled=true".into(),
        format!("--collector.grpc.tls.cert={COLLECTOR_DIRECTORY}/tls.crt"),
        format!("--collector.grpc.tls.key={COLLECTOR_DIRECTORY}/tls.key"),
    ];
    Some((mount, flags))
}

/// Has an agent report over TLS, unless its `options` decide that. Returns whether it did.
pub fn secure_reporter(blueprint: &Blueprint<'_>, options: &mut Options) -> bool {
    const SWITCH: &str = "reporter.grpc.tls.enabled";
    let is_ours = blueprint.on_openshift && !options.has(SWITCH);
    if is_ours {
        let authority = format!("{}/service-ca.crt", Bundle::Service.directory());
        options.set(SWITCH, "true");
        options.set("reporter.grpc.tls.ca", authority);
    }
    is_ours
}
