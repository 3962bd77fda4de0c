//! Every place that shows the share of failed or rejected attempts shows the same figure.

use std::time::Duration;

use fusebox_api::Incident;
use serde_json::json;
use tokio::time::sleep;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server};

/// Reports 10 successes, 10 failures and 80 rejections in every 100 attempts, for ever. A report's
/// counts are rounded when they are shared among steps, so they are large.
async fn report_steadily(server: &Server) {
    for sequence in 1_u64.. {
        let counts = |each: u64| each * 1000 * sequence;
        let status = json!({
            "boot": "b", "sequence": sequence, "uptime_ms": sequence * 1000,
            "agent_version": "0", "origin": "server",
            "dependencies": { "db": { "counts": {
                "calls": counts(105), "attempts": counts(25), "successes": counts(10),
                "server_errors": counts(10), "rejected_by_bulkhead": counts(80), "cancelled": counts(5),
            } } },
        });
        let path = format!("{CHECKOUT}/instances/one/reports");
        server.admin.post(&path, status).await.ok();
        sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_table_the_chart_the_map_the_card_and_the_api_give_the_same_shares() {
    let server = Server::with_policy("dependencies: { db: { timeout: 1s } }").await;
    let looking = async {
        let tab = Tab::signed_in(Screen::Desk, &server, "viewer", CHECKOUT).await;
        tab.press("Dependencies").await;
        tab.sees(".calls [data-label=Failed]", "10%").await;
        assert_eq!(tab.text(".calls [data-label=Failed]").await, "10%");
        assert_eq!(tab.text(".calls [data-label=Rejected]").await, "80%");
        tab.press("80%").await;
        tab.sees(".toast", "The share of attempts that were not sent")
            .await;
        tab.press("Charts").await;
        tab.sees("figcaption", "10% failed, 80% rejected").await;
        tab.press("Map").await;
        tab.sees(".map .label", "10% failed, 80% rejected").await;

        let calls = server.admin.checkout().await.calls[0].calls.unwrap();
        let (failed, rejected) = (calls.failed.unwrap(), calls.rejected.unwrap());
        let all = (failed + rejected + calls.answered.unwrap()) as f64;
        let percent = |part: u64| (100.0 * part as f64 / all).round();
        assert_eq!((percent(failed), percent(rejected)), (10.0, 80.0));
        let incidents: Vec<Incident> = server.admin.list("/envs/production/incidents").await;
        let shares =
            "10% failed with an error and 80% were rejected by a bulkhead or a rate limit.";
        assert!(incidents[0].evidence[0].ends_with(shares), "{incidents:#?}");
    };
    tokio::select! {
        () = looking => {}
        () = report_steadily(&server) => {}
    }
}
