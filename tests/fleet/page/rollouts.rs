//! Someone follows a rollout on the page, and steers it.

use fleetward_api::v1::RolloutPhase::{AwaitingApproval, Complete, Paused};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{NAMES, call, page_of};
use crate::{
    access::{callers, token_of},
    rollouts::rig::{NAMESPACE, ROLLOUT, Rig, shared},
    support::{
        admin_token,
        browser::Browser,
        objects::{config_map, deployment},
    },
};

const NAME: &str = "shown";
const ROW: &str = "#rollout-list [data-key='fleetward-system/shown']";
const PHASE: &str = "#standing .summary .badge";
const BUTTONS: &str = "#actions button, .gate button";
const QUESTION: &str = "#question";
const OUTCOME: &str = "#steered";
/// For each wave, what its tiles say to someone who cannot see their colours.
const TILES: &str = "all('#waves > li').map((wave) =>
    [...wave.querySelectorAll('.tile')].map((it) => it.ariaLabel.split('\\n', 2).join(': ')))";

fn spec(tag: &str) -> Value {
    json!({
        "clusters": "*",
        "resources": [deployment(NAME, tag, &[]), config_map(NAME, &json!({}))],
        "waves": [
            { "name": "staging", "clusters": "env=staging" },
            { "name": "prod", "clusters": "env=prod", "approval": true },
        ],
        "maxConcurrent": 2,
        "onFailure": "Halt",
        "onRemoval": "Delete",
    })
}

/// Presses the button that says `label`, once there is one that is not busy.
async fn press(browser: &mut Browser, label: &str) {
    let script = format!(
        "const it = all('dialog[open] button:not([aria-disabled])').find((it) => it.textContent == {});
        it?.click();
        Boolean(it)",
        json!(label)
    );
    browser.until(&script, true).await;
}

async fn sign_in(browser: &mut Browser, token: &str) {
    let headers = json!({ "headers": { "Authorization": format!("Bearer {token}") } });
    browser.call("Network.setExtraHTTPHeaders", headers).await;
}

#[tokio::test]
async fn an_admin_steers_a_rollout_from_its_first_wave_to_its_removal() {
    let rig = shared().await;
    let (mut browser, page) = (Browser::start().await, page_of(rig, "hub").await);
    rig.declare(NAME, &spec("1")).await;
    check_what_anyone_sees(&mut browser, &page).await;

    let token = admin_token(rig.hub_address()).unwrap();
    sign_in(&mut browser, token.expose_secret()).await;
    browser.open(&format!("{page}?rollout={NAME}")).await;
    press(&mut browser, "Approve wave prod").await;
    browser
        .until_says(OUTCOME, "Approved wave prod, for revision 1")
        .await;
    browser.until_texts(PHASE, &["Complete"]).await;

    check_a_halt_and_a_retry(&mut browser, rig).await;
    check_an_undo(&mut browser, rig).await;
    check_deletions(&mut browser, rig).await;
    let faults = browser.events("Runtime.exceptionThrown").await;
    assert!(faults.is_empty(), "{faults:#?}");
}

async fn check_what_anyone_sees(browser: &mut Browser, page: &str) {
    browser.open(page).await;
    browser
        .until_says(ROW, "Revision 1 waits for the approval of wave prod")
        .await;
    browser
        .until_texts(&format!("{ROW} .stage"), &["staging1/1", "prod0/2"])
        .await;
    browser.eval(&format!("all(\"{ROW} a\")[0].click()")).await;
    browser
        .until("location.search", format!("?rollout={NAMESPACE}/{NAME}"))
        .await;
    let tiles = json!([
        ["stage: Healthy, with revision 1"],
        [
            "prod-a: Waiting, with no revision",
            "prod-eu: Waiting, with no revision"
        ],
        [],
    ]);
    browser.until(TILES, tiles).await;
    browser.until_says(".gate", "which has 2 clusters").await;
    browser.until_texts(BUTTONS, &[]).await;

    // A tile opens its cluster's set, over the rollout.
    browser.eval("all('#waves .tile')[0].focus()").await;
    browser.press(&["Enter"]).await;
    browser.until_says("#detail .children", "Deployment").await;
    browser.press(&["Escape"]).await;
    browser
        .until_texts("#waves .tile:focus", &["stager1"])
        .await;
    browser.press(&["Escape"]).await;
    browser.until("location.search", "").await;
}

async fn check_a_halt_and_a_retry(browser: &mut Browser, rig: &Rig) {
    let (node, mut hasty) = (rig.member("stage").node(), spec("2"));
    browser.eval("all('#waves .tile')[0].focus()").await;
    node.hold(NAMESPACE, NAME);
    hasty["timeout"] = "1s".into();
    rig.declare(NAME, &hasty).await;
    browser.until_texts(PHASE, &["Halted"]).await;
    for part in ["Revision 2 is withdrawn", "stage"] {
        browser.until_says("#standing .summary", part).await;
    }
    browser
        .until_texts("#waves .tile.failed.latest:focus", &["stager2"])
        .await;
    browser
        .until_texts("#waves .tile.earlier", &["prod-ar1", "prod-eur1"])
        .await;
    browser.until_says("#causes", "Halted").await;

    rig.declare(NAME, &spec("2")).await;
    rig.until(NAME, |it| it.revision == 2).await;
    node.release(NAMESPACE, NAME);
    press(browser, "Retry").await;
    browser.until_says(".gate", "Revision 2 goes to").await;

    // Without the revision, the hub would approve whichever is waiting.
    let approve = format!("rollout/approve?namespace={NAMESPACE}&name={NAME}&wave=prod");
    for revision in ["", "&revision=0", "&revision=1"] {
        let script = call("POST", &format!("{approve}{revision}"));
        assert_eq!(browser.eval(&script).await, 400, "{revision}");
    }
    press(browser, "Approve wave prod").await;
    browser
        .until_texts(QUESTION, &["Revision 2 is new. Approve it?"])
        .await;
    press(browser, "Approve").await;
    browser.until_texts(PHASE, &["Complete"]).await;
}

