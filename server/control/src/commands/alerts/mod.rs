//! Alertmanager's webhook.
//!
//! A rule acts once on each firing of an alert, so a repeat does not undo what a person has done since. It only ever
//! adds or strengthens its own override. A resolved alert releases nothing, since the brownout is what resolved it.
//!
//! Alertmanager sends a group again after a 5xx answer, and never after a 4xx. So whatever may pass is answered with
//! 503. Sending again is safe, because a rule that has acted remembers it.

mod intake;
pub mod rules;

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::{Request, State};
use fusebox_api::{
    Action, AlertRule, AlertStatus, Alerts, AlertsTaken, Engage, IncomingAlert, Override, RuleOutcome,
    Source, SourceKind,
};
use fusebox_domain::{Error, Result, secret};
use fusebox_shared::{
    Name,
    lever::{Lever, OverrideKind},
    text::quoted,
};
use fusebox_store as store;
use serde_json::json;
use tokio::{sync::Mutex, task::spawn_blocking};

pub use self::intake::MAX_GROUP_BYTES;
use super::overrides::save;
use crate::{
    app::App,
    http::{Json, Segments},
};

const REPEATED: &str = "It has already acted on this alert.";

/// Alerts use the store one at a time. However many come, an operator's write has at most one of them before it, and
/// they take at most one of the connections that delivery needs.
static STORE_TURN: Mutex<()> = Mutex::const_new(());

/// The alerts of one group that match one rule.
struct Matches {
    /// The `alertname` of the first.
    alert_name: Option<String>,
    /// A key for each firing, sorted.
    firings: Vec<String>,
}

fn find_matches(rule: &AlertRule, alerts: &[IncomingAlert]) -> Option<Matches> {
    let has_labels =
        |alert: &IncomingAlert| rule.labels.iter().all(|(name, value)| alert.labels.get(name) == Some(value));
    let matching: Vec<_> =
        alerts.iter().filter(|alert| alert.status == AlertStatus::Firing && has_labels(alert)).collect();
    let alert_name = matching.first()?.labels.get("alertname").cloned();
    let firings: BTreeSet<_> = matching.iter().map(|alert| firing_key(rule, alert)).collect();
    Some(Matches { alert_name, firings: firings.into_iter().collect() })
}

fn firing_key(rule: &AlertRule, alert: &IncomingAlert) -> String {
    format!("alert {}", secret::hash(&json!([rule.id, alert.labels, alert.starts_at]).to_string()))
}

/// Takes a group of alerts from Alertmanager, of up to 64 MiB, and engages the brownout of each rule that one matches.
#[utoipa::path(post, path = "/api/v1/envs/{env}/alerts", request_body = Alerts, responses((status = 200, body = AlertsTaken)))]
pub async fn take_alerts(
    State(app): State<Arc<App>>,
    path: Segments,
    request: Request,
) -> Result<Json<AlertsTaken>> {
    let environment = app.registry.environment(path.get("env"))?;
    let group = Arc::new(intake::read(request).await?);
    app.writer.run_detached(run_rules(app.clone(), environment, group)).await?.map(Json)
}

/// Gives every rule its chance, whatever becomes of the others.
async fn run_rules(app: Arc<App>, environment: Name, group: Arc<intake::Group>) -> Result<AlertsTaken> {
    let stored = {
        let _turn = STORE_TURN.lock().await;
        store::rules::all(&mut *app.store.urgent().await?, &environment).await?
    };
    let mut outcomes = Vec::new();
    for name in stored.unreadable {
        outcomes.push(RuleOutcome { rule: name, engaged: false, why: rules::UNREADABLE.into() });
    }
    let mut failure = None;
    for rule in stored.readable {
        match run_rule(&app, &environment, &rule, group.clone()).await {
            Ok(outcome) => outcomes.extend(outcome),
            Err(error) => {
                tracing::warn!(%error, %environment, rule = %rule.name, "an alert rule could not act");
                if error.is_server_fault() {
                    let detail = format!("The rule {} could not act. {error}", rule.name);
                    failure.get_or_insert(Error::unavailable(&error.code, detail));
                } else {
                    outcomes.push(RuleOutcome { rule: rule.name, engaged: false, why: error.to_string() });
                }
            }
        }
    }
    match failure {
        Some(error) => Err(error),
        None => Ok(AlertsTaken { rules: outcomes }),
    }
}

