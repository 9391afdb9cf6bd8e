//! Reads the Secrets, ConfigMaps and artifacts that a spec names.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_driver::{
    Context, Halt, Invalid, Readiness, Reason, Resource, State,
    artifact::{Artifact, Login, Request},
};

use crate::{kinds::SECRETS, spec::SecretRef};

/// Why the spec cannot be followed.
pub enum Obstacle {
    /// It is wrong, or the engine must load something.
    Halt(Halt),
    /// It is valid, as far as is known.
    Held(Readiness),
}

impl<T: Into<Halt>> From<T> for Obstacle {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}

impl Obstacle {
    /// The spec waits for `what`, which it names in `field`.
    pub fn awaiting(field: &str, what: &str) -> Self {
        Self::Held(Readiness::new(
            State::Progressing,
            Reason::AwaitingSource,
            format!("{field}: {what}"),
        ))
    }
}

/// The entries of the object `name`, which the spec names in `field`.
pub fn entries(
    context: &Context<'_>,
    field: &str,
    resource: Resource,
    name: &str,
) -> Result<BTreeMap<String, Vec<u8>>, Obstacle> {
    let reference = resource.kind.object(context.instance.namespace(), name);
    let found = context.input(reference.clone())?;
    let found = found
        .ok_or_else(|| Obstacle::awaiting(field, &format!("waiting for {reference} to exist")))?;
    Ok(found.entries(&reference.kind))
}

/// What `request` gives, with the `login` that the spec names beside it in `field`.
pub fn artifact<'a>(
    context: &Context<'a>,
    field: &str,
    mut request: Request,
    login: Option<&SecretRef>,
) -> Result<&'a Arc<Artifact>, Obstacle> {
    if let Some(secret) = login {
        let login = Login::read(
            &entries(context, field, SECRETS, &secret.name)?,
            &request.location,
        );
        request.login =
            login.map_err(|problem| Invalid::new("secretRef", problem).within(field))?;
    }
    let fetching = format!("fetching {}", request.location);
    match context.artifact(request)? {
        Some(Ok(artifact)) => Ok(artifact),
        Some(Err(why)) => Err(Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::SourceFailed,
            format!("{field}: {why}"),
        ))),
        None => Err(Obstacle::awaiting(field, &fetching)),
    }
}
