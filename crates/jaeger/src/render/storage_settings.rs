//! The storage options that spans are written with, for the jobs that must agree with them.
//!
//! An option can be in `spec.storage`, in the block of the Deployment that writes, or in one of its
//! Secrets, under a name that the jobs' programs do not read. An index cleaner that misses the
//! prefix deletes the indices of whoever has none.

use fleetward_driver::{Context, Halt};

use super::{Env, secrets::Credentials};
use crate::{
    names,
    spec::{Options, Role, Spec, Strategy},
};

/// The options that say which indices are meant. A job can outlive the absence of a Secret, so it
/// refers to these even while nobody knows whether the Secret has them.
const INDEX_NAMING: [&str; 2] = ["es.index-prefix", "es.index-date-separator"];

pub struct StorageSettings<'a> {
    storage: &'a Options,
    writer: &'a Options,
    credentials: Credentials,
    /// The Secret whose entries every job has as variables.
    shared_secret: Option<&'a str>,
}

/// Where an option's value is.
enum Source<'a> {
    Flag(&'a str),
    Secret { name: &'a str, key: String },
}

impl<'a> StorageSettings<'a> {
    pub fn of(context: &Context<'_>, spec: &'a Spec) -> Result<Self, Halt> {
        let writer = match spec.strategy() {
            Strategy::Streaming => Role::Ingester,
            _ => spec.acting(Role::Collector),
        };
        Ok(Self {
            storage: &spec.storage.options,
            writer: &spec.server(writer).options,
            credentials: Credentials::of(context, spec, writer)?,
            shared_secret: spec.storage.secret_name.get(),
        })
    }

    /// A variable for each option that is set. The pairs are a variable and its option.
    pub fn env(&self, pairs: &[(&str, &str)]) -> Env {
        let add = |env: Env, &(variable, option): &(&str, &str)| match self.source(option) {
            Some(Source::Flag(value)) if !value.is_empty() => env.set(variable, value),
            Some(Source::Secret { name, key })
                if key != variable || Some(name) != self.shared_secret =>
            {
                env.secret_entry(variable, name, &key)
            }
            _ => env,
        };
        pairs.iter().fold(Env::default(), add)
    }

    /// As [`env`](Self::env) for one variable, which is `default` if its option is not set.
    pub fn env_or(&self, variable: &str, option: &str, default: &str) -> Env {
        match self.source(option) {
            None | Some(Source::Flag("")) => Env::default().set(variable, default),
            Some(_) => self.env(&[(variable, option)]),
        }
    }

    /// One of the servers that `option` lists, as a job's argument or variable.
    pub fn server(&self, option: &str) -> Option<String> {
        match self.source(option)? {
            Source::Flag(_) if !self.writer.has(option) => {
                self.storage.first(option).map(Into::into)
            }
            Source::Flag(list) => list.split(',').next().map(Into::into),
            // The kubelet fills it in, but cannot take one item from a list.
            Source::Secret { name, key } => {
                let is_single = !self.credentials.entries.get(&key)?.value.contains(',');
                (is_single && Some(name) == self.shared_secret).then(|| format!("$({key})"))
            }
        }
    }

    /// The value that a flag gives `option`. Flags are sorted, and the last of a name wins.
    pub fn flag(&self, option: &str) -> Option<&'a str> {
        let values = [self.writer, self.storage].map(|options| options.values(option));
        values.into_iter().flatten().max().map(String::as_str)
    }

    /// Whether the Secrets exist, and none has `variable`.
    pub fn secrets_lack(&self, variable: &str) -> bool {
        self.credentials.missing.is_none() && !self.credentials.entries.contains_key(variable)
    }

    /// Whether `spec.storage`, which is all that the operator told its jobs, names other indices.
    pub fn names_indices_elsewhere(&self) -> bool {
        INDEX_NAMING.iter().any(|option| match self.source(option) {
            Some(Source::Flag(value)) => Some(value) != self.storage.get(option),
            Some(Source::Secret { .. }) => true,
            None => false,
        })
    }

    fn source(&self, option: &str) -> Option<Source<'_>> {
        if let Some(value) = self.flag(option) {
            return Some(Source::Flag(value));
        }
        let key = names::variable_of(option);
        let missing = self.credentials.missing.as_ref();
        let name = match self.credentials.entries.get(&key) {
            Some(entry) => entry.secret.as_str(),
            None => &missing.filter(|_| INDEX_NAMING.contains(&option))?.name,
        };
        Some(Source::Secret { name, key })
    }
}
