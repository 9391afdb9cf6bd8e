//! What someone on call sees and does.

use fleetward_api::v1::State;
use fleetward_sandbox::process::Signal;
use serde_json::json;

use super::{HEADLINE, MARKUP, NAMES, RESYNC, page_of};
use crate::{
    kudo::shorthand::{application, instance},
    support::{Fleet, Member, Space, browser::Browser, eventually},
};

/// A cluster is named by a file, so its name may be markup.
const CLUSTER: &str = "<img src=x onerror=alert(1)>&\"'#";
const FILTERS: &str = "Object.fromEntries(new URLSearchParams(location.search))";

#[tokio::test]
async fn a_visitor_finds_what_is_wrong_and_acts_on_it() {
    let mut fleet = Fleet::over(vec![Member::pooled(CLUSTER).await]);
    fleet.launch(&[], 2).await;
    let space = fleet.members[0].namespace("page").await;
    let (mut browser, page) = (Browser::start().await, page_of(&fleet, "hub").await);
    browser.open(&page).await;
    browser.until_texts(HEADLINE, &["No instances yet"]).await;

    // All of this comes in while the page is open.
    fleet.members[0].node().hold(&space.namespace, "held");
    for name in ["fine", "held"] {
        space.jaeger(name, &json!({})).await;
    }
    space
        .jaeger("wrong", &json!({ "storage": { "type": MARKUP } }))
        .await;
    space
        .apply(application("app-1", "{ deploy: [config, stuck, server] }"))
        .await;
    space.apply(instance("planned", "app-1", &json!({}))).await;
    browser
        .until_texts(NAMES, &["wrong", "planned", "held", "fine"])
        .await;
    browser
        .until_texts(HEADLINE, &["3 of 4 instances are not ready"])
        .await;

    check_causes_and_placement(&mut browser, &fleet, &space).await;
    check_the_address(&mut browser, &page).await;
    check_the_version(&mut browser, &page, &fleet, &space).await;
    check_that_no_home_means_no_rollouts(&mut browser, &page).await;
    check_the_keyboard(&mut browser, &page, &fleet, &space).await;
    check_a_long_list(&mut browser, &page, &space).await;
    check_themes_and_a_narrow_screen(&mut browser).await;

    for request in browser.events("Network.requestWillBeSent").await {
        let url = request["request"]["url"].as_str().unwrap();
        assert!(url.starts_with(&page), "{url}");
    }
    let mut faults = browser.events("Log.entryAdded").await;
    faults.retain(|it| it["entry"]["source"] == "security");
    faults.extend(browser.events("Runtime.exceptionThrown").await);
    assert!(faults.is_empty(), "{faults:#?}");

    check_that_nothing_stale_is_shown(&mut browser, &fleet).await;
}

async fn check_causes_and_placement(browser: &mut Browser, fleet: &Fleet, space: &Space) {
    let wrong = fleet
        .until_instance(space, "wrong", |it| it.state() == State::Failed)
        .await;
    assert!(wrong.message.contains(MARKUP), "{wrong:?}");
    for part in [CLUSTER, &wrong.reason, &wrong.message, &wrong.worker] {
        browser.until_says("#causes li:first-child", part).await;
    }
    let since = browser
        .eval("Math.floor(Date.parse(all('#causes time')[0].dateTime) / 1000)")
        .await;
    assert_eq!(since, wrong.since.unwrap().seconds);

    let tiles = "all('.tile').map((it) => [it.closest('li').querySelector('.worker').textContent, it.title.split('\\n', 2)])";
    eventually("the map shows each worker's slots", async || {
        let workers = fleet.workers().await.into_iter().filter(|it| it.slots > 0);
        let expected =
            workers.map(|it| json!([it.name, [CLUSTER, format!("{} of 64 slots", it.slots)]]));
        let (shown, expected) = (browser.eval(tiles).await, expected.collect::<Vec<_>>());
        (shown == json!(expected))
            .then_some(())
            .ok_or((shown, expected))
    })
    .await;

    let tile = format!("all('.tile.failed')[0].click(); {FILTERS}");
    let filters = json!({ "cluster": CLUSTER, "worker": wrong.worker });
    assert_eq!(browser.eval(&tile).await, filters);
    browser.eval("all('#list .name')[0].click()").await;
    browser.until_says("dialog .conditions", MARKUP).await;
    browser
        .until("all('body img:not(.logo), body script, body b').length", 0)
        .await;
}

async fn check_the_address(browser: &mut Browser, page: &str) {
    let with_open_instance = browser.eval("location.href").await;
    browser
        .open(&format!("{page}?state=not-ready&kind=Jaeger"))
        .await;
    browser.until_texts(NAMES, &["wrong", "held"]).await;
    browser.until("all('[name=kind]')[0].value", "Jaeger").await;

    browser.eval("all('#counts .ready')[0].click()").await;
    browser.until_texts(NAMES, &["fine"]).await;
    browser.until("location.search", "?state=ready").await;
    browser.eval("history.back()").await;
    browser.until_texts(NAMES, &["wrong", "held"]).await;

    browser
        .open(&format!("{page}?worker=<b>&open=a/Jaeger/b/<b>"))
        .await;
    browser
        .until_says("#list-note", "No instance matches")
        .await;
    browser.until_texts("dialog h2", &["<b>"]).await;
    browser.until_says("dialog [role=alert]", "<b>").await;

    browser.open(with_open_instance.as_str().unwrap()).await;
    browser.until_texts("dialog h2", &["wrong"]).await;
    browser.until_says("dialog .facts", CLUSTER).await;
}

