//! Settling a conflict, after a restore.

use super::tab::{Screen, Tab};
use crate::{backwards::Scene, rig::Database};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn after_a_restore_the_page_shows_the_difference_and_offers_to_adopt_the_kill_switch() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    let tab = Tab::signed_in(Screen::Phone, &scene.server, "operator", "/").await;
    tab.sees(
        "main",
        "Its agents hold a revision that the store does not have.",
    )
    .await;
    let doubt = "Agents in conflict may hold unlisted overrides";
    tab.sees(".pinned", doubt).await;
    assert_eq!(
        scene
            .server
            .cli("priority shed pricing P2 --for 1h --reason test")
            .await
            .status,
        0
    );
    tab.sees(".pinned", "Show 2 overrides").await;
    tab.sees(".pinned", doubt).await;
    tab.press("checkout").await;
    tab.sees(".conflict", "KILLED").await;
    tab.sees(
        "[aria-label=new-orders]",
        "On the agents in conflict it is KILLED.",
    )
    .await;

    tab.press("Discard theirs").await;
    tab.sees("dialog", "new-orders goes from KILLED to NORMAL.")
        .await;
    tab.press("Cancel").await;
    tab.press("Adopt theirs").await;
    tab.press("Adopt what the agents hold").await;

    tab.sees_no(".conflict").await;
    tab.press("Show 2 overrides").await;
    tab.sees(".pinned .list", "1 of 1 agent applied it").await;
    assert!(tab.text(".pinned").await.contains("new-orders") && scene.allows() == [false, true]);
}
