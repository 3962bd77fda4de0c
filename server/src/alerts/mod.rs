//! Alertmanager's webhook.
//!
//! A rule acts once on each firing of an alert, so a repeat does not undo what a person has done since. It only ever
//! adds or strengthens its own override. A resolved alert releases nothing, since the brownout is what resolved it.

pub mod rules;

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::State;
use fusebox_shared::{
    Name,
    api::{
        Action, AlertRule, AlertStatus, Alerts, AlertsTaken, Engage, IncomingAlert, Override, RuleOutcome,
        Source, SourceKind,
    },
    lever::{Lever, OverrideKind},
    text::quoted,
};
use serde_json::json;

use crate::{
    app::App,
    change::Change,
    http::{Error, Json, Result, Segments},
    overrides::{self, save},
    secret, store,
};

const REPEATED: &str = "It has already acted on this alert.";

fn matches(rule: &AlertRule, alert: &IncomingAlert) -> bool {
    alert.status == AlertStatus::Firing
        && rule.labels.iter().all(|(name, value)| alert.labels.get(name) == Some(value))
}

fn firing(rule: &AlertRule, alert: &IncomingAlert) -> String {
    format!("alert {}", secret::hash(&json!([rule.id, alert.labels, alert.starts_at]).to_string()))
}

/// Takes alerts from Alertmanager, and engages the brownout of each rule that one matches.
#[utoipa::path(post, path = "/api/v1/envs/{env}/alerts", responses((status = 200, body = AlertsTaken)))]
pub async fn take_alerts(
    State(app): State<Arc<App>>,
    path: Segments,
    Json(Alerts { alerts }): Json<Alerts>,
) -> Result<Json<AlertsTaken>> {
    let environment = app.registry.environment(path.get("env"))?;
    let all = store::rules::all(&mut *app.store.reader().await?, &environment).await?;
    let mut outcomes = Vec::new();
    for rule in all {
        let matching = Vec::from_iter(alerts.iter().filter(|alert| matches(&rule, alert)));
        let Some(first) = matching.first() else { continue };
        let mut unseen = Vec::new();
        for firing in BTreeSet::from_iter(matching.iter().map(|alert| firing(&rule, alert))) {
            if !store::once::is_done(&mut *app.store.reader().await?, &firing).await? {
                unseen.push(firing);
            }
        }
        let (engaged, why) = match unseen.is_empty() {
            true => (false, REPEATED.into()),
            false => act(&app, &environment, &rule, first, &unseen).await?,
        };
        outcomes.push(RuleOutcome { rule: rule.name, engaged, why });
    }
    Ok(Json(AlertsTaken { rules: outcomes }))
}

async fn act(
    app: &Arc<App>,
    environment: &Name,
    rule: &AlertRule,
    alert: &IncomingAlert,
    firings: &[String],
) -> Result<(bool, String)> {
    let source = Source { kind: SourceKind::AlertRule, id: rule.id.clone(), name: rule.name.to_string() };
    let mut change = Change::begin(app, source, None).await?;
    let is_stored = store::rules::all(change.db(), environment).await?.iter().any(|it| it.id == rule.id);
    if let Some(problem) =
        rules::problem(app, environment, rule).or((!is_stored).then(|| "It has been removed.".into()))
    {
        return Ok((false, problem));
    }
    let (now, mut is_new) = (change.now, false);
    for firing in firings {
        is_new |= store::once::claim(change.db(), firing, now).await?;
    }
    if !is_new {
        return Ok((false, REPEATED.into()));
    }
    store::rules::save(change.db(), environment, &AlertRule { matched_at: Some(now), ..rule.clone() })
        .await?;

    let live = app.registry.service(environment, &rule.service)?;
    let called =
        alert.labels.get("alertname").map_or("An alert".into(), |name| format!("Alert {}", quoted(name)));
    let control = Lever::Switch.on(&rule.switch);
    overrides::steps::go_back(&mut change, &live, &control, &format!("alert rule {} matched", rule.name))
        .await?;
    let reason = format!("{called} fires.").parse().map_err(Error::internal)?;
    let terms = Engage { percent: Some(rule.percent), lasts: rule.lasts, at_expiry: None, reason };
    let (new, old) = overrides::rules::engage(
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
    Ok((true, format!("{} / {} is {}.", rule.service, rule.switch, flip.position)))
}
