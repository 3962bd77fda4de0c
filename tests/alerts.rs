//! Alerts that engage brownouts.

use std::process::Stdio;

use fusebox_api::{AlertRule, AlertsTaken, SourceKind};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    task::JoinSet,
};

use crate::rig::{Answer, Api, CHECKOUT, SHOP, Server, until};

const ALERTS: &str = "/envs/production/alerts";

/// With a rule for half of `recommendations`, and a token to send alerts with.
async fn with_rule() -> (Server, String) {
    let server = Server::with_shop().await;
    let rule = "rule add slow checkout recommendations --label alertname=Slow --label team=shop --percent 50 --for 30m";
    assert_eq!(server.cli(rule).await.status, 0);
    let token = server
        .cli("token create --role alerter")
        .await
        .out
        .trim()
        .to_owned();
    (server, token)
}

fn alert(status: &str, team: &str, minute: u8) -> Value {
    let labels = json!({ "alertname": "Slow", "team": team, "severity": "page" });
    json!({ "version": "4", "alerts": [{ "status": status, "labels": labels, "startsAt": format!("2027-01-31T04:{minute:02}:00Z") }] })
}

async fn shares(server: &Server) -> Vec<(String, u8)> {
    let all = server.admin.switch("recommendations").await.overrides;
    all.into_iter()
        .map(|active| (active.engaged.source.name, active.engaged.percent.get()))
        .collect()
}

/// One for each of this many pods, with labels and annotations of a usual size.
fn storm(pods: usize) -> Vec<Value> {
    let description = "The model has been slow for five minutes. ".repeat(15);
    let alert = |pod| {
        let labels =
            json!({ "alertname": "Slow", "team": "shop", "pod": format!("checkout-{pod}") });
        json!({ "labels": labels, "annotations": { "description": description } })
    };
    (0..pods).map(alert).collect()
}

#[tokio::test]
#[ignore = "needs Alertmanager"]
async fn the_real_alertmanager_engages_a_brownout() {
    through_alertmanager(storm(1), "0s").await;
}

#[tokio::test]
#[ignore = "needs Alertmanager"]
async fn the_real_alertmanager_engages_a_brownout_in_a_storm() {
    // The wait lets the whole storm gather in one group, of about 3 MB.
    through_alertmanager(storm(3000), "5s").await;
}