/// None if no firing alert matches the rule.
async fn run_rule(
    app: &Arc<App>,
    environment: &Name,
    rule: &AlertRule,
    group: Arc<intake::Group>,
) -> Result<Option<RuleOutcome>> {
    let matched_rule = rule.clone();
    let matching = spawn_blocking(move || find_matches(&matched_rule, &group.alerts));
    let Some(matches) = matching.await.map_err(Error::internal)? else { return Ok(None) };
    let mut unseen = Vec::new();
    for firings in matches.firings.chunks(store::once::BATCH) {
        let _turn = STORE_TURN.lock().await;
        unseen.extend(store::once::not_done(&mut *app.store.urgent().await?, firings).await?);
    }

    // The first batch is remembered together with the override, and the rest in short transactions after it.
    let mut batches = unseen.chunks(store::once::BATCH);
    let Some(first) = batches.next() else { return Ok(Some(did_nothing(rule, REPEATED))) };
    let outcome = engage(app, environment, rule, matches.alert_name.as_deref(), first).await?;
    if outcome.engaged {
        for firings in batches {
            let _turn = STORE_TURN.lock().await;
            let mut change = app.writer.begin(source_of(rule)).await?;
            let now = change.now;
            store::once::claim_all(change.db(), firings, now).await?;
            change.commit(()).await?;
        }
    }
    Ok(Some(outcome))
}

fn source_of(rule: &AlertRule) -> Source {
    Source { kind: SourceKind::AlertRule, id: rule.id.clone(), name: rule.name.to_string() }
}

fn did_nothing(rule: &AlertRule, why: &str) -> RuleOutcome {
    RuleOutcome { rule: rule.name.clone(), engaged: false, why: why.into() }
}

async fn engage(
    app: &Arc<App>,
    environment: &Name,
    rule: &AlertRule,
    alert_name: Option<&str>,
    firings: &[String],
) -> Result<RuleOutcome> {
    let _turn = STORE_TURN.lock().await;
    let mut change = app.writer.begin(source_of(rule)).await?;
    let now = change.now;
    if let Some(problem) = rules::problem(app, environment, rule) {
        return Ok(did_nothing(rule, &problem));
    }
    if !store::rules::mark_matched(change.db(), environment, rule, now).await? {
        return Ok(did_nothing(rule, "It has been removed."));
    }
    if !store::once::claim_all(change.db(), firings, now).await? {
        return Ok(did_nothing(rule, REPEATED));
    }

    let live = app.registry.service(environment, &rule.service)?;
    let called = alert_name.map_or("An alert".into(), |name| format!("Alert {}", quoted(name)));
    let control = Lever::Switch.on(&rule.switch);
    super::ramp_down::go_back(&mut change, &live, &control, &format!("alert rule {} matched", rule.name))
        .await?;
    let reason = format!("{called} fires.").parse().map_err(Error::internal)?;
    let terms = Engage { percent: Some(rule.percent), lasts: rule.lasts, at_expiry: None, reason };
    let (new, old) = fusebox_domain::overrides::rules::engage(
        &change.current(&live),
        OverrideKind::Brownout,
        &rule.switch,
        &change.source,
        &terms,
        now,
    )?;
    // A person may have raised, extended or held the rule's override.
    let new = old.iter().fold(new, |new, old| Override {
        percent: new.percent.max(old.percent),
        until: new.until.max(old.until),
        at_expiry: new.at_expiry.max(old.at_expiry),
        ..new
    });
    let flip = save(
        &mut change,
        &live,
        Action::Engage,
        &control,
        Vec::from_iter(old),
        Some(new),
        Some(&terms.reason),
    )
    .await?;
    change.commit(()).await?;
    let why = format!("{} / {} is {}.", rule.service, rule.switch, flip.position);
    Ok(RuleOutcome { rule: rule.name.clone(), engaged: true, why })
}
