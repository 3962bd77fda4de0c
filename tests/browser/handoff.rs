//! Deciding what becomes of each override while the report goes on changing.

use fusebox_api::Handoff;
use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::{Server, until};

const HANDOFF: &str = "/envs/production/handoff";
const CHOSEN: &str = ".item [aria-pressed=true]";

/// Where each choice is on the page. Scrolling is left out, since not every browser makes up for a
/// shift by scrolling.
async fn places_of_choices(tab: &Tab) -> Value {
    let script = "
        const boxes = [...document.querySelectorAll('.item .chips button')].map(it => it.getBoundingClientRect());
        return boxes.map(box => [box.x, Math.round(box.y + scrollY), box.width])";
    tab.script(script, "").await
}

async fn news_moves_no_choice(screen: Screen) {
    let server = Server::with_shop().await;
    server.admin.engage("recommendations", json!({})).await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(screen, &server, "operator", HANDOFF).await;
    tab.sees(".item", "new-orders is KILLED").await;
    tab.sees_no(".loading").await;
    let places = places_of_choices(&tab).await;
    assert_eq!(places.as_array().unwrap().len(), 6);

    // The first row ends, and the pinned bar and the header have more to say.
    server.admin.release("recommendations").await;
    for command in [
        "priority shed pricing P2 --for 1h --reason test",
        "priority shed checkout P3 --for 1h --reason test",
        "handoff note Late",
    ] {
        assert_eq!(server.cli(command).await.status, 0);
    }
    server.admin.apply("service: basket").await.ok();
    tab.sees("main", "basket").await;
    tab.sees(".typed", "Late").await;
    tab.sees("header", "no agents").await;
    assert_eq!(places_of_choices(&tab).await, places);
    tab.sees(".pinned", "Show 3 overrides").await;
    assert_eq!(
        tab.script(
            "return document.querySelectorAll('.chips :disabled').length",
            ""
        )
        .await,
        3
    );

    // The first choice that can still be made is the kill switch's.
    tab.press("Release on accepting").await;
    tab.press("Accept the handoff").await;
    let released = "The brownout recommendations in checkout has been released.";
    tab.sees("dialog .news", released).await;
    tab.press("I have seen this").await;
    tab.sees(".save-bar", "2 overrides to decide").await;
    tab.sees(".item:has([aria-pressed=true])", "new-orders is KILLED")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn news_moves_no_choice_on_a_phone() {
    news_moves_no_choice(Screen::Phone).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn news_moves_no_choice_on_a_desk() {
    news_moves_no_choice(Screen::Desk).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_message_about_a_button_does_not_cover_it_and_one_tap_on_each_accepts() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(Screen::Phone, &server, "operator", HANDOFF).await;
    tab.press("Accept the handoff").await;
    tab.sees(".toast", "1 override to decide").await;
    let overlap = "
        const [toast, bar] = ['.toast p', '.save-bar'].map(it => document.querySelector(it).getBoundingClientRect());
        return toast.bottom > bar.top && toast.top < bar.bottom";
    tab.script("scrollTo(0, 0)", "").await;
    assert_eq!(tab.script(overlap, "").await, false);

    tab.press("Release on accepting").await;
    tab.press("Accept the handoff").await;
    let release = "Release the kill switch new-orders in checkout at once.";
    tab.sees("dialog", release).await;
    assert!(!tab.text("dialog").await.contains("You typed a note"));
    tab.press("Accept the handoff").await;

    tab.sees("main", "operator released it.").await;
    assert_eq!(server.admin.switch("new-orders").await.overrides, []);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn choices_and_a_typed_note_survive_a_link_a_second_tab_and_a_conflict() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", HANDOFF).await;
    tab.sees(".handoff .key", "Times are UTC").await;
    tab.press("Take over on accepting").await;
    tab.fill("Note", "Mind the ledger").await;

    tab.choose("Next shift", "8h").await;
    tab.sees(CHOSEN, "Take over").await;
    let focused = "return document.activeElement.value";
    assert_eq!(tab.script(focused, "").await, "8h");
    tab.press("Audit").await;
    tab.sees("main h1", "Audit log").await;
    tab.press("Handoff").await;
    tab.sees(CHOSEN, "Take over").await;

    let first = tab.client.window().await.unwrap();
    let second = tab.client.new_window(false).await.unwrap().handle;
    tab.client.switch_to_window(second).await.unwrap();
    let address = format!("{}{HANDOFF}", server.url);
    tab.client.goto(&address).await.unwrap();
    tab.sees(CHOSEN, "Take over").await;
    tab.press("Extend on accepting").await;
    tab.client.close_window().await.unwrap();
    tab.client.switch_to_window(first).await.unwrap();
    tab.sees(CHOSEN, "Extend").await;

    let extension =
        "Take over the kill switch new-orders in checkout, and keep it for at least 8h.";
    tab.press("Accept the handoff").await;
    tab.sees("dialog", extension).await;
    tab.sees("dialog", "You typed a note and did not add it")
        .await;
    assert_eq!(server.cli("handoff note Late").await.status, 0);
    tab.press("Accept the handoff").await;
    tab.sees("dialog", "This is not the current handoff").await;
    tab.press("Cancel").await;
    tab.press("See 1 change since you began").await;
    tab.press("I have seen this").await;
    tab.press("Add note").await;
    tab.sees(".typed", "Mind the ledger").await;
    tab.press("Accept the handoff").await;
    tab.sees("dialog", extension).await;
    tab.press("Accept the handoff").await;

    tab.sees(
        "main",
        "operator took it over, and set it to last for another 8 h.",
    )
    .await;
    let kept = "return Object.keys(localStorage).filter(key => key.includes('unsent'))";
    assert_eq!(tab.script(kept, "").await, json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn choices_are_not_shown_to_another_user_or_carried_into_the_next_handoff() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    server.admin.add_user("next", "operator").await;
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", HANDOFF).await;
    let become_user = async |name: &str| {
        tab.client.delete_all_cookies().await.unwrap();
        tab.client.refresh().await.unwrap();
        tab.sign_in(name).await;
    };
    tab.press("Release on accepting").await;

    become_user("next").await;
    tab.sees(".save-bar", "1 override to decide").await;
    become_user("operator").await;
    tab.sees(CHOSEN, "Release").await;

    let mark = server.admin.get(HANDOFF).await.read::<Handoff>().mark;
    assert_eq!(
        server.cli(&format!("handoff accept {mark}")).await.status,
        0
    );
    tab.press("See 1 change since you began").await;
    tab.press("I have seen this").await;
    tab.sees(".save-bar", "1 override to decide").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_removed_note_can_be_put_back_and_every_accepted_handoff_can_be_reached() {
    let server = Server::with_shop().await;
    let draft = async || server.admin.get(HANDOFF).await.read::<Handoff>();
    for _ in 0..12 {
        let body = json!({ "mark": draft().await.mark, "decisions": [] });
        server
            .admin
            .post(&format!("{HANDOFF}/accept"), body)
            .await
            .ok();
    }
    let tab = Tab::signed_in(Screen::Phone, &server, "operator", HANDOFF).await;
    tab.fill("Note", "Mind the ledger").await;
    tab.press("Add note").await;

    tab.press("Remove this note").await;
    tab.sees(".withdrawn", "Mind the ledger").await;
    assert_eq!(draft().await.notes, []);
    tab.press("Undo removing this note").await;
    let restored = until(draft, |report| !report.notes.is_empty()).await;
    assert_eq!(restored.notes[0].text, "Mind the ledger");
    tab.sees_no(".withdrawn").await;

    tab.press("Show 2 older handoffs").await;
    tab.press("Handoff 1, accepted by admin-token").await;
    tab.sees("main h1", "Handoff 1 of production").await;
}
