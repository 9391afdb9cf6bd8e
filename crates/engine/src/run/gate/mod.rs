//! What keeps a reconcile from coming to a decision: a pause, another controller, a tenant's limit.

mod backup;
mod readoption;

use fleetward_model::{
    State,
    control::{
        Control, Withdrawal, {self},
    },
    tenancy::Admission,
};

use super::reconcile::{Interrupt, Pass, guarded};
use crate::{
    Verdict,
    steer::{PAUSED_ALONE, PAUSED_WITH_CLUSTER, Unmanaged},
};

/// The reason of an instance that was released by itself.
const RELEASED_ALONE: &str = "Released";

impl Pass<'_> {
    /// Returns why the instance is only observed, if it is. Neither its children nor its status are
    /// then written.
    pub(super) async fn reason_to_observe(&mut self) -> Result<Option<Verdict>, Interrupt> {
        let unmanaged = guarded(|| Unmanaged::of(&**self.driver, &self.instance, self.control()));
        let would_write = self.pause().is_none() && matches!(unmanaged, Ok(None));
        let failure = match self.sync_backup(would_write).await {
            Ok(()) => None,
            Err(Interrupt::Failed(error)) => Some(self.note(&error).message),
            Err(interrupt) => return Err(interrupt),
        };
        let mut verdict = match self.pause() {
            Some(paused) => Some(paused),
            None => self.stand_aside().await?,
        };
        if let Some(failure) = failure {
            // Until the backup is in step, nobody can tell that the instance is not paused.
            let verdict =
                verdict.get_or_insert_with(|| Verdict::new(State::Paused, "BackupUnavailable", ""));
            let why = format!("the backup of its pause or release is out of reach: {failure}");
            verdict.warn("BackupUnavailable", why);
        }
        Ok(verdict)
    }

    fn control(&self) -> Control {
        let manages_existing = self.shared.settings.manage_existing;
        self.job.definition.control.in_fleet(manages_existing)
    }

    fn pause(&self) -> Option<Verdict> {
        let own = control::pause_note(&self.instance).map(|it| (PAUSED_ALONE, "paused", it));
        let shared = self.job.definition.pause_note.clone();
        let shared = shared.map(|it| (PAUSED_WITH_CLUSTER, "paused with its cluster", it));
        let (reason, how, note) = own.or(shared)?;
        let mut why = format!("{how} {note}").trim_end().to_owned();
        if self.instance.is_terminating() {
            why.push_str("; its deletion waits for `fleetward resume`");
        }
        Some(Verdict::new(State::Paused, reason, why))
    }

    /// If the instance is not Fleetward's, gets out of the way of its controller and its deletion.
    async fn stand_aside(&mut self) -> Result<Option<Verdict>, Interrupt> {
        let (driver, instance) = (&**self.driver, &self.instance);
        let unmanaged = match guarded(|| Unmanaged::of(driver, instance, self.control())) {
            Ok(Some(unmanaged)) => unmanaged,
            Ok(None) => return Ok(None),
            Err(panicked) => return Ok(Some(panicked)),
        };
        // Nobody has asked for this one to be handed back, so it may yet need our clean-up.
        let may_return = matches!(unmanaged, Unmanaged::ForeignCrd) && !instance.is_terminating();
        let withdrawal = Withdrawal::of_finalizers(instance).and_labels(&driver.claim());
        let has_claims = !withdrawal.removed().is_empty();
        if has_claims && !may_return {
            let patch = withdrawal.patch();
            self.patch_instance(patch).await?;
        }
        let released = |how| format!("it was released{how}; `fleetward adopt` takes it over again");
        let (reason, why) = match unmanaged {
            Unmanaged::Released => (RELEASED_ALONE, released("")),
            Unmanaged::ReleasedWithCluster => ("ClusterReleased", released(" with its cluster")),
            Unmanaged::Elsewhere(why) => ("ManagedElsewhere", why),
            Unmanaged::ForeignCrd => {
                let crd = self.instance.resource.qualified_name();
                let mut why = format!(
                    "someone else installed the CRD {crd}, so their controller may still be running; \
                     stop it, then run `fleetward adopt` or start the hub with --manage-existing"
                );
                if has_claims {
                    why.push_str("; to leave it to them, run `fleetward release`");
                }
                ("ForeignCrd", why)
            }
        };
        Ok(Some(Verdict::new(State::Paused, reason, why)))
    }

    /// Why the instance must wait for its tenant to have room. A deletion never waits.
    pub(super) async fn hold_back(&mut self) -> Result<Option<Verdict>, Interrupt> {
        let tenant = &self.job.tenancy.tenant_of(&self.job.key).name;
        let pending = |reason, why| Verdict::new(State::Pending, reason, why);
        Ok(match self.job.admission {
            _ if self.instance.is_terminating() => None,
            Admission::Admitted => None,
            Admission::Awaited => Some(pending(
                "AwaitingAdmission",
                format!("the hub has yet to count it against the maxInstances of tenant {tenant}"),
            )),
            Admission::Refused { limit } => {
                let why = format!(
                    "tenant {tenant} may have {limit} instances (maxInstances), and has that many older ones"
                );
                let verdict = pending("TooManyInstances", why);
                self.write_status(&verdict).await?;
                Some(verdict)
            }
        })
    }
}
