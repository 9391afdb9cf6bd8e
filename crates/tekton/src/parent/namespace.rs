//! The target namespace. It may hold Results' database and users' own objects, so it has no owner and
//! is never deleted.

use fleetward_driver::{Amendment, Child, Context, Halt, Link, Policy, Removal, patch};
use serde_json::{Value, json};

use super::removal::drop_owners;
use crate::kinds::NAMESPACE;

const IS_TARGET: &str = "operator.tekton.dev/targetNamespace";

/// It is a child if this instance makes it. Otherwise it only gains labels and annotations.
#[derive(Default)]
pub struct Wanted {
    pub children: Vec<Child>,
    pub amendment: Option<Amendment>,
}

/// The namespace `name`, with the labels and annotations in `metadata`.
pub fn want(context: &Context<'_>, name: &str, metadata: &Value) -> Result<Wanted, Halt> {
    let reference = NAMESPACE.object(None, name);
    let mut manifest =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
    for field in ["labels", "annotations"]
        .into_iter()
        .filter(|it| metadata[it].as_object().is_some_and(|it| !it.is_empty()))
    {
        manifest["metadata"][field] = metadata[field].clone();
    }
    manifest["metadata"]["labels"][IS_TARGET] = "true".into();

    let live = context.input(reference.clone())?;
    let is_own = context
        .child(&reference)?
        .is_some_and(|it| !it.is_inherited());
    if is_own || (live.is_none() && context.existing(&reference)?.is_none()) {
        let policy = Policy {
            removal: Removal::Release,
            link: Link::None,
            ..Policy::default()
        };
        let children = vec![Child::new(manifest)?.with_policy(policy)];
        return Ok(Wanted {
            children,
            amendment: None,
        });
    }
    let Some(live) = live.and_then(|it| it.decode::<Value>().ok()) else {
        return Ok(Wanted::default());
    };
    let mut wanted = live.clone();

    patch::merge(&mut wanted, &manifest);
    drop_owners(&mut wanted, |owner| owner["uid"] == context.instance.uid());
    Ok(Wanted {
        children: Vec::new(),
        amendment: context.amendment(&reference, &live, &wanted),
    })
}
