//! An incident on the demo, from its first sign to the recovery.

use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server, until};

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
    tab.sees(".calls tbody", "open on ").await;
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
        "operator engaged the brownout recommendations on 100% of traffic",
    )
    .await;
    tab.sees(
        ".markers",
        "In recommendations, operator made the service overloaded",
    )
    .await;
    // The range begins with the demo's first data, which may be just after its policies.
    let counts = "return [document.querySelector('.plot').querySelectorAll('.marker').length,
        Number(document.querySelector('.markers li:last-child b').innerText)]";
    let counts = tab.script(counts, "").await;
    assert_eq!(counts[0], counts[1], "each listed change has a marker");
    until(calm, |figures| {
        *figures == (Some(0.0), Some(0.0), Some(0.0))
    })
    .await;
    assert!(legend(&tab, "How were requests served?", "degraded").await > Some(0.0));

    tab.press("1h").await;
    tab.sees(".guide", "This service has no data before").await;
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
    let last_gap_ends = "
        const { left, width } = [...document.querySelector('.plot').querySelectorAll('.gap')].pop().style;
        return Math.round(parseFloat(left) + parseFloat(width))";
    assert_eq!(tab.script(last_gap_ends, "").await, 100);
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
