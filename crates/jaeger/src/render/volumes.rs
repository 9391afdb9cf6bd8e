//! The volumes that the driver adds to the user's.

use fleetward_driver::Invalid;
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, KeyToPath, SecretVolumeSource, Volume, VolumeMount,
};

use super::Blueprint;
use crate::spec::Common;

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

/// Adds `mounts` to the common fields of the block `field`, after the user's. A user's volume or
/// mount of the same name replaces ours, and another one on the same path is a mistake.
pub fn add(
    blueprint: &Blueprint<'_>,
    field: &str,
    common: &mut Common,
    mounts: impl IntoIterator<Item = Mount>,
) -> Result<(), Invalid> {
    for Mount { volume, mount } in mounts {
        let is_in_the_way =
            |other: &&VolumeMount| other.mount_path == mount.mount_path && other.name != mount.name;
        if let Some(other) = common.volume_mounts.iter().find(is_in_the_way) {
            let is_top_level = blueprint.spec.common.volume_mounts.contains(other);
            let block = if is_top_level { "spec" } else { field };
            let problem = format!(
                "{} is needed for the volume {}",
                mount.mount_path, mount.name
            );
            return Err(Invalid::new(format!("{block}.volumeMounts"), problem));
        }
        common.volumes.push(volume);
        common.volume_mounts.push(mount);
    }
    *common = common.alone();
    Ok(())
}