async fn check_an_undo(browser: &mut Browser, rig: &Rig) {
    press(browser, "Undo…").await;
    browser
        .until_texts(QUESTION, &["Return shown to revision 1?"])
        .await;
    // The focus starts on Cancel.
    browser.press(&["Enter"]).await;
    browser.until_texts(QUESTION, &[]).await;
    rig.until_phase(NAME, 2, Complete).await;

    press(browser, "Undo…").await;
    press(browser, "Undo").await;
    browser
        .until_texts("#waves .tile.ready", &["stager1", "prod-ar1", "prod-eur1"])
        .await;
    browser
        .until_texts(".revisions .badge", &["Withdrawn", "Completed"])
        .await;
}

async fn check_deletions(browser: &mut Browser, rig: &Rig) {
    let without_workload = |level| {
        let mut spec = spec("2");
        spec["resources"] = json!([config_map(NAME, &json!({ "level": level }))]);
        spec["waves"][1]["approval"] = false.into();
        spec
    };
    rig.declare(NAME, &without_workload("info")).await;
    press(browser, "Approve the deletion…").await;
    browser
        .until_texts("#consequence li", &["Deployment fleetward-system/shown"])
        .await;

    // The question was about revision 3, so no answer to it may approve revision 4.
    rig.declare(NAME, &without_workload("debug")).await;
    browser.until_says(OUTCOME, "Nothing was done").await;
    browser.until_texts(QUESTION, &[]).await;
    rig.until_phase(NAME, 4, AwaitingApproval).await;
    press(browser, "Approve the deletion…").await;
    browser.until_says("#consequence", "Revision 4 drops").await;
    press(browser, "Approve and delete").await;
    rig.until_phase(NAME, 4, Complete).await;

    rig.home().delete(ROLLOUT, NAME).await;
    press(browser, "Approve the removal…").await;
    browser
        .until_texts(QUESTION, &["Remove shown from 3 clusters?"])
        .await;
    press(browser, "Approve and delete").await;
    browser
        .until_says("#standing [role=alert]", "there is no rollout")
        .await;
    browser.until_texts(ROW, &[]).await;
}

#[tokio::test]
async fn an_operator_may_pause_a_rollout_but_not_approve_it() {
    let mut rig = Rig::over(&["stage"]).await;
    let tenants = rig.write_tenants(&callers(&["admin", "operator", "viewer"]));
    rig.0.token = Some(token_of("admin").into());
    rig.0.launch(&["--tenants", &tenants], 1).await;
    let resources = [config_map(NAME, &json!({}))];
    let waves = [json!({ "name": "all", "approval": true })];
    let spec = json!({ "clusters": "*", "resources": resources, "waves": waves });
    rig.declare(NAME, &spec).await;
    let (mut browser, page) = (Browser::start().await, page_of(&rig, "hub").await);
    let link = format!("{page}?rollout={NAMESPACE}/{NAME}");
    let post = |verb: &str| {
        let query = format!("namespace={NAMESPACE}&name={NAME}&revision=1&wave=all");
        call("POST", &format!("rollout/{verb}?{query}"))
    };

    for (caller, buttons, refused) in [
        ("viewer", &[][..], &["pause", "resume"][..]),
        ("operator", &["Pause"], &["approve", "retry", "undo"]),
    ] {
        sign_in(&mut browser, &token_of(caller)).await;
        browser.open(&link).await;
        browser.until_says(".gate", "An admin can approve").await;
        browser.until_texts(BUTTONS, buttons).await;
        for verb in refused {
            assert_eq!(browser.eval(&post(verb)).await, 403, "{caller} {verb}");
        }
    }
    press(&mut browser, "Pause").await;
    let paused = rig.until_phase(NAME, 1, Paused).await;
    assert_eq!(paused.message, "paused by operator");
    press(&mut browser, "Resume").await;
    rig.until_phase(NAME, 1, AwaitingApproval).await;

    // Even an admin's browser makes the call only for the page's own scripts.
    sign_in(&mut browser, &token_of("admin")).await;
    let unmarked = post("approve").replace("Fleetward-Page", "Another");
    assert_eq!(browser.eval(&unmarked).await, 403);
    assert_eq!(browser.eval(&post("approve")).await, 200);
    rig.until_phase(NAME, 1, Complete).await;

    rig.home().delete(ROLLOUT, NAME).await;
    browser.open(&page).await;
    browser
        .until_says("#rollout-list .left", "still repaired in 1 cluster: stage")
        .await;
    browser
        .eval("all('#rollout-list .left a')[0].click()")
        .await;
    browser.until_texts(NAMES, &[NAME]).await;
}
