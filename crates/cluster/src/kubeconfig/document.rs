//! The text of a kubeconfig, and the contexts in it.

use std::{
    collections::BTreeMap,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use fleetward_model::yaml::{Dialect, Reader};
use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;

use super::{Profile, WORKERS};
use crate::text;

/// For a kubeconfig, and for the settings and credentials that go with one.
pub(crate) const READER: Reader = Reader {
    dialect: Dialect::Kubectl,
    // A cluster with its user and context takes about 30.
    max_values: 1_000_000,
    max_bytes: text::MAX_BYTES,
    max_depth: 64,
};

/// Which contexts of a kubeconfig to use.
#[derive(Clone, Debug)]
pub enum Contexts {
    /// The current one.
    Current,
    /// These.
    Named(Vec<String>),
    /// Every one.
    All,
}

/// How many contexts an error lists.
const NAMES_SHOWN: usize = 20;

/// One kubeconfig, or several that have been merged.
#[derive(Clone, Default)]
pub(crate) struct Document {
    clusters: BTreeMap<String, Box<Cluster>>,
    users: BTreeMap<String, Box<AuthInfo>>,
    contexts: BTreeMap<String, Context>,
    current: Option<String>,
    /// The files that it names, once [`Self::in_directory`] has said where they are.
    paths: Vec<PathBuf>,
}

/// A kubeconfig as it is written. As in kubectl, anything in it may be left out.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Written {
    clusters: Option<Vec<Entry>>,
    users: Option<Vec<Entry>>,
    contexts: Option<Vec<Entry>>,
    current_context: Option<String>,
    /// The kubeconfigs in a `List`.
    items: Option<Vec<Written>>,
}

#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    cluster: Option<Box<Cluster>>,
    user: Option<Box<AuthInfo>>,
    context: Option<Context>,
}

#[derive(Clone, Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

impl From<Written> for Document {
    fn from(written: Written) -> Self {
        if let Some(items) = written.items {
            return Self::merged(items);
        }
        Self {
            clusters: by_name(written.clusters, |it| it.cluster),
            users: by_name(written.users, |it| it.user),
            contexts: by_name(written.contexts, |it| it.context),
            current: written.current_context.filter(|name| !name.is_empty()),
            paths: Vec::new(),
        }
    }
}

fn by_name<T: Default>(
    entries: Option<Vec<Entry>>,
    content: fn(Entry) -> Option<T>,
) -> BTreeMap<String, T> {
    let mut named = BTreeMap::new();
    for mut entry in entries.into_iter().flatten() {
        let place = named.entry(entry.name.take().unwrap_or_default());
        place.or_insert_with(|| content(entry).unwrap_or_default());
    }
    named
}

fn add_new<T>(known: &mut BTreeMap<String, T>, more: BTreeMap<String, T>) {
    for (name, content) in more {
        known.entry(name).or_insert(content);
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents = READER.documents(text).map_err(|error| error.to_string())?;
        Ok(Self::merged(documents))
    }

    fn merged(all: Vec<Written>) -> Self {
        let documents = all.into_iter().map(Self::from);
        documents.fold(Self::default(), Self::merge)
    }

    /// The first definition of each name wins.
    pub fn merge(mut self, next: Self) -> Self {
        add_new(&mut self.clusters, next.clusters);
        add_new(&mut self.users, next.users);
        add_new(&mut self.contexts, next.contexts);
        self.current = self.current.or(next.current);
        self.paths.extend(next.paths);
        self
    }

    /// Makes relative paths start at `directory`.
    pub fn in_directory(mut self, directory: &Path) -> Self {
        let mut anchor = |path: &mut String| {
            if !path.is_empty() {
                let anchored = directory.join(&*path);
                *path = anchored.to_string_lossy().into_owned();
                self.paths.push(anchored);
            }
        };
        for cluster in self.clusters.values_mut() {
            (cluster.certificate_authority.iter_mut()).for_each(&mut anchor);
            let extensions = cluster.extensions.iter_mut().flatten();
            for workers in extensions.filter(|it| it.name == WORKERS) {
                if let Some(serde_json::Value::String(path)) =
                    workers.extension.get_mut("certificate-authority")
                {
                    anchor(path);
                }
            }
        }
        for user in self.users.values_mut() {
            let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
            let provider = user.auth_provider.as_mut();
            let paths = [
                user.client_certificate.as_mut(),
                user.client_key.as_mut(),
                user.token_file.as_mut(),
                // A bare name is looked up in `PATH`.
                command.filter(|command| command.contains(MAIN_SEPARATOR)),
                provider.and_then(|it| it.config.get_mut("idp-certificate-authority")),
            ];
            paths.into_iter().flatten().for_each(&mut anchor);
        }
        self
    }

    /// The files that it names.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The names of the chosen contexts. There is at least one.
    pub fn choose(&self, contexts: &Contexts) -> Result<Vec<String>, String> {
        let all = &self.contexts;
        let chosen = match (contexts, &self.current) {
            _ if all.is_empty() => return Err("it has no contexts".into()),
            (Contexts::Named(names), _) => names.clone(),
            (Contexts::Current, Some(current)) => vec![current.clone()],
            (Contexts::Current, None) if all.len() > 1 => {
                return Err("it has several contexts and no current-context".into());
            }
            (Contexts::All | Contexts::Current, _) => all.keys().cloned().collect(),
        };
        let Some(missing) = chosen.iter().find(|name| !all.contains_key(*name)) else {
            return Ok(chosen);
        };
        let mut shown: Vec<_> = all.keys().take(NAMES_SHOWN).cloned().collect();
        if all.len() > NAMES_SHOWN {
            shown.push(format!("and {} more", all.len() - NAMES_SHOWN));
        }
        let shown = shown.join(", ");
        Err(format!("it has no context {missing:?}, only {shown}"))
    }

    /// What the context `name` refers to.
    pub fn context(&self, name: &str) -> Result<Profile, String> {
        let undefined =
            |what, name: &str| format!("it names the {what} {name:?}, which is not defined");
        let context = self.contexts.get(name).cloned().unwrap_or_default();
        let cluster = context.cluster.unwrap_or_default();
        let cluster =
            (self.clusters.get(&cluster)).ok_or_else(|| undefined("cluster", &cluster))?;
        let user = context.user.unwrap_or_default();
        let user = match self.users.get(&user) {
            Some(found) => (**found).clone(),
            None if user.is_empty() => AuthInfo::default(),
            // kubectl would go on as nobody, but this is how a half-written file looks.
            None => return Err(undefined("user", &user)),
        };
        Profile::new((**cluster).clone(), user, context.namespace)
    }
}
