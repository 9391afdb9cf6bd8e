//! A kubeconfig, or a directory of them, as a source of clusters.

use std::path::PathBuf;

use super::{Clusters, Contexts, Error, Memo, directory, files::load_file};

/// The files that clusters come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A cluster for each file, named by the file's stem.
    Directory(PathBuf),
    /// A cluster for each chosen context, named like it.
    File {
        /// `None` stands for `KUBECONFIG`, or else `~/.kube/config`.
        path: Option<PathBuf>,
        /// Which of its contexts are clusters.
        contexts: Contexts,
    },
}

impl Source {
    /// Reads the source. An error is about the whole of it, and says nothing of any one cluster.
    pub fn load(&self) -> Result<Clusters, Error> {
        self.reload(&mut Memo::default())
    }

    /// As [`Self::load`], parsing only what has changed since `memo` was last used.
    pub fn reload(&self, memo: &mut Memo) -> Result<Clusters, Error> {
        let loaded = match self {
            Self::Directory(path) => directory::load(path, memo),
            Self::File { path, contexts } => load_file(path.as_deref(), contexts, memo),
        };
        memo.end_reading();
        loaded
    }
}
