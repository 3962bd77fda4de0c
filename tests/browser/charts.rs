//! The charts fit their range to the data, can be zoomed, and say what is forced and what fires.

use std::time::Duration;

use fantoccini::{
    Locator,
    actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction, TouchActions},
    key::Key,
};
use fusebox_api::{Figure, Reporter};
use fusebox_shared::counters::Counter;
use fusebox_telemetry::{HOUR, MINUTE, MetricValues, STEP, Subject, floor};

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server, checkout_agent, history, until};

const POLICY: &str = "dependencies: { db: { timeout: 1s, breaker: {} } }
slos: { availability: { target: 99.9% } }";

/// Starts a server that has `length` of history, in which the SLO burns at 10×. The bulkhead of
/// `db` was full for 20 s, two minutes ago.
async fn with_history(length: i64) -> Server {
    let mut server = Server::with_policy(POLICY).await;
    server.admin.get(&format!("{CHECKOUT}/history")).await.ok();
    server.stop().await;
    let end = floor(jiff::Timestamp::now().as_millisecond(), STEP);
    let spike = end - 2 * MINUTE..end - 2 * MINUTE + 20_000;
    let keys = [
        Subject::Presence,
        Subject::Requests,
        Subject::Slo("availability".into()),
        Subject::Dependency("db".into()),
    ]
    .map(|subject| (subject, Reporter::Agent));
    let rows = history::rows(&keys, end - length..end, |(subject, _), start, width| {
        let (values, millis) = (MetricValues::default(), width.unsigned_abs());
        let in_flight = if spike.contains(&start) { 10 } else { 1 };
        match subject {
            Subject::Presence => values.with(Figure::Reporting, 3 * millis),
            Subject::Requests => values.with(Figure::Full, millis / 10),
            Subject::Slo(_) => values
                .with(Figure::Good, millis * 99 / 1000)
                .with(Figure::Bad, millis / 1000),
            Subject::Dependency(_) | Subject::Slice(_) => values
                .with(Counter::Calls, millis / 10)
                .with(Figure::Busy, in_flight * millis)
                .with(Figure::Capacity, 10 * millis),
        }
    });
    history::store(&server.database.url, &["checkout".into()], &rows)
        .await
        .unwrap();
    server.start_again().await;
    server
}

/// Drags across the last chart, between two shares of its width.
async fn drag<P>(tab: &Tab, pointer: P, shares: [f64; 2])
where
    P: InputSource<Action = PointerAction>,
{
    let script = "
        const plot = [...document.querySelectorAll('.plot')].pop();
        plot.scrollIntoView({ block: 'center' });
        const box = plot.getBoundingClientRect();
        return [box.x, box.width, box.y + box.height / 2]";
    let [left, width, y]: [f64; 3] = serde_json::from_value(tab.script(script, "").await).unwrap();
    let [from, to] = shares.map(|share| PointerAction::MoveTo {
        duration: Some(Duration::from_millis(100)),
        x: (left + share * width).round(),
        y: y.round(),
    });
    let button = MOUSE_BUTTON_LEFT;
    let actions = pointer
        .then(from)
        .then(PointerAction::Down { button })
        .then(to)
        .then(PointerAction::Up { button });
    tab.client.perform_actions(actions).await.unwrap();
}

async fn address(tab: &Tab) -> String {
    tab.client.current_url().await.unwrap().into()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_service_three_minutes_old_fills_its_charts_and_its_budget_is_not_judged() {
    let server = with_history(3 * MINUTE).await;
    let path = format!("{CHECKOUT}?range=1d");
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", &path).await;

    tab.sees(".guide", "This service has no data before").await;
    tab.sees(".guide", "Each step is 5 s.").await;
    let gap_at_start =
        "return [...document.querySelectorAll('.gap')].some(gap => gap.offsetLeft == 0)";
    assert_eq!(tab.script(gap_at_start, "").await, false);
    tab.sees(".legend", "pages above 6× over 6 h, firing now")
        .await;
    let too_early = "It is too early to judge the 30-day error budget.";
    tab.sees("figcaption", too_early).await;

    tab.press("SLOs").await;
    tab.sees(".slo", too_early).await;
    tab.sees_no(".budget").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_drag_or_the_keyboard_zooms_in_and_the_address_holds_the_zoom() {
    let server = with_history(2 * HOUR).await;
    let path = format!("{CHECKOUT}?range=1h");
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", &path).await;
    tab.sees(".guide", "Each step is the average of 1 min")
        .await;
    tab.sees("figcaption", "100% of its limit").await;
    let unzoomed = address(&tab).await;

    // This drag ends beyond the chart.
    drag(&tab, MouseActions::new("mouse".into()), [0.875, 1.02]).await;
    tab.sees(".guide", "Each step is 5 s.").await;
    tab.client.refresh().await.unwrap();
    tab.sees(".zoomed", "Zoomed in on").await;
    tab.sees("figcaption", "It reached 100% of its limit").await;
    tab.press("Reset zoom").await;
    tab.sees(".guide", "Each step is the average of 1 min")
        .await;
    assert_eq!(address(&tab).await, unzoomed);

    let plot = tab.client.find(Locator::Css(".plot")).await.unwrap();
    let (shift, left) = (Key::Shift, Key::Left);
    let keys = format!(
        "{}{left}{shift}{left}{left}{}{}",
        Key::End,
        Key::Null,
        Key::Enter
    );
    plot.send_keys(&keys).await.unwrap();
    tab.sees(".zoomed", "Zoomed in on 3 min from").await;
    tab.sees(".guide", "Each step is 5 s.").await;
    let focused = tab.client.active_element().await.unwrap();
    assert_eq!(focused.element_id(), plot.element_id());
    focused.send_keys(&Key::Escape.to_string()).await.unwrap();
    tab.sees_no(".zoomed").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn on_a_phone_a_tap_reads_a_step_and_a_drag_zooms_with_the_way_back_in_sight() {
    let server = with_history(HOUR).await;
    let path = format!("{CHECKOUT}?range=15m");
    let tab = Tab::signed_in(Screen::Phone, &server, "viewer", &path).await;
    tab.sees("figcaption", "of its limit").await;
    let finger = || TouchActions::new("finger".into());

    drag(&tab, finger(), [0.5, 0.5]).await;
    tab.sees(".readout", "3 instances reporting").await;
    tab.sees_no(".zoomed").await;

    drag(&tab, finger(), [0.7, 0.3]).await;
    tab.sees(".zoomed", "Zoomed in on 6 min from").await;
    tab.tap(tab.spot("Reset zoom").await, 1).await;
    tab.sees_no(".zoomed").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_breaker_that_is_forced_open_is_drawn_and_explained_as_forced() {
    let server = Server::with_policy(POLICY).await;
    let token = server.admin.agent_token().await;
    let agent = checkout_agent(&server.url, &token, "one");
    let agent = agent.start().await.unwrap();
    let _db = agent.dependency("db");
    let ran = server
        .cli("breaker open checkout db --for 1h --reason Overloaded")
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    let path = format!("{CHECKOUT}?tab=charts");
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", &path).await;

    tab.sees(
        ".lanes",
        "The breaker for db is forced open by admin-token.",
    )
    .await;
    tab.sees(".transitions", "Forced open by admin-token: Overloaded.")
        .await;
    tab.sees(".lane", "one").await;
    let last_bar = "return document.querySelector('.lane span:last-child')?.className";
    until(
        async || tab.script(last_bar, "").await,
        |state| state == "forced_open",
    )
    .await;
}
