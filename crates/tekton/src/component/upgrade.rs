//! Moves a component to this Fleetward's default version, and back if it fails with that.

use fleetward_driver::{Desired, Event, Reason, Record, State, Unfinished, Upgrades};
use serde_json::json;

use super::memory::{Memory, Upgrade};
use crate::spec::Version;

pub const UPGRADES: Upgrades = Upgrades {
    begin,
    unfinished,
    roll_back,
};

/// Keeps the state's format, which only a worker adds.
fn store(record: &mut Record, pinned: &Version, upgrade: Option<&Upgrade>) {
    (record.state["pinned"], record.state["upgrade"]) = (json!(pinned), json!(upgrade));
}

fn begin(record: &mut Record) -> Option<String> {
    let memory: Memory = record.state();
    let (component, pinned) = memory.component.zip(memory.pinned)?;
    let latest =
        Some(Version::default_for(component)).filter(|it| *it > pinned && !memory.is_chosen)?;
    let changes = format!("{} from {pinned} to {latest}", component.title());
    // After two upgrades in a row, the version that has worked is the one from before the first.
    let under_way = memory
        .upgrade
        .filter(|it| matches!(it, Upgrade::UnderWay(_)));
    store(
        record,
        &latest,
        Some(&under_way.unwrap_or(Upgrade::UnderWay(pinned))),
    );
    Some(changes)
}

fn unfinished(record: &Record) -> Option<Unfinished> {
    Some(match record.state::<Memory>().upgrade? {
        Upgrade::UnderWay(_) => Unfinished::UnderWay,
        Upgrade::RolledBack(cause) => Unfinished::RolledBack(cause),
    })
}

fn roll_back(record: &mut Record, cause: &str) -> Option<String> {
    let memory: Memory = record.state();
    let Upgrade::UnderWay(earlier) = memory.upgrade? else {
        return None;
    };
    store(record, &earlier, Some(&Upgrade::RolledBack(cause.into())));
    Some(format!(
        "{} from {} to {earlier}",
        memory.component?.title(),
        memory.pinned?
    ))
}

/// Ends an upgrade that is under way, once `desired` shows how it went. The command that began it
/// may be long gone.
pub fn conclude(desired: &mut Desired) {
    if desired.has_work() || unfinished(&desired.record) != Some(Unfinished::UnderWay) {
        return;
    }
    // The message may quote a secret, which the engine hides in Events and not in records.
    let cause = "it failed, as the Event UpgradeRolledBack tells";
    if desired.readiness.state == State::Ready {
        desired.record.state["upgrade"].take();
    } else if desired.readiness.state == State::Failed
        && let Some(changes) = roll_back(&mut desired.record, cause)
    {
        let message = format!("{changes}, since {}", desired.readiness.message);
        desired
            .events
            .push(Event::warning(Reason::UpgradeRolledBack, message));
        desired.continues = true;
    }
}
