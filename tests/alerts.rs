//! Alerts that engage brownouts.

use std::process::Stdio;

use fusebox_shared::api::{AlertRule, AlertsTaken, SourceKind};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::rig::{Answer, Api, CHECKOUT, SHOP, Server, until};

const ALERTS: &str = "/envs/production/alerts";

/// With a rule for half of `recommendations`, and a token to send alerts with.
async fn with_rule() -> (Server, String) {
    let server = Server::with_shop().await;
    let rule = "rule add slow checkout recommendations --label alertname=Slow --label team=shop --percent 50 --for 30m";
    assert_eq!(server.cli(rule).await.status, 0);
    let token = server.cli("token create --role alerter").await.out.trim().to_owned();
    (server, token)
}

fn alert(status: &str, team: &str, minute: u8) -> Value {
    let labels = json!({ "alertname": "Slow", "team": team, "severity": "page" });
    json!({ "version": "4", "alerts": [{ "status": status, "labels": labels, "startsAt": format!("2027-01-31T04:{minute:02}:00Z") }] })
}

async fn shares(server: &Server) -> Vec<(String, u8)> {
    let all = server.admin.switch("recommendations").await.overrides;
    all.into_iter().map(|it| (it.held.source.name, it.held.percent.get())).collect()
}

#[tokio::test]
#[ignore = "needs Alertmanager"]
async fn the_real_alertmanager_engages_a_brownout() {
    let (server, token) = with_rule().await;
    let webhook = json!({ "url": format!("{}/api/v1{ALERTS}", server.url), "http_config": { "authorization": { "credentials": token } } });
    let config = json!({ "route": { "receiver": "fusebox", "group_wait": "0s" }, "receivers": [{ "name": "fusebox", "webhook_configs": [webhook] }] });
    server.save("alertmanager.yml", config.to_string());
    let mut manager = Command::new("prometheus-alertmanager");
    manager.args([
        "--config.file=alertmanager.yml",
        "--storage.path=.",
        "--web.listen-address=127.0.0.1:0",
        "--cluster.listen-address=",
    ]);
    let mut manager = manager
        .current_dir(server.database.folder.path())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(manager.stderr.take().unwrap()).lines();
    let address = loop {
        if let Some((_, address)) =
            log.next_line().await.unwrap().unwrap().split_once("\"Listening on\" address=")
        {
            break address.to_owned();
        }
    };

    let firing = json!([{ "labels": { "alertname": "Slow", "team": "shop" } }]);
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client
        .post(format!("http://{address}/api/v2/alerts"))
        .json(&firing)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    assert_eq!(until(async || shares(&server).await, |all| !all.is_empty()).await, [("slow".into(), 50)]);
    let entry = server.admin.audit("action=override.engage").await.remove(0);
    assert_eq!(
        (entry.source.kind, entry.reason.as_deref()),
        (SourceKind::AlertRule, Some("Alert \"Slow\" fires."))
    );
}

#[tokio::test]
async fn a_rule_acts_once_for_each_firing_and_never_weakens_what_a_person_did() {
    let (server, token) = with_rule().await;
    let send = async |body| {
        server
            .admin
            .bearing(&token)
            .post(ALERTS, body)
            .await
            .read::<AlertsTaken>()
            .rules
            .iter()
            .any(|it| it.engaged)
    };
    server.admin.engage("recommendations", json!({ "percent": 80 })).await;

    assert_eq!(
        [send(alert("firing", "shop", 1)).await, send(alert("firing", "shop", 1)).await],
        [true, false]
    );
    assert!(!send(alert("resolved", "shop", 1)).await);
    assert_eq!(shares(&server).await, [("admin-token".into(), 80), ("slow".into(), 50)]);

    assert_eq!(
        server
            .cli("change checkout recommendations --owner slow --percent 90 --for 9h --at-expiry hold")
            .await
            .status,
        0
    );
    let held = async || server.admin.switch("recommendations").await.overrides.remove(1).held;
    let raised = held().await;
    assert!(send(alert("firing", "shop", 2)).await);
    let again = held().await;
    assert_eq!(
        (again.percent, again.until, again.at_expiry),
        (raised.percent, raised.until, raised.at_expiry)
    );

    server.admin.release("recommendations").await;
    assert!(!send(alert("firing", "shop", 2)).await);
    assert_eq!(shares(&server).await, []);
}

#[tokio::test]
async fn an_alert_that_is_malformed_unauthenticated_or_unmatched_changes_nothing() {
    let (server, token) = with_rule().await;
    let (alerter, good) = (server.admin.bearing(&token), alert("firing", "shop", 1));
    server.admin.post("/envs", json!({ "name": "staging" })).await.ok();

    Api::new(&server.url).post(ALERTS, good.clone()).await.refused(401, "unauthenticated");
    server.admin.as_token("ana", "editor").await.post(ALERTS, good.clone()).await.refused(403, "forbidden");
    alerter.post("/envs/staging/alerts", good.clone()).await.refused(403, "forbidden");
    alerter.get(CHECKOUT).await.refused(403, "forbidden");
    Answer::to(alerter.request(Method::POST, &format!("/api/v1{ALERTS}")).body("{\"alerts\": ["))
        .await
        .refused(400, "malformed_request");
    for broken in [json!({}), json!({ "alerts": [good["alerts"][0], { "status": "firing", "labels": 1 }] })] {
        alerter.post(ALERTS, broken).await.refused(422, "invalid_field");
    }
    assert_eq!(alerter.post(ALERTS, alert("firing", "Shop", 1)).await.read::<AlertsTaken>().rules, []);

    assert_eq!(server.admin.audit("action=override.engage").await, []);
}

#[tokio::test]
async fn no_alert_can_throw_a_kill_switch_even_after_the_policy_changes() {
    let (server, token) = with_rule().await;
    for refused in [
        "new-orders --label a=b",
        "recommendations --label a=~b",
        "recommendations --label a!=b",
        "recommendations --label a=",
    ] {
        assert_eq!(
            server.cli(&format!("rule add other checkout {refused} --for 5m")).await.status,
            1,
            "{refused}"
        );
    }
    server.admin.apply(&SHOP.replace("kind: brownout", "kind: kill")).await.ok();

    server.admin.bearing(&token).post(ALERTS, alert("firing", "shop", 1)).await.ok();

    assert_eq!(shares(&server).await, []);
    assert!(server.admin.list::<AlertRule>("/envs/production/alert-rules").await[0].problem.is_some());
    assert_eq!(server.cli("rule remove slow").await.status, 0);
}

#[tokio::test]
async fn an_alert_takes_a_stepped_release_back() {
    let (server, token) = with_rule().await;
    server.admin.engage("recommendations", json!({})).await;
    assert_eq!(server.cli("release checkout recommendations --step-every 5m").await.status, 0);

    server.admin.bearing(&token).post(ALERTS, alert("firing", "shop", 1)).await.ok();

    assert_eq!(shares(&server).await, [("admin-token".into(), 100), ("slow".into(), 50)]);
    assert_eq!(
        server.admin.audit("action=steps.back").await[0].reason.as_deref(),
        Some("At 75%, alert rule slow matched.")
    );
}
