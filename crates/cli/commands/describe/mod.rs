//! `fleetward describe`.

mod text;

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Result, ensure};
use fleetward_api::{
    client::list_all,
    v1::{Child, DescribeInstanceRequest, DescribeInstanceResponse},
};
use fleetward_model::InstanceKey;
use futures::{StreamExt, stream};
use tonic::{Code, Status};

use crate::{
    client::{Client, Fleet},
    colour::Colour,
    selection::Selection,
    views,
};

const AT_ONCE: usize = 8;
/// Of the instances below one instance, this many are described.
const MAX_NESTED: usize = 100;

/// Show what an instance awaits, its children and their health, its plans and its last reconciles
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward describe jaeger/traces
  fleetward describe instance shop --cluster east -n shop -o yaml")]
pub struct Describe {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    client: Client,
}

impl Describe {
    pub async fn run(self) -> Result<()> {
        self.selection.ensure_deliberate()?;
        self.client.in_time(self.describe_each()).await
    }

    async fn describe_each(&self) -> Result<()> {
        let Self { selection, client } = self;
        let failure = |status| client.failure(&status);
        let mut fleet = client.connect().await?;
        let listed = list_all(&mut fleet, selection.clone().into()).await;
        let listed = listed.map_err(failure)?;
        let mut trees = stream::iter(listed.instances)
            .map(|instance| InstanceTree::fetch(fleet.clone(), instance.key()))
            .buffered(AT_ONCE);

        let mut is_first = true;
        while let Some(tree) = trees.next().await {
            let Some(tree) = tree.map_err(failure)? else {
                continue;
            };
            let gap = if is_first { "" } else { "\n\n" };
            is_first = false;
            let text = || gap.to_owned() + &tree.text(SystemTime::now(), Colour::of_stdout());
            if !client.print_one(&tree.root, text)? {
                break;
            }
        }
        views::ensure_counted(&listed.uncounted_clusters)?;
        ensure!(!is_first, "there is no instance with {}", selection.filters);
        Ok(())
    }
}

/// An instance, and the instances among its descendants.
struct InstanceTree {
    root: DescribeInstanceResponse,
    nested: BTreeMap<InstanceKey, DescribeInstanceResponse>,
}

impl InstanceTree {
    /// `None` if the instance has gone since it was listed.
    async fn fetch(mut fleet: Fleet, key: InstanceKey) -> Result<Option<Self>, Status> {
        let Some(root) = describe(&mut fleet, &key).await? else {
            return Ok(None);
        };
        let instances_in = |parent: &DescribeInstanceResponse| -> Vec<_> {
            let children = parent.children.iter();
            children.filter_map(|it| key_of(parent, it)).collect()
        };
        let (mut due, mut nested) = (instances_in(&root), BTreeMap::new());
        while let Some(next) = due.pop().filter(|_| nested.len() < MAX_NESTED) {
            if next != key
                && !nested.contains_key(&next)
                && let Some(found) = describe(&mut fleet, &next).await?
            {
                due.extend(instances_in(&found));
                nested.insert(next, found);
            }
        }
        Ok(Some(Self { root, nested }))
    }
}

/// Names `child`, if it is an instance.
fn key_of(parent: &DescribeInstanceResponse, child: &Child) -> Option<InstanceKey> {
    let object = child.object.as_ref().filter(|_| child.is_instance)?;
    let cluster = parent.instance.as_ref()?.cluster.as_str().into();
    Some(InstanceKey::new(
        cluster,
        &object.kind,
        &object.namespace,
        &object.name,
    ))
}

async fn describe(
    fleet: &mut Fleet,
    key: &InstanceKey,
) -> Result<Option<DescribeInstanceResponse>, Status> {
    let request = DescribeInstanceRequest {
        cluster: key.cluster.to_string(),
        kind: key.kind.to_string(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
    };
    match fleet.describe_instance(request).await {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        reply => Ok(Some(reply?.into_inner())),
    }
}
