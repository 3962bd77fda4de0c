//! An incident on the demo, from its first sign to the recovery, and every page meanwhile.

use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Mock, Server, until};

/// The figure that a chart's legend shows for one series.
async fn legend(tab: &Tab, question: &str, series: &str) -> Option<f64> {
    let script =
        "return [...document.querySelectorAll('figure')].find(it => it.innerText.startsWith(arguments[0]))
        ?.querySelector('.legend')?.innerText ?? ''";
    let legend = tab.script(script, question).await;
    let figure = legend
        .as_str()?
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '))?;
    figure.trim_end_matches(['/', 's', '×']).parse().ok()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_overload_shows_as_burn_retries_fallbacks_and_open_breakers_and_a_brownout_ends_it() {
    let demo = Server::demo().await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &demo,
        "operator",
        &format!("{CHECKOUT}?dependency=recommendations&range=5m"),
    )
    .await;
    let burn = async || legend(&tab, "How fast do the SLOs burn?", "latency").await;
    let retries = async || legend(&tab, "How much of the traffic is retries?", "retries").await;
    let fallbacks = async || legend(&tab, "Why were fallbacks used?", "timeout").await;
    let calm = async || (burn().await, retries().await, fallbacks().await);
    until(calm, |figures| {
        *figures == (Some(0.0), Some(0.0), Some(0.0))
    })
    .await;

    tab.press("Overloaded recommendations").await;
    until(retries, |retries| *retries > Some(0.0)).await;
    until(fallbacks, |fallbacks| *fallbacks > Some(0.0)).await;
    until(burn, |burn| *burn > Some(6.0)).await;
    tab.sees("main .heading", "Burning").await;
    tab.sees(".transitions", "Opened").await;
    tab.press("Dependencies").await;
    tab.sees(".calls tbody", " open").await;
    tab.press("SLOs").await;
    tab.sees(".slo", "Firing").await;

    tab.press("Status").await;
    tab.press("Degrade recommendations").await;
    tab.press("Dependency is slow").await;
    tab.press("Degrade recommendations").await;
    tab.sees("dialog", "Applied on 3 of 3 agents").await;
    tab.press("Done").await;
    tab.press("Charts").await;
    tab.sees(
        ".markers",
        "operator engaged recommendations at DEGRADED 100%",
    )
    .await;
    tab.sees(
        ".markers",
        "In recommendations, operator made the service overloaded",
    )
    .await;
    let markers = tab
        .script(
            "return document.querySelector('.plot').querySelectorAll('.marker').length",
            "",
        )
        .await;
    assert_eq!(markers, 4, "two policies, the fault and the brownout");
    until(calm, |figures| {
        *figures == (Some(0.0), Some(0.0), Some(0.0))
    })
    .await;
    assert!(legend(&tab, "How were requests served?", "degraded").await > Some(0.0));

    tab.press("1h").await;
    tab.sees(".readout", "Legends show the 1 min from").await;
    tab.client.refresh().await.unwrap();
    tab.sees("[aria-label=Range] [aria-pressed=true]", "1h")
        .await;
    tab.press("Map").await;
    tab.sees(".incident", "checkout sends no calls to recommendations")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_service_whose_agents_stop_says_since_when_has_a_gap_and_sorts_above_the_healthy() {
    let demo = Server::demo().await;
    demo.admin.apply("service: wishlist").await.ok();
    let token = demo
        .admin
        .token(json!({ "role": "agent", "environment": "production" }))
        .await;
    let agent = fusebox_agent::Agent::builder("wishlist")
        .url(&demo.url)
        .token(token)
        .environment("production");
    let agent = agent.instance("one").start().await.unwrap();
    agent
        .dependency("db")
        .call(|_| async { Ok::<_, std::io::Error>(()) })
        .run()
        .await
        .unwrap();
    let tab = Tab::signed_in(
        Screen::Desk,
        &demo,
        "viewer",
        "/envs/production/services/wishlist?range=5m",
    )
    .await;
    until(
        async || legend(&tab, "How much of the traffic", "originals").await,
        Option::is_some,
    )
    .await;

    agent.sign_off().await;

    tab.sees(".readout", "no data").await;
    assert_eq!(
        tab.script(
            "return document.querySelector('.plot').querySelectorAll('.gap').length",
            ""
        )
        .await,
        2
    );
    tab.press("Status").await;
    tab.sees(".vitals", "No data since").await;
    tab.press("Services").await;
    let rows = async || tab.text(".services tbody tr").await;
    until(rows, |rows| {
        rows.find("wishlist")
            .zip(rows.find("Healthy"))
            .is_some_and(|(gone, well)| gone < well)
    })
    .await;
    tab.sees(".services", "No data since").await;
}

async fn findings(tab: &Tab) -> Value {
    let axe = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../node_modules/axe-core/axe.min.js"
    ));
    let audit = "
        const done = arguments[0], serious = it => ['serious', 'critical'].includes(it.impact);
        const found = async theme => {
            document.documentElement.dataset.theme = theme;
            const { violations } = await axe.run();
            return violations.filter(serious).map(it => [theme, it.id, it.nodes.map(node => node.html)]);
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
async fn axe_finds_nothing_serious_on_any_page_in_either_theme() {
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
        ("/envs/production/map", "because pricing is failing"),
        (
            &format!("{CHECKOUT}/edit?section=dependencies/pricing"),
            "at worst",
        ),
        (&format!("{CHECKOUT}/edit?view=yaml"), "at worst"),
        (&format!("{CHECKOUT}/policy"), "runs version"),
        (&format!("{CHECKOUT}/rollouts/2"), "Baked"),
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
        assert_eq!(findings(&tab).await, json!([]), "{path}");
    }
    tab.press("Add target").await;
    tab.fill("Service", "second").await;
    tab.fill("URL", &target.url).await;
    assert_eq!(findings(&tab).await, json!([]));
    tab.press("Add target").await;
    tab.sees("tbody", "second").await;
}
