//! Every page, checked by axe-core during an incident.

use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Mock, Server};

async fn findings(tab: &Tab) -> Value {
    let axe = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../node_modules/axe-core/axe.min.js"
    ));
    let audit = "
        const done = arguments[0];
        const found = async theme => {
            document.documentElement.dataset.theme = theme;
            const { violations } = await axe.run();
            return violations.map(it => [theme, it.id, it.nodes.map(node => node.html)]);
        };
        found('light').then(light => found('dark').then(dark => done([...light, ...dark])))";
    tab.client
        .execute_async(
            &format!("{}\n{audit}", axe.expect("run npm ci")),
            Vec::new(),
        )
        .await
        .unwrap()
}

#[tokio::test]
#[ignore = "needs Chromium and Node"]
async fn axe_finds_nothing_on_any_page_in_either_theme() {
    let (demo, target) = (
        Server::demo().await,
        Mock::start(axum::Router::new().fallback("a 1\nb 2\nc{\n")).await,
    );
    let fault = json!({ "fault": "failing" });
    demo.admin
        .send(reqwest::Method::PUT, "/demo/services/pricing/fault", fault)
        .await
        .ok();
    demo.admin
        .post(
            "/envs/production/targets",
            json!({ "service": "legacy", "url": target.url }),
        )
        .await
        .ok();
    demo.admin
        .engage("recommendations", json!({ "percent": 50 }))
        .await;
    demo.save(
        "p.yaml",
        demo.cli("policy show checkout")
            .await
            .out
            .replace("timeout: 1s", "timeout: 999ms"),
    );
    assert_eq!(
        demo.cli("apply p.yaml --reason test --bake 1d")
            .await
            .status,
        0
    );
    let entrance = Tab::open(Screen::Desk, &demo.url).await;
    entrance.sees("main", "Sign in").await;
    assert_eq!(findings(&entrance).await, json!([]));
    drop(entrance);

    let tab = Tab::signed_in(Screen::Desk, &demo, "admin", "/").await;
    for (path, words) in [
        (CHECKOUT, "because pricing is failing"),
        (&format!("{CHECKOUT}?tab=dependencies"), "Force open"),
        (&format!("{CHECKOUT}?tab=charts"), "Opened"),
        (&format!("{CHECKOUT}?tab=slos"), "Firing"),
        (&format!("{CHECKOUT}?tab=instances"), "checkout-1"),
        ("/envs/production", "Burning"),
        ("/envs/production/services/legacy", "Observed only"),
        ("/envs/production/switches", "personal-discounts"),
        ("/envs/production/map", "because pricing is failing"),
        (
            &format!("{CHECKOUT}/edit?section=dependencies/pricing"),
            "at worst",
        ),
        (&format!("{CHECKOUT}/edit?view=yaml"), "at worst"),
        (&format!("{CHECKOUT}/policy"), "runs version"),
        (&format!("{CHECKOUT}/rollouts/2"), "Watched for"),
        ("/envs/production/handoff", "Take over"),
        ("/envs/production/bulk", "Tick all"),
        ("/admin/alerts", "No alert engages"),
        ("/admin/notices", "Nobody is told"),
        ("/audit", "engaged"),
        ("/admin/users", "demo"),
        ("/admin/tokens", "shop-agents"),
        ("/admin/environments", "production"),
        ("/account", "Theme"),
        ("/admin/targets", "Unreadable lines"),
    ] {
        tab.client
            .goto(&format!("{}{path}", demo.url))
            .await
            .unwrap();
        tab.sees("main", words).await;
        tab.sees_no(".loading").await;
        assert_eq!(findings(&tab).await, json!([]), "{path}");
    }
    tab.press("Add target").await;
    tab.fill("Service", "second").await;
    tab.fill("URL", &target.url).await;
    assert_eq!(findings(&tab).await, json!([]));
    tab.press("Add target").await;
    tab.sees("tbody", "second").await;

    let editor = format!("{}{CHECKOUT}/edit?section=dependencies/pricing", demo.url);
    tab.client.goto(&editor).await.unwrap();
    tab.press("Rehearse").await;
    tab.sees("main", "Outage and recovery").await;
    assert_eq!(findings(&tab).await, json!([]));
    drop(tab);

    let phone = Tab::signed_in(Screen::Phone, &demo, "operator", CHECKOUT).await;
    phone.press("Kill new-orders").await;
    for (button, words) in [
        ("Kill new-orders", "Pick a reason"),
        ("Bad release", "Kill new-orders"),
        ("Kill new-orders", "3 of 3 agents"),
    ] {
        phone.press(button).await;
        phone.sees("dialog", words).await;
        assert_eq!(findings(&phone).await, json!([]), "{words}");
    }
}
