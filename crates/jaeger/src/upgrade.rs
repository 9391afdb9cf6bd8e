//! Moves an instance to this release's default images, and back if it fails with them.

use fleetward_engine::{Decision, Event, Record, State, steer::Unfinished};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::images::Pins;

/// In the driver's state, from an upgrade until the instance has been ready with it.
const KEY: &str = "upgrade";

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
pub fn begin(record: &mut Record) -> Option<String> {
    let pinned = Pins::of(record)?;
    let latest = pinned.latest();
    let changes = pinned.changes_to(&latest)?;
    latest.store(record);
    // After two upgrades in a row, the pins that have worked are those from before the first.
    if !matches!(Upgrade::of(record), Some(Upgrade::UnderWay(_))) {
        record.state[KEY] = json!(Upgrade::UnderWay(pinned));
    }
    Some(changes)
}

pub fn unfinished(record: &Record) -> Option<Unfinished> {
    Some(match Upgrade::of(record)? {
        Upgrade::UnderWay(_) => Unfinished::UnderWay,
        Upgrade::RolledBack(cause) => Unfinished::RolledBack(cause),
    })
}

/// Pins what an upgrade that is under way replaced. Returns what that changes.
pub fn roll_back(record: &mut Record, cause: &str) -> Option<String> {
    let Upgrade::UnderWay(earlier) = Upgrade::of(record)? else {
        return None;
    };
    let changes = Pins::of(record)?.changes_to(&earlier).unwrap_or_default();
    earlier.store(record);
    record.state[KEY] = json!(Upgrade::RolledBack(cause.into()));
    Some(changes)
}

/// Ends an upgrade that is under way, once `decision` shows how it went. The command that began it
/// may be long gone.
pub fn conclude(decision: &mut Decision) {
    let is_under_way = unfinished(&decision.record) == Some(Unfinished::UnderWay);
    if !is_under_way || !decision.actions.is_empty() {
        return;
    }
    let (record, verdict) = (&mut decision.record, &decision.verdict);
    match verdict.state {
        State::Ready => drop(record.state.as_object_mut().map(|state| state.remove(KEY))),
        State::Failed => {
            // The message may quote a secret, which the engine hides in Events and not in records.
            let failed = decision
                .obstacles
                .iter()
                .find(|it| it.verdict.state == State::Failed);
            let child = failed.and_then(|it| it.child.as_ref());
            let what = child.map_or_else(|| "it".into(), ToString::to_string);
            let cause = format!("{what} failed, as the Event UpgradeRolledBack tells");
            if let Some(changes) = roll_back(record, &cause) {
                let message = format!("{changes}, since {}", verdict.message);
                decision
                    .events
                    .push(Event::warning("UpgradeRolledBack", message));
                decision.continues = true;
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use fleetward_engine::Verdict;

    use super::*;

    fn record(state: serde_json::Value) -> Record {
        Record {
            state,
            ..Record::default()
        }
    }

    fn image(record: &Record, program: &str) -> String {
        Pins::of(record).unwrap().image(program)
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
            let mut decision = Decision::new(record, Verdict::new(state, "Reason", ""));
            conclude(&mut decision);
            decision.record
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
