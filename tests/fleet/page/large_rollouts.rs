//! More rollouts and clusters than a test could run, each with markup wherever there is text.
//!
//! The page is a real hub's, but the answers to its calls are made up.

use fleetward_api::{
    to_json,
    v1::{self, RolloutClusterState, RolloutPhase, WaveState},
};
use serde_json::json;

use super::{MARKUP, page_of};
use crate::support::{browser::Browser, shared};

const TILES: &str = "all('#waves .tile').length";

fn cluster(index: u32) -> v1::RolloutCluster {
    let (revision, state, message) = match index {
        0..600 => (2, RolloutClusterState::Healthy, String::new()),
        600..620 => (2, RolloutClusterState::Failed, format!("{index} {MARKUP}")),
        _ => (1, RolloutClusterState::Waiting, String::new()),
    };
    v1::RolloutCluster {
        name: format!("<b>edge-{index:03}"),
        revision,
        state: state.into(),
        message,
    }
}

fn rollout(index: u32, phase: RolloutPhase) -> v1::Rollout {
    v1::Rollout {
        namespace: "fleetward-system".into(),
        name: format!("app-{index:02}"),
        phase: phase.into(),
        message: MARKUP.into(),
        revision: 2,
        waves: vec![v1::Wave {
            name: MARKUP.into(),
            state: WaveState::Stopped.into(),
            size: 1000,
            healthy: 600,
            ..Default::default()
        }],
        ..Default::default()
    }
}

/// A script that answers the page's calls with 100 rollouts, of which the last has halted.
fn made_up_hub() -> String {
    let mut halted = rollout(99, RolloutPhase::Halted);
    halted.error = format!("cannot store {MARKUP}");
    let complete = (0..99).map(|index| rollout(index, RolloutPhase::Complete));
    let listing = to_json(&v1::ListRolloutsResponse {
        rollouts: complete.chain([halted.clone()]).collect(),
        left_behind: Vec::new(),
    });
    halted.waves[0].clusters = (0..1000).map(cluster).collect();
    let details = to_json(&v1::GetRolloutResponse {
        rollout: Some(halted),
        revisions: Vec::new(),
    });
    let line = json!({
        "events": [{ "type": "TYPE_SYNCED", "uncountedClusters": [] }],
        "overview": { "status": { "hasRollouts": true }, "clusters": [], "workers": [], "visitor": {} },
        "rollouts": listing,
    });
    format!(
        r"const feed = () => new ReadableStream({{
            start(stream) {{
                const send = (line) => stream.enqueue(new TextEncoder().encode(JSON.stringify(line) + '\n'));
                send({line});
                setInterval(send, 2000, {{}});
            }},
        }});
        fetch = async (url) => url.pathname == '/page/feed' ? new Response(feed()) : Response.json({details});"
    )
}

#[tokio::test]
async fn the_trouble_stands_out_among_a_hundred_rollouts_and_a_thousand_clusters() {
    let (mut browser, page) = (Browser::start().await, page_of(shared().await, "hub").await);
    browser.call("Page.enable", json!({})).await;
    let script = json!({ "source": made_up_hub() });
    browser
        .call("Page.addScriptToEvaluateOnNewDocument", script)
        .await;
    browser.open(&page).await;
    browser
        .until_texts("#rollout-counts", &["1 halted · 99 complete"])
        .await;
    for part in ["app-99", "May be out of date: cannot store"] {
        browser
            .until_says("#rollout-list li:first-child", part)
            .await;
    }

    browser.eval("all('#rollout-list a')[0].click()").await;
    browser.until(TILES, 1000).await;
    browser.until_says("#standing [role=alert]", MARKUP).await;
    let tally = [
        "20 failed with revision 2",
        "600 healthy with revision 2",
        "380 waiting with revision 1",
    ];
    browser.until_texts(".tally > span", &tally).await;
    browser.until_says("#waves .note", "15 more clusters").await;
    browser
        .until("all('#waves [tabindex=\"0\"]').length", 1)
        .await;

    let phone = json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser
        .call("Emulation.setDeviceMetricsOverride", phone)
        .await;
    let fits = "all('html, #rollout-list, #rollout').every((it) => it.scrollWidth <= 360)";
    browser.until(fits, true).await;

    browser.eval("all('#find')[0].focus()").await;
    browser.press(&["6", "1", "9"]).await;
    browser
        .until_texts("#waves .tile", &["<b>edge-619r2"])
        .await;
    browser
        .until_texts("#waves .entry p", &[&format!("619 {MARKUP}")])
        .await;
    browser
        .until(
            "location.search",
            "?rollout=fleetward-system/app-99&find=619",
        )
        .await;
    browser.until("all('body script, body b').length", 0).await;
}
