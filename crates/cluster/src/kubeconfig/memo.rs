//! Spares a source that is polled from reading and parsing again what has not changed.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use fleetward_model::digest;

use super::Document;

/// A file system's clock may tick this slowly, so a second write this soon can leave the same times.
const COARSEST_TICK: Duration = Duration::from_secs(2);
/// In case a file system tells of no change at all.
const LONGEST_TRUST: Duration = Duration::from_mins(5);

/// What the last reading of a source met.
#[derive(Default)]
pub struct Memo {
    /// The kubeconfigs, by the digest of their text. Any other file that they name rotates on its own.
    last: HashMap<String, Document>,
    current: HashMap<String, Document>,
    /// Each file and directory, as it was before it was read. `None` is one that was not there.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// Until when equal stamps stand for equal contents.
    trusted_until: Option<Instant>,
}

/// What a write to a file changes, or its replacement.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    /// Unlike the time of modification, no program can set it.
    changed_at: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let time = Duration::new(
            file.ctime().try_into().ok()?,
            file.ctime_nsec().try_into().ok()?,
        );
        Some(Self {
            inode: file.ino(),
            length: file.len(),
            changed_at: SystemTime::UNIX_EPOCH + time,
        })
    }
}

impl Memo {
    /// Whether another reading would give what the last one did. This blocks.
    pub fn is_current(&self) -> bool {
        self.trusted_until.is_some_and(|it| Instant::now() < it)
            && (self.stamps.iter()).all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    pub(super) fn begin_reading(&mut self) {
        self.stamps.clear();
        self.trusted_until = Some(Instant::now() + LONGEST_TRUST);
    }

    /// Notes that the reading is about to depend on `path`.
    pub(super) fn note(&mut self, path: &Path) {
        let (stamp, settled) = (Stamp::of(path), SystemTime::now() - COARSEST_TICK);
        if stamp.as_ref().is_some_and(|it| it.changed_at > settled) {
            self.trusted_until = None;
        }
        self.stamps.push((path.into(), stamp));
    }

    /// Forgets what the reading did not meet. An error may pass with no change to any file.
    pub(super) fn end_reading(&mut self, had_errors: bool) {
        self.last = std::mem::take(&mut self.current);
        self.trusted_until.take_if(|_| had_errors);
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Document, String> {
        let key = digest(text);
        let document = match self.last.remove(&key) {
            Some(document) => document,
            None => Document::parse(text)?,
        };
        self.current.insert(key, document.clone());
        Ok(document)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread::sleep};

    use serde_json::json;

    use super::*;
    use crate::kubeconfig::Source;

    #[test]
    fn a_replaced_kubeconfig_is_forgotten() {
        let mut memo = Memo::default();
        for text in ["current-context: old", "current-context: new"] {
            memo.parse(text).unwrap();
            memo.end_reading(false);
        }
        let remembered: Vec<_> = memo.last.into_keys().collect();
        assert_eq!(remembered, [digest("current-context: new")]);
    }

    #[test]
    fn a_directory_is_current_until_a_kubeconfig_or_a_file_that_it_names_changes() {
        let kubeconfig = json!({
            "clusters": [{ "name": "it", "cluster": { "server": "https://east.test" } }],
            "users": [{ "name": "it", "user": { "tokenFile": "../token" } }],
            "contexts": [{ "name": "it", "context": { "cluster": "it", "user": "it" } }],
        });
        let cases = ["token", "in/east.yaml", "in/west.yaml"].map(|edited| {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir(root.path().join("in")).unwrap();
            fs::write(root.path().join("token"), "old").unwrap();
            fs::write(root.path().join("in/east.yaml"), kubeconfig.to_string()).unwrap();
            (root, edited)
        });
        for (root, edited) in cases {
            let (source, mut memo) = (Source::Directory(root.path().join("in")), Memo::default());
            let deadline = Instant::now() + 10 * COARSEST_TICK;
            while !memo.is_current() {
                assert!(Instant::now() < deadline, "it never comes to rest");
                sleep(Duration::from_millis(20));
                source.reload(&mut memo).unwrap();
            }
            fs::write(root.path().join(edited), "new").unwrap();
            assert!(!memo.is_current(), "{edited}");
        }
    }
}
