//! Alerts, budgets and roll-ups on a constructed history, which the server finds when it starts.

use fusebox_api::{ActiveOverride, AlertState, Figure, History, Reporter, Service, SloStatus};
use fusebox_telemetry::{DAY, HOUR, Key, MINUTE, MetricValues, STEP, Subject, floor};
use reqwest::Method;
use serde_json::json;

use crate::rig::{CHECKOUT, Server, history, until};

/// Each with its factor, and its long and short windows.
const PAIRS: [(f64, i64, i64); 4] = [
    (14.4, HOUR, 5 * MINUTE),
    (6.0, 6 * HOUR, 30 * MINUTE),
    (3.0, DAY, 2 * HOUR),
    (1.0, 3 * DAY, 6 * HOUR),
];

fn now() -> i64 {
    floor(jiff::Timestamp::now().as_millisecond(), STEP)
}

fn availability() -> [Key; 1] {
    [(Subject::Slo("availability".into()), Reporter::Agent)]
}

/// 2,000 requests a second, which burn a 99.9% SLO at this rate.
fn burning(burn: f64, width: i64) -> MetricValues {
    let all = 2 * width.unsigned_abs();
    let bad = (all as f64 * burn / 1000.0).round() as u64;
    MetricValues::default()
        .with(Figure::Good, all - bad)
        .with(Figure::Bad, bad)
}

/// A server that has made its tables, and stopped.
async fn stopped_with(services: &[String]) -> Server {
    let mut server = Server::start().await;
    let policy = |name| {
        format!(
            "service: {name}\nswitches: {{ s: {{ kind: brownout }} }}\nslos: {{ availability: {{ target: 99.9% }} }}\n"
        )
    };
    server
        .admin
        .apply(&Vec::from_iter(services.iter().map(policy)).join("---\n"))
        .await
        .ok();
    assert!(server.stop().await.success());
    server
}

async fn loaded(server: &Server, name: &str) -> SloStatus {
    let path = format!("/envs/production/services/{name}");
    let slo = async || server.admin.get(&path).await.read::<Service>().slos.pop();
    until(slo, |slo| {
        slo.as_ref().is_some_and(|slo| slo.period.total > 0)
    })
    .await
    .unwrap()
}

#[tokio::test]
async fn each_alert_pair_fires_and_clears() {
    let names: Vec<_> = (0..4)
        .flat_map(|pair| [format!("fires-{pair}"), format!("cleared-{pair}")])
        .collect();
    let (mut server, end) = (stopped_with(&names).await, now());
    for (names, (factor, long, short)) in names.chunks(2).zip(PAIRS) {
        for (name, (burn, well_for)) in names
            .chunks(1)
            .zip([(1.2 * factor, 0), (1.5 * factor, short)])
        {
            let rows = history::rows(&availability(), end - 4 * DAY..end, |_, start, width| {
                burning(
                    if (end - long..end - well_for).contains(&start) {
                        burn
                    } else {
                        0.0
                    },
                    width,
                )
            });
            history::store(&server.database.url, name, &rows)
                .await
                .unwrap();
        }
    }
    server.start_again().await;

    for (pair, (factor, ..)) in PAIRS.into_iter().enumerate() {
        let firing = loaded(&server, &format!("fires-{pair}")).await;
        assert_eq!(
            firing.firing().map(|fastest| fastest.factor),
            Some(factor),
            "{firing:#?}"
        );
        let cleared = loaded(&server, &format!("cleared-{pair}")).await.alerts[pair];
        assert!(
            cleared.long.burn > Some(factor),
            "the long window alone keeps nothing firing: {cleared:?}"
        );
        assert_eq!(
            (cleared.state, cleared.short.burn),
            (AlertState::Quiet, Some(0.0))
        );
    }
}

#[tokio::test]
async fn a_low_target_has_a_fast_page_when_every_request_fails() {
    let mut server = Server::start().await;
    let names = ["80", "93"].map(|target| format!("at-{target}"));
    for name in &names {
        let policy = format!(
            "service: {name}\nslos: {{ availability: {{ target: {}% }} }}",
            &name[3..]
        );
        server.admin.apply(&policy).await.ok();
    }
    assert!(server.stop().await.success());
    let end = now();
    let rows = history::rows(&availability(), end - HOUR..end, |_, _, width| {
        burning(1000.0, width)
    });
    history::store(&server.database.url, &names, &rows)
        .await
        .unwrap();
    server.start_again().await;

    for name in &names {
        let fastest = loaded(&server, name).await.alerts[0];
        assert_eq!(fastest.state, AlertState::Firing, "{name}: {fastest:?}");
    }
}

