//! The block that exposes the UI.

use serde::{Deserialize, Serialize};

use super::{Common, GoDuration, Options, Text};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ingress {
    #[serde(flatten)]
    pub common: Common,
    enabled: Option<bool>,
    pub hosts: Vec<Text>,
    pub path_type: Text,
    pub tls: Vec<Tls>,
    pub secret_name: Text,
    #[serde(rename = "ingressClassName")]
    pub class_name: Text,
    // These three configure OpenShift's oauth-proxy.
    pub security: Text,
    pub options: Options,
    pub openshift: OpenShift,
}

impl Ingress {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// Whether the spec itself says that the UI needs a login, which is also OpenShift's default.
    pub fn asks_for_login(&self) -> bool {
        let login = &self.openshift;
        match self.security.get() {
            Some(security) => security != "none",
            None => {
                login.sar.is_some()
                    || login.delegate_urls.get().is_some()
                    || login.htpasswd_file.get().is_some()
            }
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    hosts: Vec<String>,
    secret_name: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OpenShift {
    /// Unlike in other fields, empty differs from unset: it turns the access review off.
    pub sar: Option<String>,
    pub delegate_urls: Text,
    pub htpasswd_file: Text,
    pub skip_logout: bool,
    pub timeout: GoDuration,
}