async fn through_alertmanager(firing: Vec<Value>, group_wait: &str) {
    let (server, token) = with_rule().await;
    let webhook = json!({ "url": format!("{}/api/v1{ALERTS}", server.url), "http_config": { "authorization": { "credentials": token } } });
    let config = json!({ "route": { "receiver": "fusebox", "group_wait": group_wait }, "receivers": [{ "name": "fusebox", "webhook_configs": [webhook] }] });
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
        if let Some((_, address)) = log
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .split_once("\"Listening on\" address=")
        {
            break address.to_owned();
        }
    };

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client
        .post(format!("http://{address}/api/v2/alerts"))
        .json(&firing)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    assert_eq!(
        until(async || shares(&server).await, |all| !all.is_empty()).await,
        [("slow".into(), 50)]
    );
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
            .any(|rule| rule.engaged)
    };
    server
        .admin
        .engage("recommendations", json!({ "percent": 80 }))
        .await;

    assert_eq!(
        [
            send(alert("firing", "shop", 1)).await,
            send(alert("firing", "shop", 1)).await
        ],
        [true, false]
    );
    assert!(!send(alert("resolved", "shop", 1)).await);
    assert_eq!(
        shares(&server).await,
        [("admin-token".into(), 80), ("slow".into(), 50)]
    );

    assert_eq!(
        server
            .cli("change checkout recommendations --owner slow --percent 90 --for 9h --at-expiry hold")
            .await
            .status,
        0
    );
    let in_force = async || {
        server
            .admin
            .switch("recommendations")
            .await
            .overrides
            .remove(1)
            .engaged
    };
    let raised = in_force().await;
    assert!(send(alert("firing", "shop", 2)).await);
    let again = in_force().await;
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
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();

    Api::new(&server.url)
        .post(ALERTS, good.clone())
        .await
        .refused(401, "unauthenticated");
    server
        .admin
        .as_token("ana", "editor")
        .await
        .post(ALERTS, good.clone())
        .await
        .refused(403, "forbidden");
    alerter
        .post("/envs/staging/alerts", good.clone())
        .await
        .refused(403, "forbidden");
    alerter.get(CHECKOUT).await.refused(403, "forbidden");
    Answer::to(
        alerter
            .request(Method::POST, &format!("/api/v1{ALERTS}"))
            .body("{\"alerts\": ["),
    )
    .await
    .refused(400, "malformed_request");
    for broken in [
        json!({}),
        json!({ "alerts": [good["alerts"][0], { "status": "firing", "labels": 1 }] }),
    ] {
        alerter
            .post(ALERTS, broken)
            .await
            .refused(422, "invalid_field");
    }
    assert_eq!(
        alerter
            .post(ALERTS, alert("firing", "Shop", 1))
            .await
            .read::<AlertsTaken>()
            .rules,
        []
    );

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
            server
                .cli(&format!("rule add other checkout {refused} --for 5m"))
                .await
                .status,
            1,
            "{refused}"
        );
    }
    server
        .admin
        .apply(&SHOP.replace("kind: brownout", "kind: kill"))
        .await
        .ok();

    server
        .admin
        .bearing(&token)
        .post(ALERTS, alert("firing", "shop", 1))
        .await
        .ok();

    assert_eq!(shares(&server).await, []);
    assert!(
        server
            .admin
            .list::<AlertRule>("/envs/production/alert-rules")
            .await[0]
            .problem
            .is_some()
    );
    assert_eq!(server.cli("rule remove slow").await.status, 0);
}

#[tokio::test]
async fn an_alert_takes_a_stepped_release_back() {
    let (server, token) = with_rule().await;
    server.admin.engage("recommendations", json!({})).await;
    assert_eq!(
        server
            .cli("release checkout recommendations --step-every 5m")
            .await
            .status,
        0
    );

    server
        .admin
        .bearing(&token)
        .post(ALERTS, alert("firing", "shop", 1))
        .await
        .ok();

    assert_eq!(
        shares(&server).await,
        [("admin-token".into(), 100), ("slow".into(), 50)]
    );
    assert_eq!(
        server.admin.audit("action=steps.back").await[0]
            .reason
            .as_deref(),
        Some("While it was 75% degraded, alert rule slow matched.")
    );
}

#[tokio::test]
async fn an_override_whose_time_is_up_is_not_brought_back_by_its_last_step() {
    let (server, token) = with_rule().await;
    let flip = server
        .admin
        .engage("recommendations", json!({ "percent": 25, "for": "8s" }))
        .await;
    let steps = format!("{CHECKOUT}/switches/recommendations/steps");
    server
        .admin
        .post(&steps, json!({ "every": "5m" }))
        .await
        .ok();
    let time_is_up = flip.engaged.unwrap().until.0;
    until(
        async || jiff::Timestamp::now().as_millisecond(),
        |now| *now > time_is_up,
    )
    .await;

    server
        .admin
        .bearing(&token)
        .post(ALERTS, alert("firing", "shop", 1))
        .await
        .ok();

    assert_eq!(shares(&server).await, [("slow".into(), 50)]);
    assert_eq!(server.admin.audit("action=steps.back").await, []);
}