#[tokio::test]
async fn a_burn_episode_that_cannot_be_read_hides_no_other() {
    let names = ["checkout".to_owned()];
    let mut server = stopped_with(&names).await;
    let end = now();
    let rows = history::rows(&availability(), end - HOUR..end, |_, _, width| {
        burning(20.0, width)
    });
    history::store(&server.database.url, &names, &rows)
        .await
        .unwrap();
    let newer = "INSERT INTO burn_episodes (id, environment, service, slo, severity, why, from_at)
                 VALUES ('e', 'production', 'checkout', 'other', 'siren', '', 1)";
    server.database.execute(newer).await;
    server.start_again().await;

    let handoff = async || server.cli("handoff").await;
    let ran = until(handoff, |ran| {
        ran.status != 0 || ran.out.contains("paging alert of SLO availability")
    })
    .await;
    assert_eq!(ran.status, 0, "{ran:?}");
}

#[tokio::test]
async fn nothing_judges_a_budget_on_three_minutes_of_data() {
    let names = ["checkout".to_owned()];
    let (mut server, end) = (stopped_with(&names).await, now());
    let rows = history::rows(&availability(), end - 3 * MINUTE..end, |_, _, width| {
        burning(11.0, width)
    });
    history::store(&server.database.url, &names, &rows)
        .await
        .unwrap();
    server.start_again().await;

    let slo = loaded(&server, "checkout").await;
    assert_eq!((slo.too_early, slo.budget_left), (true, None));
    assert!(slo.is_paging());
    let path = format!("{CHECKOUT}/history");
    let history: History = server.admin.get(&path).await.read();
    assert!(history.slos[0].budget_left.iter().all(Option::is_none));
    let status = server.cli("status checkout").await.out;
    assert!(
        status.contains("It is too early to judge the 30-day error budget."),
        "{status}"
    );
    let metrics = server.admin.request(Method::GET, "/metrics").send().await;
    let metrics = metrics.unwrap().text().await.unwrap();
    assert!(metrics.contains("slo_burn_rate{") && !metrics.contains("slo_budget_left_ratio{"));
}

#[tokio::test]
async fn history_is_rolled_up_without_loss_and_a_paging_service_keeps_its_brownout() {
    let names = ["checkout".to_owned()];
    let (mut server, end) = (stopped_with(&names).await, now());
    // One server stopped five days ago with nothing rolled up since, and another has run for an
    // hour.
    let old = floor(end, DAY) - 5 * DAY;
    for range in [old - 3 * DAY..old, floor(end, MINUTE) - HOUR..end] {
        let rows = history::rows(&availability(), range, |_, _, width| burning(20.0, width));
        history::store(&server.database.url, &names, &rows)
            .await
            .unwrap();
    }
    server.start_again().await;

    let slo = loaded(&server, "checkout").await;
    let total = 2 * (3 * DAY + HOUR + end % MINUTE) as u64;
    assert_eq!(
        (slo.period.total, slo.period.burn, slo.budget_left),
        (total, Some(20.0), Some(-19.0))
    );
    let widths = "SELECT DISTINCT width FROM history_blocks WHERE start_at < $1";
    until(
        async || server.database.history_numbers(widths, old).await,
        |widths| widths == &[HOUR],
    )
    .await;
    let month: History = server
        .admin
        .get(&format!("{CHECKOUT}/history?last=30d"))
        .await
        .read();
    let chart = &month.slos[0];
    assert_eq!(
        (month.steps, chart.total, chart.bad),
        (240, total, total / 50)
    );
    assert!(chart.burn[0].is_none() && chart.burn.iter().flatten().all(|burn| *burn == 20.0));
    let left: Vec<_> = chart.budget_left.iter().flatten().copied().collect();
    assert!(
        left.is_sorted_by(|before, after| before > after) && left.last() == Some(&-19.0),
        "{left:?}"
    );

    server.admin.engage("s", json!({ "for": "1s" })).await;
    let overrides = async || {
        server
            .admin
            .list::<ActiveOverride>("/envs/production/overrides")
            .await
    };
    until(overrides, |all| all[0].engaged.overdue).await;
    assert_eq!(
        server.admin.audit("").await[0].describe(),
        "did not release the brownout s on time, because the service had a paging alert"
    );
}
