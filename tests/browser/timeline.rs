//! The timeline's page.

use super::tab::{Screen, Tab};
use crate::rig::{Server, Trouble, Troubled, until};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn it_shows_the_trouble_over_its_charts_takes_a_note_and_gives_a_link_to_the_same_range() {
    let server = Server::with_policy("dependencies: { db: { timeout: 2s } }").await;
    let checkout = Troubled::start(&server).await;
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", "/").await;
    checkout.set(Trouble::OwnErrors);

    tab.press("Timeline").await;
    tab.sees(".moments", "fail or be shed").await;
    tab.sees(".milestones", "Not seen to recover").await;
    tab.press("Add a note").await;
    tab.fill("Note", "Paged <b>the DBA</b>").await;
    tab.press("Add the note").await;
    tab.sees(".moments", "operator noted “Paged <b>the DBA</b>”")
        .await;
    until(
        async || tab.text("[aria-label='Charts of checkout'] .marker").await,
        |labels| !labels.trim().is_empty(),
    )
    .await;

    tab.press("Share").await;
    tab.sees("dialog pre", "until=").await;
    let link = tab.text("dialog pre").await;
    server.cli_ok("note Later").await;
    tab.client.goto(&link).await.unwrap();
    tab.sees(".moments", "the DBA").await;
    assert!(!tab.text(".moments").await.contains("Later"));
    let export = tab
        .script(
            "return document.querySelector('a[download]').getAttribute('href')",
            "",
        )
        .await;
    let markdown: String = server
        .admin
        .get(export.as_str().unwrap().trim_start_matches("/api/v1"))
        .await
        .read();
    assert!(
        markdown.contains("the DBA") && !markdown.contains("Later"),
        "{markdown}"
    );
}
