//! `fleetward get instances --watch`.

use std::time::SystemTime;

use anyhow::Result;
use fleetward_api::{
    coverage::explain_uncounted,
    v1::{Instance, WatchEventType},
};

use super::Filters;
use crate::{
    client::Client,
    mirror::{Change, Event, Mirror, Update, coverage_event, instance_event},
    output::{self, Format},
    selection::Selection,
    table::RunningTable,
    views,
};

/// Prints the instances and then their changes, until the hub or the reader goes away.
pub async fn run(client: &Client, selection: Selection, filters: &Filters) -> Result<()> {
    let mirror = client.call(async |fleet| Mirror::start(fleet.clone(), selection.into()).await);
    let mut mirror = mirror.await?;
    let mut table = RunningTable::new(views::INSTANCE_COLUMNS);
    // Rows that are printed cannot be widened later, and this column is sure to need it.
    table.make_room("STATE", "Progressing");

    let current = mirror.instances.values();
    let mut events: Vec<_> = current
        .filter(|instance| filters.matches(instance))
        .map(|instance| instance_event(WatchEventType::Updated, instance.clone()))
        .chain([coverage(WatchEventType::Synced, &mirror)])
        .collect();
    while output::print_more(&render(&events, client.output, &mut table))? {
        events = match mirror.next().await.map_err(|it| client.failure(&it))? {
            Update::Instance(change) => Vec::from_iter(shown(*change, filters)),
            Update::Coverage => vec![coverage(WatchEventType::Coverage, &mirror)],
        };
    }
    Ok(())
}

/// The event that names the uncounted clusters. A table has no row for it, so stderr tells too.
fn coverage(kind: WatchEventType, mirror: &Mirror) -> Event {
    match explain_uncounted(&mirror.uncounted) {
        Some(gap) => output::warn(gap),
        None if kind == WatchEventType::Coverage => {
            output::note("note: every selected cluster is counted");
        }
        None => {}
    }
    coverage_event(kind, mirror.uncounted.clone())
}

/// An instance that ceases to match is shown once more, so that its last row is never stale.
fn shown(Change { before, after }: Change, filters: &Filters) -> Option<Event> {
    if !before.iter().chain(&after).any(|it| filters.matches(it)) {
        return None;
    }
    if let Some(after) = after {
        return Some(instance_event(WatchEventType::Updated, after));
    }
    let named = before.map(|it| Instance::named(&it.key(), &it.tenant.as_str().into()))?;
    Some(instance_event(WatchEventType::Deleted, named))
}

fn render(events: &[Event], format: Format, table: &mut RunningTable<'_, 10>) -> String {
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
