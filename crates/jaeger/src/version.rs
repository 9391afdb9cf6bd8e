//! Which major version of Jaeger an instance runs.

use fleetward_driver::{Instance, Invalid};

use crate::{images, spec::Spec};

const ANNOTATION: &str = "fleetward.io/jaeger-version";

/// Whether the instance opts in to Jaeger 2, by its annotation or by the image of any Deployment.
/// The versions take different arguments, so an image that contradicts the choice is a mistake.
pub fn is_jaeger_2(instance: &Instance, spec: &Spec) -> Result<bool, Invalid> {
    let roles = spec.strategy().roles().iter();
    let mut images = roles.filter_map(|role| Some((role.field(), spec.server(*role).image.get()?)));
    let wanted = match instance.annotation(ANNOTATION) {
        None | Some("") => images.clone().any(|(_, image)| images::is_jaeger_2(image)),
        Some("1") => false,
        Some("2") => true,
        Some(_) => {
            let field = format!("metadata.annotations[{ANNOTATION}]");
            return Err(Invalid::new(field, r#"must be "1" or "2""#));
        }
    };
    let (contradicts, problem): (fn(&str) -> bool, _) = if wanted {
        (
            images::is_jaeger_1,
            "is Jaeger 1, but the instance runs Jaeger 2: remove it or name a 2.x image".into(),
        )
    } else {
        (
            images::is_jaeger_2,
            format!("is Jaeger 2, but the annotation {ANNOTATION} asks for Jaeger 1"),
        )
    };
    match images.find(|(_, image)| contradicts(image)) {
        Some((field, _)) => Err(Invalid::new(format!("{field}.image"), problem)),
        None => Ok(wanted),
    }
}
