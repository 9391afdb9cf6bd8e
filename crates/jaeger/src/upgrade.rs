//! Moves an instance to this release's default images, and back if it fails with them.

use fleetward_driver::{Desired, Event, Reason, Record, State, Unfinished, Upgrades};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{images::Pins, json::set_or_remove};

/// In the driver's state, from an upgrade until the instance has been ready with it.
const KEY: &str = "upgrade";

pub const UPGRADES: Upgrades = Upgrades {
    begin,
    unfinished,
    roll_back,
};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Upgrade {
    /// With the pins to go back to.
    UnderWay(Pins),
    /// With the cause.
    RolledBack(String),
}

impl Upgrade {
    fn of(record: &Record) -> Option<Self> {
        Self::deserialize(&record.state[KEY]).ok()
    }
}

/// Pins the current defaults. Returns what that changes, if anything.
fn begin(record: &mut Record) -> Option<String> {
    let pinned: Pins = record.state();
    let latest = pinned.latest();
    let changes = pinned.changes_to(&latest)?;
    latest.store(record);
    // After two upgrades in a row, the pins that have worked are those from before the first.
    if !matches!(Upgrade::of(record), Some(Upgrade::UnderWay(_))) {
        record.state[KEY] = json!(Upgrade::UnderWay(pinned));
    }
    Some(changes)
}

fn unfinished(record: &Record) -> Option<Unfinished> {
    Some(match Upgrade::of(record)? {
        Upgrade::UnderWay(_) => Unfinished::UnderWay,
        Upgrade::RolledBack(cause) => Unfinished::RolledBack(cause),
    })
}

/// Pins what an upgrade that is under way replaced. Returns what that changes.
fn roll_back(record: &mut Record, cause: &str) -> Option<String> {
    let Upgrade::UnderWay(earlier) = Upgrade::of(record)? else {
        return None;
    };
    let changes = record.state::<Pins>().changes_to(&earlier);
    earlier.store(record);
    record.state[KEY] = json!(Upgrade::RolledBack(cause.into()));
    Some(changes.unwrap_or_default())
}

/// Ends an upgrade that is under way, once `desired` shows how it went. The command that began it
/// may be long gone.
pub fn conclude(desired: &mut Desired) {
    if desired.has_work() || unfinished(&desired.record) != Some(Unfinished::UnderWay) {
        return;
    }
    match desired.readiness.state {
        State::Ready => set_or_remove(&mut desired.record.state, KEY, None::<bool>),
        State::Failed => {
            // The message may quote a secret, which the engine hides in Events and not in records.
            let failed = (desired.blockers().iter()).find(|it| it.readiness.state == State::Failed);
            let child = failed.and_then(|it| it.child.as_ref());
            let what = child.map_or_else(|| "it".into(), ToString::to_string);
            let cause = format!("{what} failed, as the Event UpgradeRolledBack tells");
            if let Some(changes) = roll_back(&mut desired.record, &cause) {
                let message = format!("{changes}, since {}", desired.readiness.message);
                desired
                    .events
                    .push(Event::warning(Reason::UpgradeRolledBack, message));
                desired.continues = true;
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use fleetward_driver::Readiness;

    use super::*;

    fn record(state: serde_json::Value) -> Record {
        Record {
            state,
            ..Record::default()
        }
    }

    fn image(record: &Record, program: &str) -> String {
        record.state::<Pins>().image(program)
    }

    #[test]
    fn an_upgrade_keeps_a_mirror_and_never_goes_to_an_earlier_release() {
        let mut mirrored = record(json!({
            "format": 1, "jaeger": "1.57.0", "agent": "1.99.0",
            "images": {
                "jaeger-query": "mirror.test:5000/tracing/query:1.57.0@sha256:0a",
                "jaeger-collector": "mirror.test:5000/tracing/collector:1.99.0",
                "oauth-proxy": "mirror.test:5000/proxy:4.9",
                "spark-dependencies": "mirror.test:5000/spark:cassandra",
            },
        }));
        begin(&mut mirrored).unwrap();
        assert_eq!(
            [
                "jaeger-query",
                "jaeger-collector",
                "oauth-proxy",
                "jaeger-agent"
            ]
            .map(|it| image(&mirrored, it)),
            [
                "mirror.test:5000/tracing/query:1.65.0",
                "mirror.test:5000/tracing/collector:1.99.0",
                "mirror.test:5000/proxy:4.14",
                "jaegertracing/jaeger-agent:1.99.0"
            ]
        );
        assert_eq!(
            image(&mirrored, "spark-dependencies"),
            "mirror.test:5000/spark:cassandra"
        );
        assert_eq!(begin(&mut mirrored), None);
    }

    #[test]
    fn an_upgrade_is_unfinished_until_the_instance_is_ready_with_it() {
        let after = |record: Record, state| {
            let mut desired = Desired::new(record, Readiness::new(state, Reason::Waiting, ""));
            conclude(&mut desired);
            desired.record
        };
        let mut old = record(json!({ "format": 1, "jaeger": "1.57.0", "agent": "1.57.0" }));
        begin(&mut old).unwrap();
        let waiting = after(old, State::Progressing);
        assert_eq!(unfinished(&waiting), Some(Unfinished::UnderWay));

        let mut back = after(after(waiting, State::Failed), State::Ready);
        assert_eq!(
            image(&back, "all-in-one"),
            "jaegertracing/all-in-one:1.57.0"
        );
        assert!(matches!(unfinished(&back), Some(Unfinished::RolledBack(_))));

        begin(&mut back).unwrap();
        let done = after(after(back, State::Ready), State::Failed);
        assert_eq!(
            image(&done, "all-in-one"),
            "jaegertracing/all-in-one:1.65.0"
        );
        assert_eq!(unfinished(&done), None);
    }
}
