//! What a driver can ask about its tenant's bounds.

use std::borrow::Borrow;

use fleetward_model::{ObjectRef, Reason};

use super::Refusal;
use crate::Context;

/// Their names must fit in a ConfigMap, with the record's copy.
pub const MAX_CHILDREN: usize = 2000;

impl Context<'_> {
    /// Whether the instance's tenant has any bounds.
    pub fn is_confined(&self) -> bool {
        self.snapshot.confinement.is_confined()
    }

    /// Whether the instance's tenant lets it write `object`.
    pub fn may_touch(&self, object: &ObjectRef) -> bool {
        self.snapshot.confinement.may_touch(object).is_ok()
    }

    /// Refuses the instance unless it may have all of `children`. The planner does this for
    /// stages; a driver that orders its own work calls it with all that it can foresee.
    pub fn admit(
        &self,
        children: impl IntoIterator<Item = impl Borrow<ObjectRef>>,
    ) -> Result<(), Refusal> {
        let mut count = 0;
        for child in children {
            self.snapshot.confinement.may_touch(child.borrow())?;
            count += 1;
        }
        if count > MAX_CHILDREN {
            return Err(Refusal {
                reason: Reason::TooManyChildren,
                message: format!("it asks for {count} objects, and the limit is {MAX_CHILDREN}"),
            });
        }
        Ok(())
    }
}
