//! Fetches and renders charts for `fleetward render`, as a worker would with no cluster to ask.

use fleetward_artifacts::Fetcher;
use fleetward_driver::Tools;
use fleetward_model::{
    artifact::{Fetched, Reach, Request},
    chart::{Render, Rendered},
};
use fleetward_renderer::{Helm, Place};
use tokio::{runtime::Handle, task::block_in_place};

#[derive(Default)]
pub struct LocalTools {
    fetcher: Fetcher,
    helm: Helm,
}

fn wait_for<T>(work: impl Future<Output = T>) -> T {
    block_in_place(|| Handle::current().block_on(work))
}

impl Tools for LocalTools {
    fn fetch(&self, request: &Request) -> Fetched {
        wait_for(self.fetcher.fetch(request, &Reach::Anywhere))
    }

    fn render(&self, render: &Render) -> Rendered {
        wait_for(self.helm.render(render, &Place::Nowhere))
    }
}
