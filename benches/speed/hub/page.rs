//! The status page in headless Chromium, fed by a real hub with a simulated fleet.

use tokio::time::Instant;

use super::{HUB, Simulation};
use crate::{common::print_table, rig::percentile, support::browser::Browser};

const LOADS: usize = 5;
const SEARCHES: usize = 20;
/// Types into the search box, and gives the milliseconds until the list has been drawn anew.
const SEARCH: &str = "new Promise((done) => {
    const [box, count] = [all('[name=q]')[0], all('#matches')[0]];
    const start = performance.now();
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    observer.observe(count, { childList: true, characterData: true, subtree: true });
    box.value = box.value ? '' : '7';
    box.dispatchEvent(new Event('input', { bubbles: true }));
})";

pub async fn measure(clusters: usize) {
    let simulation = Simulation::start(clusters, &[]).await;
    let page = format!("http://{}/", simulation.fleet.address_of(HUB, "http").await);
    let (mut browser, mut loads, mut searches) = (Browser::start().await, Vec::new(), Vec::new());
    let shown = "texts('#matches').join().replace(/\\D/g, '')";
    while loads.len() < LOADS {
        let start = Instant::now();
        browser.open(&page).await;
        browser.until(shown, simulation.instances.to_string()).await;
        loads.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    while searches.len() < SEARCHES {
        searches.push(browser.eval(SEARCH).await.as_f64().unwrap());
    }
    let row = |(what, samples): (&str, Vec<f64>)| {
        [what.into(), format!("{:.0} ms", percentile(&samples, 50))]
    };
    print_table(
        &format!("The status page with {} instances.", simulation.instances),
        ["Work", "Median"],
        &[
            ("From opening it until all are listed", loads),
            ("From a change of the search until it is drawn", searches),
        ]
        .map(row),
    );
}