#[tokio::test]
async fn every_alert_of_a_large_group_is_remembered() {
    let (server, token) = with_rule().await;
    let mut alerts = storm(2000);
    for alert in &mut alerts {
        alert["status"] = "firing".into();
        alert["startsAt"] = "2027-01-31T04:00:00Z".into();
    }
    let alerter = server.admin.bearing(&token);
    let engages = async |alerts: &[Value]| {
        alerter
            .post(ALERTS, json!({ "alerts": alerts }))
            .await
            .read::<AlertsTaken>()
            .rules[0]
            .engaged
    };

    assert!(engages(&alerts[1..]).await);
    server.admin.release("recommendations").await;

    assert!(!engages(&alerts[1..]).await);
    assert!(engages(&alerts).await);
}

#[tokio::test]
async fn a_flood_of_groups_gets_only_answers_that_alertmanager_retries() {
    let (mut server, token) = with_rule().await;
    let alerter = server.admin.bearing(&token);
    server.database.cut().await;
    let mut posts = JoinSet::new();
    for _ in 0..160 {
        let alerter = alerter.clone();
        posts.spawn(async move {
            alerter
                .post(ALERTS, alert("firing", "shop", 1))
                .await
                .status
        });
    }

    assert_eq!(posts.join_next().await.unwrap().unwrap(), 503);
    server.database.mend().await;

    let statuses = posts.join_all().await;
    assert!(
        statuses.iter().all(|status| [200, 503].contains(status)),
        "{statuses:?}"
    );
    let again = async || {
        alerter
            .post(ALERTS, alert("firing", "shop", 1))
            .await
            .status
    };
    until(again, |status| *status == 200).await;
    assert_eq!(server.admin.audit("action=override.engage").await.len(), 1);
}

#[tokio::test]
async fn a_rule_that_fails_does_not_stop_the_next_and_acts_when_the_group_comes_again() {
    let (server, token) = with_rule().await;
    server
        .admin
        .apply("service: other\nswitches: { s: { kind: brownout } }")
        .await
        .ok();
    assert_eq!(
        server
            .cli("rule add first other s --label alertname=Slow --for 5m")
            .await
            .status,
        0
    );
    // The store now refuses a second override of the same share, as the first rule's would be.
    server.admin.engage("new-orders", json!({})).await;
    server
        .database
        .execute("CREATE UNIQUE INDEX one_for_each_share ON overrides (percent)")
        .await;
    let send = async || {
        server
            .admin
            .bearing(&token)
            .post(ALERTS, alert("firing", "shop", 1))
            .await
    };

    assert_eq!(send().await.status, 503);
    assert_eq!(shares(&server).await, [("slow".into(), 50)]);

    server
        .database
        .execute("DROP INDEX one_for_each_share")
        .await;
    let outcomes = send().await.read::<AlertsTaken>().rules;
    let engaged: Vec<_> = outcomes
        .iter()
        .map(|outcome| (outcome.rule.as_str(), outcome.engaged))
        .collect();
    assert_eq!(engaged, [("first", true), ("slow", false)]);
}

#[tokio::test]
async fn a_rule_that_cannot_be_read_stops_no_other_and_can_be_removed() {
    let (server, token) = with_rule().await;
    let newer = r#"INSERT INTO alert_rules VALUES ('production', 'newer', '{"sheds": "p3"}')"#;
    server.database.execute(newer).await;

    let taken: AlertsTaken = server
        .admin
        .bearing(&token)
        .post(ALERTS, alert("firing", "shop", 1))
        .await
        .read();

    let engaged: Vec<_> = taken
        .rules
        .iter()
        .map(|outcome| (outcome.rule.as_str(), outcome.engaged))
        .collect();
    assert_eq!(engaged, [("newer", false), ("slow", true)]);
    let listed = server
        .admin
        .list::<AlertRule>("/envs/production/alert-rules")
        .await;
    assert!(
        listed.len() == 1 && listed[0].matched_at.is_some(),
        "{listed:?}"
    );
    let add = "rule add newer checkout recommendations --label a=b --for 5m";
    assert!(
        server
            .cli(add)
            .await
            .err
            .contains("a later release wrote it")
    );
    assert_eq!(server.cli("rule remove newer").await.status, 0);
    assert_eq!(server.cli(add).await.status, 0);
}
