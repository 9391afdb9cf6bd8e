//! `fleetward get instances --watch`.

use std::time::SystemTime;

use anyhow::Result;
use fleetward_api::{
    coverage::explain_uncounted,
    v1::{Instance, WatchEventType, WatchInstancesResponse},
};

use super::Narrowing;
use crate::{
    client::Client,
    mirror::{Change, Mirror, News},
    output::{
        Format, {self},
    },
    selection::Selection,
    table::RunningTable,
    views,
};

/// Prints the instances and then their changes, until the hub or the reader goes away.
pub async fn run(client: &Client, selection: Selection, narrowing: &Narrowing) -> Result<()> {
    let mirror = client.call(async |fleet| Mirror::start(fleet.clone(), selection.into()).await);
    let mut mirror = mirror.await?;
    let mut table = RunningTable::new(views::INSTANCE_COLUMNS);
    // Rows that are printed cannot be widened later, and this column is sure to need it.
    table.make_room("STATE", "Progressing");

    let current = mirror.instances().values();
    let mut events: Vec<_> = current
        .filter(|instance| narrowing.admits(instance))
        .map(|instance| event(WatchEventType::Updated, Some(instance.clone())))
        .chain([coverage(WatchEventType::Synced, &mirror)])
        .collect();
    while output::print_more(&render(&events, client.output, &mut table))? {
        events = match mirror.next().await.map_err(|it| client.failure(&it))? {
            News::Instance(change) => Vec::from_iter(shown(*change, narrowing)),
            News::Coverage => vec![coverage(WatchEventType::Coverage, &mirror)],
        };
    }
    Ok(())
}

/// The event that names the uncounted clusters. A table has no row for it, so stderr tells too.
fn coverage(kind: WatchEventType, mirror: &Mirror) -> WatchInstancesResponse {
    match explain_uncounted(mirror.uncounted()) {
        Some(gap) => output::note(format_args!("warning: {}", output::printable(&gap))),
        None if kind == WatchEventType::Coverage => {
            output::note("note: every selected cluster is counted");
        }
        None => {}
    }
    WatchInstancesResponse {
        uncounted_clusters: mirror.uncounted().into(),
        ..event(kind, None)
    }
}

/// An instance that ceases to match is shown once more, so that its last row is never stale.
fn shown(
    Change { before, after }: Change,
    narrowing: &Narrowing,
) -> Option<WatchInstancesResponse> {
    if !before.iter().chain(&after).any(|it| narrowing.admits(it)) {
        return None;
    }
    Some(if after.is_some() {
        event(WatchEventType::Updated, after)
    } else {
        let named = before.map(|it| Instance::named(&it.key(), &it.tenant.as_str().into()));
        event(WatchEventType::Deleted, named)
    })
}

fn event(kind: WatchEventType, instance: Option<Instance>) -> WatchInstancesResponse {
    WatchInstancesResponse {
        r#type: kind.into(),
        instance,
        uncounted_clusters: Vec::new(),
    }
}

fn render(
    events: &[WatchInstancesResponse],
    format: Format,
    table: &mut RunningTable<'_, 9>,
) -> String {
    let documents = events.iter().map(fleetward_api::to_json);
    match format {
        Format::Json => documents.map(|it| output::json_line(&it)).collect(),
        Format::Yaml => documents.map(|it| output::yaml_document(&it)).collect(),
        Format::Table => table.add(events.iter().filter_map(|event| {
            let instance = event.instance.as_ref()?;
            let state = match event.r#type() {
                WatchEventType::Deleted => "Deleted".into(),
                _ => format!("{:?}", instance.state()),
            };
            Some(views::instance_row(instance, state, SystemTime::now()))
        })),
    }
}
