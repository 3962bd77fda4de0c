//! The browser tests' own checks can fail.

use super::tab::{Screen, Tab};
use crate::rig::Server;

#[tokio::test]
#[ignore = "needs Chromium"]
#[should_panic(expected = "the dashboard has no such tag or class: .conflcit")]
async fn absence_is_not_seen_on_an_undrawn_page_nor_of_a_misspelt_selector() {
    let server = Server::start().await;
    let tab = Tab::open(Screen::Desk, &format!("{}/livez", server.url)).await;
    assert!(!tab.is_drawn_without(".conflict").await);

    tab.client.goto(&server.url).await.unwrap();
    tab.sees_no(".conflict").await;
    assert!(!tab.is_drawn_without(".entrance").await);

    tab.sees_no(".conflcit").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
#[should_panic(expected = "element click intercepted")]
async fn a_covered_button_cannot_be_pressed() {
    let server = Server::start().await;
    let tab = Tab::open(Screen::Desk, &server.url).await;
    tab.sees("main", "Sign in").await;
    tab.script(
        "document.body.appendChild(document.createElement('div')).style = 'position: fixed; inset: 0'",
        "",
    )
    .await;

    tab.press("Sign in").await;
}
