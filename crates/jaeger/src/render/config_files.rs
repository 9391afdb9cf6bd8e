//! The UI's configuration and the sampling strategies: JSON files that reach pods as ConfigMaps.

use fleetward_driver::{Child, Invalid};
use serde_json::{Value, json};

use super::{Blueprint, openshift::proxy, volumes::Mount};
use crate::{
    kinds, names,
    spec::{Role, Spec, StorageType},
};

const STRATEGIES_OPTION: &str = "sampling.strategies-file";

pub struct ConfigFile {
    /// The key in the ConfigMap, from which the other names follow.
    key: &'static str,
    directory: &'static str,
    /// The option that tells Jaeger where the file is.
    option: &'static str,
    pub content: String,
}

/// The ConfigMaps.
pub fn render(blueprint: &Blueprint<'_>) -> Result<Vec<Child>, Invalid> {
    let files = ConfigFile::sampling(blueprint.spec).into_iter();
    let files = files.chain(ConfigFile::ui(blueprint));
    files.map(|file| file.config_map(blueprint)).collect()
}

impl ConfigFile {
    /// The sampling strategies, unless the collector is given a file of the user's.
    pub fn sampling(spec: &Spec) -> Option<Self> {
        let collector = spec.server(spec.acting(Role::Collector));
        if collector.options.has(STRATEGIES_OPTION) {
            return None;
        }
        let strategies = match &spec.sampling.options {
            given if given.is_empty() => {
                json!({ "default_strategy": { "param": 1, "type": "probabilistic" } })
            }
            given => json!(given),
        };

        Some(Self {
            key: "sampling",
            directory: "/etc/jaeger/sampling",
            option: STRATEGIES_OPTION,
            content: strategies.to_string(),
        })
    }

    /// The UI's configuration, unless it is empty. By default the UI offers what storage can do.
    pub fn ui(blueprint: &Blueprint<'_>) -> Option<Self> {
        let storage = &blueprint.spec.storage;
        let mut ui = blueprint.spec.ui.options.clone();
        if storage.options.is_true("es-archive.enabled")
            || storage.options.is_true("cassandra-archive.enabled")
        {
            ui.entry("archiveEnabled").or_insert(true.into());
        }
        if storage.kind != StorageType::Memory
            && !storage.computes_dependencies()
            && let Value::Object(dependencies) = ui.entry("dependencies").or_insert(json!({}))
        {
            dependencies.entry("menuEnabled").or_insert(false.into());
        }
        proxy::offer_logout(blueprint, &mut ui);
        let content = (!ui.is_empty()).then(|| json!(ui).to_string())?;
        Some(Self {
            key: "ui",
            directory: "/etc/config",
            option: "query.ui-config",
            content,
        })
    }

    /// The flag that points Jaeger to the mounted file.
    pub fn flag(&self) -> String {
        format!("--{}={}/{}", self.option, self.directory, self.file_name())
    }

    pub fn mount(&self, blueprint: &Blueprint<'_>) -> Mount {
        let volume = names::dns_label(blueprint.name, &format!("{}-volume", self.component()));
        let source = blueprint.suffixed(&self.component());
        Mount::config_map(volume, source, self.key, self.directory, &self.file_name())
    }

    fn config_map(&self, blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
        let name = blueprint.suffixed(&self.component());
        let head = blueprint.head(kinds::CONFIG_MAP, &name, &self.component());
        head.child(json!({ "data": { self.key: self.content } }))
    }

    fn component(&self) -> String {
        format!("{}-configuration", self.key)
    }

    fn file_name(&self) -> String {
        format!("{}.json", self.key)
    }
}
