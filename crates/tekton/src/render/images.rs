//! Points a release's images at another registry.

use serde_json::Value;

use super::{objects::items_at, pods::change_flags};

/// `image` with `registry` in place of the first part of its name. Mirrors for the operator are laid out so.
pub fn from_registry(image: &str, registry: &str) -> String {
    let path = image.split_once('/').map_or(image, |(_, path)| path);
    format!("{}/{path}", registry.trim_end_matches('/'))
}

/// Also changes the flags by which controllers know the images of the pods that they make.
pub fn use_registry(pod: &mut Value, registry: &str) {
    let moved = |image: &str| {
        (!image.is_empty() && !image.contains("$(")).then(|| from_registry(image, registry))
    };
    for list in ["/containers", "/initContainers"] {
        for container in items_at(pod, list) {
            if let Some(image) = container["image"].as_str().and_then(moved) {
                container["image"] = image.into();
            }
            change_flags(container, |name, value| {
                moved(value).filter(|_| name.contains("-image"))
            });
        }
    }
}
