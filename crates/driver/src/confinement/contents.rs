//! Judges what a child says, where the worker would write it with rights that the tenant lacks.

use std::collections::BTreeSet;

use fleetward_model::{GroupKind, ObjectRef, Reason};
use serde_json::Value;

use super::{
    Bounds, NAMESPACE, Refusal, node_access,
    roles::{self, ROLE, ROLE_BINDING},
};
use crate::{Context, Halt, action::Action, patch};

const SERVICE: GroupKind = GroupKind::new("", "Service");
/// Only a cluster's administrators can label a namespace.
const POD_SECURITY_LEVEL: &str = "pod-security.kubernetes.io/enforce";

impl Context<'_> {
    /// Refuses the instance unless it may apply `manifest` as `object`. The engine checks each
    /// write itself; a driver calls this to be refused before an earlier one.
    pub fn admit_manifest(&self, object: &ObjectRef, manifest: &Value) -> Result<(), Halt> {
        self.snapshot.confinement.may_touch(object)?;
        let Some(bounds) = self.snapshot.confinement.bounds_without_account() else {
            return Ok(());
        };
        let refuse = |why: String| bounds.refuse("write", object, &why);
        let risk = if object.kind == ROLE {
            let right = roles::check_role(manifest).map_err(refuse)?;
            right.map(|right| format!("it grants {right}"))
        } else if object.kind == ROLE_BINDING {
            roles::check_binding(manifest, |it| bounds.has_namespace(it)).map_err(refuse)?;
            None
        } else if object.kind == SERVICE && !manifest["spec"]["externalIPs"][0].is_null() {
            let why = "its externalIPs would take the traffic that other pods send to them";
            return Err(refuse(why.into()).into());
        } else {
            let way = node_access::of(&object.kind, manifest).pop_first();
            way.map(|way| format!("it asks for {way}"))
        };
        self.admit_node_access(bounds, object, risk)
    }

    /// Checks what `actions` write. Takes out each binding whose Role has yet to be written, since
    /// that may fail and leave the name to someone else's. The next decision has the binding again.
    pub(crate) fn admit_contents(&self, actions: &mut Vec<Action>) -> Result<(), Halt> {
        let Some(bounds) = self.snapshot.confinement.bounds_without_account() else {
            return Ok(());
        };
        let targets = actions.iter().map(Action::target);
        let due: BTreeSet<ObjectRef> = targets.filter(|it| it.kind == ROLE).cloned().collect();
        let mut early = BTreeSet::new();
        for action in &*actions {
            let object = action.target();
            let manifest = match action {
                Action::Create(child) | Action::Update(child, _) => child.manifest(),
                Action::Amend(_, changes) => {
                    self.admit_amendment(bounds, object, changes)?;
                    continue;
                }
                Action::Delete(..) | Action::Claim(..) | Action::Release(..) => continue,
            };
            self.admit_manifest(object, manifest)?;
            let Some(role) = roles::bound_role(object, manifest) else {
                continue;
            };
            if due.contains(&role) || self.failure(&role).is_some() {
                early.insert(object.clone());
            } else if !(self.existing(&role)?).is_some_and(|it| it.is_held_by(self.instance)) {
                let why = format!("{role} must be the instance's own, and be applied no later");
                return Err(bounds.refuse("write", object, &why).into());
            }
        }
        actions.retain(|action| !early.contains(action.target()));
        Ok(())
    }

    /// What the object's author has given its pods is not the instance's doing.
    fn admit_amendment(
        &self,
        bounds: &Bounds,
        object: &ObjectRef,
        changes: &Value,
    ) -> Result<(), Halt> {
        let live = self.input(object.clone())?.and_then(|it| it.decode().ok());
        let mut manifest: Value = live.unwrap_or_default();
        let before = node_access::of(&object.kind, &manifest);
        patch::merge(&mut manifest, changes);
        let after = node_access::of(&object.kind, &manifest);
        let added = after.difference(&before).next();
        self.admit_node_access(bounds, object, added.map(|way| format!("it adds {way}")))
    }

    /// Leaves `risk` to Pod Security where the namespace has a level, and refuses it elsewhere.
    fn admit_node_access(
        &self,
        bounds: &Bounds,
        object: &ObjectRef,
        risk: Option<String>,
    ) -> Result<(), Halt> {
        let (Some(risk), Some(namespace)) = (risk, &object.namespace) else {
            return Ok(());
        };
        let found = self.input(NAMESPACE.object(None, namespace))?;
        if found.is_some_and(|it| it.label(POD_SECURITY_LEVEL).is_some()) {
            return Ok(());
        }
        let message = format!(
            "tenant {} may not write {object}: {risk}, by which pods can reach their node. To allow \
             that, run `kubectl label namespace {namespace} {POD_SECURITY_LEVEL}=privileged`; with \
             the level baseline, Pod Security refuses such pods instead",
            bounds.tenant.name
        );
        let reason = Reason::Confined;
        Err(Refusal { reason, message }.into())
    }
}
