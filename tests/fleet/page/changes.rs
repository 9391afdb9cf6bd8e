//! The fleet and the hub change under a page that is open.

use fleetward_sandbox::{Port, TcpProxy};
use serde_json::{Value, json};

use super::{HEADLINE, RESYNC, page_of};
use crate::support::{Fleet, Member, Space, browser::Browser};

const STATE: &str = "dialog .summary .badge";
/// What has the focus, how far the window is scrolled, and the first row in sight with its offset.
const PLACE: &str = "(() => {
    const top = all('#list')[0].getBoundingClientRect().top;
    const row = all('#rows .row').find((it) => it.getBoundingClientRect().top >= top);
    return [document.activeElement.search, scrollY, row.dataset.key, row.getBoundingClientRect().top - top];
})()";

#[tokio::test]
async fn an_open_page_stays_true_and_keeps_its_place() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let proxy = TcpProxy::start(fleet.members[0].address()).await.unwrap();
    fleet.route(0, proxy.address());
    let http = Port::reserve().unwrap();
    fleet.http = http.address();
    fleet.start_hub(&[]);
    fleet.http.set_port(0);
    fleet.start_worker("w1");
    fleet.until_placed(1).await;
    fleet.http = http.address();
    let space = fleet.members[0].namespace("page").await;
    space.jaeger("app", &json!({})).await;
    let (mut browser, page) = (Browser::start().await, page_of(&fleet, "hub").await);
    let link = format!("{page}?open=east/Jaeger/{}/app", space.namespace);

    browser.open(&link).await;
    check_the_open_instance(&mut browser, &space).await;
    browser.open(&page).await;
    let place = check_that_a_new_row_moves_nothing(&mut browser, &fleet, &space).await;

    fleet.kill("hub").await;
    browser.until_says("#notice", "Not live").await;
    proxy.cut();
    fleet.start_hub(&[]);
    browser
        .until_texts(HEADLINE, &["1 cluster is not counted"])
        .await;
    browser.until("document.title", "(?) Fleetward").await;
    browser
        .until_says("#list-note", "in the clusters that are counted")
        .await;
    proxy.heal();
    browser.until_texts("#counts .failed strong", &["41"]).await;
    browser.until_says("#causes", "held").await;
    browser.until(PLACE, place).await;

    browser.press(&["Enter"]).await;
    browser.until_texts("dialog h2", &["held"]).await;
    fleet.kill("hub").await;
    browser.until_texts("dialog h2", &[]).await;
    proxy.cut();
    fleet.start_hub(&[]);
    browser
        .until_says(
            "dialog [role=alert]",
            "whether this instance exists is not known",
        )
        .await;
    proxy.heal();
    browser.until_texts(STATE, &["Progressing"]).await;
    let faults = browser.events("Runtime.exceptionThrown").await;
    assert!(faults.is_empty(), "{faults:#?}");
}

fn invalid() -> Value {
    json!({ "storage": { "type": "floppy" } })
}

async fn check_the_open_instance(browser: &mut Browser, space: &Space) {
    browser.until_texts(STATE, &["Ready"]).await;
    browser.until_says("dialog .children", "Deployment").await;
    browser.eval(&format!("all('{RESYNC}')[0].click()")).await;
    browser.until_says("#outcome", "Nothing had drifted").await;
    browser
        .until(
            "Date.now() - Date.parse(all('#outcome time')[0].dateTime) < 90000",
            true,
        )
        .await;

    // The browser holds these requests, and nothing lets them go on.
    let patterns = json!({ "patterns": [{ "urlPattern": "*/page/describe*" }] });
    browser.call("Fetch.enable", patterns).await;
    space.jaeger("app", &invalid()).await;
    browser.until_texts(STATE, &["Failed"]).await;
    browser.until_texts("#outcome", &[]).await;
    browser
        .until_says("dialog [role=alert]", "no answer came")
        .await;
    browser.until_texts("dialog .children", &[]).await;
    space.delete("Jaeger", "app").await;
    browser
        .until_says("dialog [role=alert]", "There is no instance")
        .await;
    browser.call("Fetch.disable", json!({})).await;
}

/// Returns the value of [`PLACE`].
async fn check_that_a_new_row_moves_nothing(
    browser: &mut Browser,
    fleet: &Fleet,
    space: &Space,
) -> Value {
    fleet.members[0].node().hold(&space.namespace, "held");
    space.jaeger("held", &json!({})).await;
    browser
        .until_texts("#causes .badge", &["Progressing"])
        .await;
    browser.until_says("#causes .why", "Deployment").await;
    let link = browser
        .eval("all('#causes a')[0].focus(); document.activeElement.search")
        .await;
    for n in 0..40 {
        space.jaeger(&format!("many{n:02}"), &invalid()).await;
    }
    browser.until_texts("#counts .failed strong", &["40"]).await;
    browser
        .until_texts("#causes .badge", &["Failed", "Progressing"])
        .await;
    assert_eq!(browser.eval("document.activeElement.search").await, link);

    browser
        .eval("scrollTo(0, 60); all('#list')[0].scrollTop = 500")
        .await;
    browser
        .until(
            "all('#rows')[0].style.getPropertyValue('--first') > 0",
            true,
        )
        .await;
    let place = browser.eval(PLACE).await;
    assert_eq!(place[1], 60);
    space.jaeger("above", &invalid()).await;
    browser.until_texts("#counts .failed strong", &["41"]).await;
    assert_eq!(browser.eval(PLACE).await, place);
    place
}
