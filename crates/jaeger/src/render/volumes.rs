//! The volumes that the driver adds to the user's.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, KeyToPath, SecretVolumeSource, Volume, VolumeMount,
};

/// A volume, and where a container sees it.
pub struct Mount {
    pub volume: Volume,
    pub mount: VolumeMount,
}

impl Mount {
    /// A read-only mount of `volume` at `directory`.
    pub fn new(volume: Volume, directory: &str) -> Self {
        let mount = VolumeMount {
            name: volume.name.clone(),
            mount_path: directory.into(),
            read_only: Some(true),
            ..VolumeMount::default()
        };
        Self { volume, mount }
    }

    /// The volume `name`, which shows one `key` of a ConfigMap as `file` in `directory`.
    pub fn config_map(
        name: String,
        source: String,
        key: &str,
        directory: &str,
        file: &str,
    ) -> Self {
        let source = ConfigMapVolumeSource {
            name: source,
            items: Some(vec![KeyToPath {
                key: key.into(),
                path: file.into(),
                mode: None,
            }]),
            ..ConfigMapVolumeSource::default()
        };
        let volume = Volume {
            name,
            config_map: Some(source),
            ..Volume::default()
        };
        Self::new(volume, directory)
    }

    /// The volume `name`, which shows the Secret `source` in `directory`.
    pub fn secret(name: String, source: String, directory: &str) -> Self {
        let source = SecretVolumeSource {
            secret_name: Some(source),
            ..SecretVolumeSource::default()
        };
        let volume = Volume {
            name,
            secret: Some(source),
            ..Volume::default()
        };
        Self::new(volume, directory)
    }

    /// The same mount, not marked as read-only.
    pub fn writable(mut self) -> Self {
        self.mount.read_only = None;
        self
    }
}