async fn check_the_version(browser: &mut Browser, page: &str, fleet: &Fleet, space: &Space) {
    let fine = fleet
        .until_instance(space, "fine", |it| !it.version.is_empty())
        .await;
    browser
        .open(&format!("{page}?q=fine+{}", fine.version))
        .await;
    browser.until_says("#rows", &fine.version).await;
    browser.eval("all('#list .name')[0].click()").await;
    browser.until_says("dialog .facts", &fine.version).await;
}

async fn check_that_no_home_means_no_rollouts(browser: &mut Browser, page: &str) {
    browser.open(&format!("{page}?rollout=any")).await;
    browser.until_says(HEADLINE, "instances").await;
    browser.until_texts("#rollouts, #rollout", &[]).await;
}

async fn check_the_keyboard(browser: &mut Browser, page: &str, fleet: &Fleet, space: &Space) {
    browser.open(page).await;
    browser
        .until_texts(NAMES, &["wrong", "planned", "held", "fine"])
        .await;
    browser.press(&["/", "Enter", "ArrowDown", "Enter"]).await;
    browser.until_texts("dialog h2", &["planned"]).await;
    let steps = "dialog .plans li li li > * > .badge";
    browser
        .until_texts(steps, &["Complete", "In progress", "Pending"])
        .await;
    browser.press(&["Escape"]).await;
    browser
        .until(
            "[location.search, document.activeElement.id]",
            json!(["", "list"]),
        )
        .await;

    browser.press(&["/", "h", "e", "l", "d"]).await;
    browser.until_texts(NAMES, &["held"]).await;
    browser.until("location.search", "?q=held").await;
    browser.press(&["Enter", "Enter"]).await;
    browser.until_says("dialog .obstacles", "Deployment").await;
    browser
        .until_says("dialog .children li:first-child", "Waiting")
        .await;
    fleet.members[0].node().release(&space.namespace, "held");
    browser
        .until_texts("dialog .summary .badge", &["Ready"])
        .await;
    browser.until_texts("dialog .obstacles", &[]).await;

    browser.press(&["Tab"]).await;
    browser
        .until_texts(&format!("{RESYNC}:focus"), &["Resync"])
        .await;
    browser.press(&["Enter"]).await;
    browser.until_says("#outcome", "Resynced").await;
    browser.until_says("dialog .reconciles", "resync").await;
    assert!(fleet.logs().contains("allowed call=Fleet/Resync"));
}

async fn check_a_long_list(browser: &mut Browser, page: &str, space: &Space) {
    // These fail at once, which costs the least.
    for n in 0..100 {
        space
            .jaeger(
                &format!("many{n:02}"),
                &json!({ "storage": { "type": MARKUP } }),
            )
            .await;
    }
    browser.open(&format!("{page}?q=many&state=failed")).await;
    browser.until_texts("#matches", &["100 of 104"]).await;
    browser.press(&["/", "Enter", "End"]).await;
    browser
        .until_texts("#list [aria-selected=true] .name", &["many99"])
        .await;
    browser.until("all('#list .name').length < 50", true).await;
    space.delete("Jaeger", "many99").await;
    browser.until_texts("#matches", &["99 of 103"]).await;
    browser.until("texts('#list .name').at(-1)", "many98").await;
}

async fn check_themes_and_a_narrow_screen(browser: &mut Browser) {
    for (theme, is_light) in [("dark", false), ("light", true)] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": theme }] });
        browser.call("Emulation.setEmulatedMedia", features).await;
        let red = r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]";
        browser.until(&format!("{red} > 128"), is_light).await;
    }
    let phone = json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser
        .call("Emulation.setDeviceMetricsOverride", phone)
        .await;
    browser
        .until("document.documentElement.scrollWidth <= 360", true)
        .await;
}

/// A frozen hub closes no connection, so only its silence tells.
async fn check_that_nothing_stale_is_shown(browser: &mut Browser, fleet: &Fleet) {
    fleet.process("hub").signal(Signal::STOP).unwrap();
    browser.until_says("#notice", "has been silent").await;
    browser.until_texts("h1, #list .name, .tile", &[]).await;
    fleet.process("hub").signal(Signal::CONT).unwrap();
    browser.until_says(HEADLINE, "103 instances").await;
    browser.until_texts("#notice", &[]).await;

    fleet.stop("hub").await;
    browser.until_says("#notice", "Not live").await;
    browser.until_texts("h1, #list .name, .tile", &[]).await;
}
