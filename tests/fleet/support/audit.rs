//! Judges the fleet by the API server's audit log, which knows nothing of what Fleetward believes.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_sandbox::AuditEntry;
use jiff::Timestamp;

use super::{Member, Space};

/// The account that sent a request, if it is a worker's.
pub fn account(entry: &AuditEntry) -> Option<&str> {
    entry
        .user
        .strip_prefix("system:serviceaccount:fleetward-system:")
}

/// Every write that workers have sent to `space` since `since`, accepted or not, Events included.
pub fn worker_writes(member: &Member, space: &Space, since: Timestamp) -> Vec<AuditEntry> {
    let mut writes = member.writes();
    writes.retain(|entry| {
        account(entry).is_some() && entry.namespace == space.namespace && entry.received >= since
    });
    writes
}

/// [`assert_one_writer_at_a_time`] for all that workers have written to `member`.
#[track_caller]
pub fn assert_no_interleaving(member: &Member) {
    let writes = member.writes();
    let has_written = writes.iter().any(|entry| account(entry).is_some());
    assert!(has_written, "workers wrote nothing to {}", member.name);
    assert_one_writer_at_a_time(&writes);
}

/// Asserts that, for each instance, no write of one account was accepted while another account's
/// was under way, and that nobody wrote to one except in its turn in the ledger.
///
/// Instances must have names without a dash, by which their children's names are cut.
#[track_caller]
pub fn assert_one_writer_at_a_time(writes: &[AuditEntry]) {
    let ledger_writes: Vec<&AuditEntry> = writes
        .iter()
        .filter(|entry| entry.name == "fleetward-ledger" && entry.succeeded())
        .collect();
    let mut by_instance = BTreeMap::<_, Vec<&AuditEntry>>::new();
    for entry in writes
        .iter()
        .filter(|entry| account(entry).is_some() && entry.succeeded() && entry.resource != "events")
    {
        // The copy of a record is named by a digest, so it is judged by itself.
        let instance = match entry.name.split_once('-') {
            Some(("fleetward", _)) | None => &entry.name,
            Some((instance, _)) => instance,
        };
        let key = (&entry.namespace, instance);
        by_instance.entry(key).or_default().push(entry);
    }
    for mut entries in by_instance.into_values() {
        entries.sort_by_key(|entry| entry.received);
        let turns: Vec<&[&AuditEntry]> = entries.chunk_by(|a, b| a.user == b.user).collect();
        for pair in turns.windows(2) {
            let (last, next) = (
                pair[0].iter().max_by_key(|entry| entry.completed).unwrap(),
                pair[1][0],
            );
            // The server stamps completion after replying, so it is the start that must precede the handover.
            let handed_over = ledger_writes
                .iter()
                .any(|ledger| last.received < ledger.received && ledger.received < next.received);
            assert!(
                handed_over && last.completed < next.completed,
                "two workers' writes interleave: {last:#?} and {next:#?}"
            );
        }
    }
}

/// The resources, such as `configmaps`, that `user` has written to outside `fleetward-system`.
pub fn resources_written_by(member: &Member, user: &str) -> BTreeSet<String> {
    let writes = member
        .writes()
        .into_iter()
        .filter(|entry| entry.user == user && entry.namespace != "fleetward-system");
    writes.map(|entry| entry.resource).collect()
}
