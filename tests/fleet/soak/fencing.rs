//! Judges from one cluster's audit log whether past owners were kept from their successors' work.

use std::collections::BTreeMap;

use fleetward_model::NAMESPACE;
use fleetward_sandbox::{AuditEntry, HUB_USER};
use jiff::Timestamp;

use crate::support::audit::account;

const CREATED: u16 = 201;

pub struct Judgement<'a> {
    /// How many accounts were fenced.
    pub fences: usize,
    /// How many writes workers sent.
    pub writes: usize,
    /// How many of them came after their account's fence, and were refused.
    pub refused: usize,
    pub breaches: Vec<Breach<'a>>,
}

#[derive(Debug, PartialEq)]
pub enum Breach<'a> {
    AcceptedAfterFence {
        fence: Timestamp,
        write: &'a AuditEntry,
    },
    Overwrote {
        late: &'a AuditEntry,
        successor: &'a AuditEntry,
    },
}

pub fn judge(log: &[AuditEntry]) -> Judgement<'_> {
    let fences = fences(log);
    let writes: Vec<&AuditEntry> = log.iter().filter(|it| account(it).is_some()).collect();
    let (mut breaches, mut refused) = (overwrites(&writes), 0);
    for &write in &writes {
        match account(write).and_then(|account| fences.get(account)) {
            Some(&fence) if write.received >= fence && write.succeeded() => {
                breaches.push(Breach::AcceptedAfterFence { fence, write });
            }
            Some(&fence) if write.received >= fence => refused += 1,
            _ => {}
        }
    }
    Judgement {
        fences: fences.len(),
        writes: writes.len(),
        refused,
        breaches,
    }
}

/// When each account was fenced. The hub asks to delete an account only once it has confirmed the
/// refusal, so the arrival of the first such request counts, whatever the answer to it.
fn fences(log: &[AuditEntry]) -> BTreeMap<&str, Timestamp> {
    let mut fences = BTreeMap::new();
    for entry in log {
        if (&*entry.user, &*entry.verb) == (HUB_USER, "delete")
            && (&*entry.resource, &*entry.namespace) == ("serviceaccounts", NAMESPACE)
        {
            let fence = fences.entry(&*entry.name).or_insert(entry.received);
            *fence = entry.received.min(*fence);
        }
    }
    fences
}

/// The accepted writes that were under way for the whole of another account's accepted write to the
/// same object, and so landed on top of it. One that created its object has replaced nothing.
fn overwrites<'a>(writes: &[&'a AuditEntry]) -> Vec<Breach<'a>> {
    let mut by_object = BTreeMap::<_, Vec<&AuditEntry>>::new();
    for write in writes.iter().filter(|write| write.succeeded()) {
        let object = (&write.group, &write.resource, &write.namespace, &write.name);
        by_object.entry(object).or_default().push(write);
    }
    let mut breaches = Vec::new();
    for mut history in by_object.into_values() {
        history.sort_by_key(|write| write.received);
        for (n, &late) in history.iter().enumerate() {
            let meanwhile = history[n + 1..]
                .iter()
                .take_while(|other| other.received < late.completed);
            let replaced = meanwhile.filter(|other| {
                late.code != CREATED && other.user != late.user && other.completed < late.completed
            });
            breaches.extend(replaced.map(|successor| Breach::Overwrote { late, successor }));
        }
    }
    breaches
}

mod tests {
    use std::ops::Range;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn write(account: &str, object: &str, seconds: Range<i64>, code: u16) -> AuditEntry {
        AuditEntry {
            user: format!("system:serviceaccount:{NAMESPACE}:{account}"),
            impersonated_user: String::new(),
            verb: "patch".into(),
            group: String::new(),
            resource: "serviceaccounts".into(),
            subresource: String::new(),
            namespace: "shop".into(),
            name: object.into(),
            code,
            received: at(seconds.start),
            completed: at(seconds.end),
            uri: String::new(),
        }
    }

    fn fence(account: &str, seconds: Range<i64>, code: u16) -> AuditEntry {
        AuditEntry {
            user: HUB_USER.into(),
            verb: "delete".into(),
            namespace: NAMESPACE.into(),
            ..write("", account, seconds, code)
        }
    }

    #[test]
    fn a_clean_failover_is_counted_and_is_no_breach() {
        let log = [
            write("old", "a", 0..1, 409),
            write("old", "a", 1..4, 200),
            fence("old", 2..3, 200),
            write("new", "a", 5..6, 200),
            write("old", "a", 7..8, 403),
        ];
        let found = judge(&log);
        assert_eq!((found.fences, found.writes, found.refused), (1, 4, 1));
        assert_eq!(found.breaches, []);
    }

    #[test]
    fn a_write_accepted_after_the_first_attempt_to_delete_its_account_is_a_breach() {
        let log = [
            write("old", "a", 2..3, 200),
            fence("old", 4..5, 200),
            fence("old", 1..9, 504),
        ];
        let (fence, write) = (at(1), &log[0]);
        assert_eq!(
            judge(&log).breaches,
            [Breach::AcceptedAfterFence { fence, write }]
        );
    }

    #[test]
    fn a_late_write_that_lands_on_a_successors_is_a_breach() {
        let log = [
            fence("old", 1..2, 200),
            write("new", "a", 3..4, 200),
            write("old", "a", 0..9, 200),
        ];
        let (successor, late) = (&log[1], &log[2]);
        assert_eq!(
            judge(&log).breaches,
            [Breach::Overwrote { late, successor }]
        );
    }

    #[test]
    fn a_late_write_that_replaces_nothing_of_a_successors_is_no_breach() {
        for (why, code, other) in [
            ("it is refused", 409, write("new", "a", 3..4, 200)),
            ("it creates", CREATED, write("new", "a", 3..4, 200)),
            ("the other is refused", 200, write("new", "a", 3..4, 409)),
            ("the other lands last", 200, write("new", "a", 3..10, 200)),
            ("the object is another", 200, write("new", "b", 3..4, 200)),
            ("the account is the same", 200, write("old", "a", 3..4, 200)),
        ] {
            let log = [other, write("old", "a", 0..9, code)];
            assert_eq!(judge(&log).breaches, [], "{why}");
        }
    }
}
