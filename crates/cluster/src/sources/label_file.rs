//! Follows the file of `--cluster-labels`. After a bad edit, the last good file stays in force.

use std::{fs::File, path::PathBuf, sync::Arc};

use fleetward_model::{
    ClusterName, MAX_FILE_BYTES,
    labels::{KnownLabels, LabelRules},
};

use crate::{kubeconfig::Error, text};

/// The file as it was last taken. By default there is none, and so no rule.
#[derive(Default)]
pub struct LabelFile {
    path: Option<PathBuf>,
    /// What the latest read gave.
    seen: Option<Result<String, String>>,
    /// Whether that has been judged.
    is_taken: bool,
    /// `None` until the file has been good once.
    rules: Option<LabelRules>,
    problem: Option<Error>,
}

impl LabelFile {
    /// Reads the file at `path`, if there is one. This blocks.
    pub fn open(path: Option<PathBuf>) -> Self {
        let mut this = Self {
            path,
            ..Self::default()
        };
        this.poll();
        this
    }

    /// Reads it again, and returns whether it has taken an edit. This blocks.
    pub fn poll(&mut self) -> bool {
        let Some(path) = &self.path else {
            return false;
        };
        let read = File::open(path).and_then(|it| text::read_within(it, MAX_FILE_BYTES));
        let read = read.map_err(|error| error.to_string());
        // The first half of a file that is being written may be valid, so an edit is read twice.
        if self
            .seen
            .replace(read.clone())
            .is_some_and(|before| before != read)
        {
            self.is_taken = false;
            return false;
        }
        if std::mem::replace(&mut self.is_taken, true) {
            return false;
        }
        match read.and_then(|text| LabelRules::parse(&text).map_err(|it| it.to_string())) {
            Ok(rules) => (self.rules, self.problem) = (Some(rules), None),
            Err(why) => {
                let place = format!("the labels file {}", path.display());
                self.problem = Some(Error::at(place, why));
            }
        }
        true
    }

    /// Why the file as it is now is not in force.
    pub fn problem(&self) -> Option<&Error> {
        self.problem.as_ref()
    }

    /// The rules in force.
    pub fn rules(&self) -> Option<&LabelRules> {
        self.rules.as_ref()
    }

    /// All the labels of the cluster `name`, whose source has given it these.
    pub fn labels_of(&self, name: &ClusterName, given: KnownLabels) -> KnownLabels {
        let (given, none) = (Arc::unwrap_or_clone(given?), LabelRules::default());
        match (&self.rules, &self.problem) {
            (None, Some(problem)) => Err(problem.to_string()),
            (rules, _) => Ok(rules.as_ref().unwrap_or(&none).apply(name, given).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_counts_once_it_holds_still_and_a_bad_one_changes_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let write = |env: &str| {
            let text = format!("clusters: [{{ name: east, labels: {{ env: {env} }} }}]");
            std::fs::write(&file, text).unwrap();
        };
        let env = |labels: &LabelFile| {
            let all = labels.labels_of(&"east".into(), Ok(Arc::default()));
            all.map(|it| it["env"].clone()).ok()
        };
        let mut labels = LabelFile::open(Some(file.path().into()));
        assert_eq!(env(&labels), None, "without a good file, no label is known");

        for (text, is_good, in_force) in [
            ("dev", true, "dev"),
            ("[", false, "dev"),
            ("prod", true, "prod"),
        ] {
            let before = env(&labels);
            write(text);
            assert!(!labels.poll() && env(&labels) == before);
            assert!(labels.poll() && !labels.poll());
            assert_eq!(env(&labels).as_deref(), Some(in_force));
            assert_eq!(labels.problem().is_none(), is_good);
        }
    }
}
