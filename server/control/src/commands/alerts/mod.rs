//! Engages brownouts when alerts from Alertmanager match a rule.
//!
//! A rule acts once on each firing of an alert, so a repeated alert does not undo what a person has
//! done since. A rule only ever adds or strengthens its own override. A resolved alert releases
//! nothing, because the brownout is what resolved it.
//!
//! Alertmanager sends a group again after a 5xx response, and never after a 4xx. So any failure
//! that may be temporary is reported as "unavailable". Sending the group again is safe, because the
//! store remembers the firings that each rule has acted on.

mod rules;

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{
    AlertRule, AlertStatus, AlertsTaken, Asset, Engage, IncomingAlert, RuleOutcome, Source,
    SourceKind,
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    model::ramp_down::RampDown,
    overrides::{edit::OverrideEdit, rules as override_rules},
    secret,
};
use fusebox_shared::{
    Name,
    control::{ControlKind, OverrideKind},
    text::quoted,
};
use fusebox_store as store;
use serde_json::json;
use tokio::{
    sync::{Mutex, SemaphorePermit},
    task::spawn_blocking,
};

pub use self::rules::{add_rule, remove_rule};
use super::{overrides, ramp_down};
use crate::{auth::Caller, queries::alert_rules, writer::Writer};

const ALREADY_ACTED: &str = "It has already acted on this alert.";
const UNREADABLE_RULE: &str =
    "It is damaged, or a later release wrote it, so this server cannot run it.";

/// Makes alerts use the store one at a time. However many arrive, an operator's write waits for at
/// most one of them, and they take at most one of the connections that delivery needs.
static STORE_LOCK: Mutex<()> = Mutex::const_new(());

/// The alerts that Alertmanager sent in one request.
pub struct AlertGroup {
    alerts: Vec<IncomingAlert>,
    _memory: SemaphorePermit<'static>,
}

impl AlertGroup {
    /// The group keeps the permit for its `memory` until it is dropped, which can be after the
    /// sender has hung up.
    pub fn new(alerts: Vec<IncomingAlert>, memory: SemaphorePermit<'static>) -> Self {
        Self {
            alerts,
            _memory: memory,
        }
    }
}

/// The firing alerts of one group that match one rule.
struct Matches {
    /// The `alertname` label of the first alert.
    alert_name: Option<String>,
    /// A key for each firing, in sorted order.
    firings: Vec<String>,
}

/// Runs each of the environment's rules on the group, unless the sender's token is not for the rule's
/// service. A rule that fails does not stop the others.
pub async fn receive(
    writer: &Arc<Writer>,
    caller: Caller,
    environment: Name,
    group: AlertGroup,
) -> Result<AlertsTaken> {
    writer
        .run_detached(run_rules(
            writer.clone(),
            caller,
            environment,
            Arc::new(group),
        ))
        .await?
}

async fn run_rules(
    writer: Arc<Writer>,
    caller: Caller,
    environment: Name,
    group: Arc<AlertGroup>,
) -> Result<AlertsTaken> {
    let stored = {
        let _store_lock = STORE_LOCK.lock().await;
        store::rules::all(
            &mut *writer.store.priority_connection().await?,
            &environment,
        )
        .await?
    };
    let mut outcomes = Vec::new();
    for name in stored.unreadable {
        outcomes.push(RuleOutcome {
            rule: name,
            engaged: false,
            why: UNREADABLE_RULE.into(),
        });
    }
    let mut first_failure = None;
    for rule in stored.readable {
        match run_rule(&writer, &caller, &environment, &rule, group.clone()).await {
            Ok(outcome) => outcomes.extend(outcome),
            Err(error) => {
                tracing::warn!(%error, %environment, rule = %rule.name, "an alert rule could not act");
                if error.is_server_fault() {
                    let detail = format!("The rule {} could not act. {error}", rule.name);
                    first_failure.get_or_insert(Error::unavailable(&error.code, detail));
                } else {
                    outcomes.push(not_engaged(&rule, &error.to_string()));
                }
            }
        }
    }
    match first_failure {
        Some(error) => Err(error),
        None => Ok(AlertsTaken { rules: outcomes }),
    }
}

/// Returns `None` if no firing alert matches the rule.
async fn run_rule(
    writer: &Arc<Writer>,
    caller: &Caller,
    environment: &Name,
    rule: &AlertRule,
    group: Arc<AlertGroup>,
) -> Result<Option<RuleOutcome>> {
    let owned_rule = rule.clone();
    let matching = spawn_blocking(move || find_matches(&owned_rule, &group.alerts));
    let Some(matches) = matching.await.map_err(Error::internal)? else {
        return Ok(None);
    };
    let team = writer.registry.team_of(environment, &rule.service);
    let asset = Asset {
        environment,
        team: team.as_deref(),
        service: Some(&rule.service),
    };
    caller.require(Permission::SendAlerts, asset)?;

    let mut new_firings = Vec::new();
    for firings in matches.firings.chunks(store::dedup_keys::BATCH) {
        let _store_lock = STORE_LOCK.lock().await;
        new_firings.extend(
            store::dedup_keys::not_done(&mut *writer.store.priority_connection().await?, firings)
                .await?,
        );
    }

    // The first batch of firings is stored together with the override. The others follow in short
    // transactions of their own.
    let mut batches = new_firings.chunks(store::dedup_keys::BATCH);
    let Some(first_batch) = batches.next() else {
        return Ok(Some(not_engaged(rule, ALREADY_ACTED)));
    };
    let outcome = engage(
        writer,
        environment,
        rule,
        matches.alert_name.as_deref(),
        first_batch,
    )
    .await?;
    if outcome.engaged {
        for firings in batches {
            let _store_lock = STORE_LOCK.lock().await;
            let mut change = writer.begin(source_of(rule)).await?;
            let now = change.now;
            store::dedup_keys::claim_all(change.db(), firings, now).await?;
            change.commit(()).await?;
        }
    }
    Ok(Some(outcome))
}

fn find_matches(rule: &AlertRule, alerts: &[IncomingAlert]) -> Option<Matches> {
    let has_labels = |alert: &IncomingAlert| {
        rule.labels
            .iter()
            .all(|(name, value)| alert.labels.get(name) == Some(value))
    };
    let matching: Vec<_> = alerts
        .iter()
        .filter(|alert| alert.status == AlertStatus::Firing && has_labels(alert))
        .collect();
    let alert_name = matching.first()?.labels.get("alertname").cloned();
    let firings: BTreeSet<_> = matching
        .iter()
        .map(|alert| firing_key(rule, alert))
        .collect();
    Some(Matches {
        alert_name,
        firings: firings.into_iter().collect(),
    })
}

/// Returns the key under which the store remembers that the rule has acted on this firing.
fn firing_key(rule: &AlertRule, alert: &IncomingAlert) -> String {
    format!(
        "alert {}",
        secret::hash(&json!([rule.id, alert.labels, alert.starts_at]).to_string())
    )
}

async fn engage(
    writer: &Arc<Writer>,
    environment: &Name,
    rule: &AlertRule,
    alert_name: Option<&str>,
    firings: &[String],
) -> Result<RuleOutcome> {
    let _store_lock = STORE_LOCK.lock().await;
    let mut change = writer.begin(source_of(rule)).await?;
    let now = change.now;
    if let Some(problem) = alert_rules::problem(&writer.registry, environment, rule) {
        return Ok(not_engaged(rule, &problem));
    }
    if !store::rules::mark_matched(change.db(), environment, rule, now).await? {
        return Ok(not_engaged(rule, "It has been removed."));
    }
    if !store::dedup_keys::claim_all(change.db(), firings, now).await? {
        return Ok(not_engaged(rule, ALREADY_ACTED));
    }

    let service = writer.registry.service(environment, &rule.service)?;
    let control = ControlKind::Switch.on(&rule.switch);
    let is_for_the_same_instances = |ramp_down: &RampDown| {
        ramp_down.last_good.is_on(&control)
            && ramp_down
                .last_good
                .audience
                .selector
                .and(&rule.selector)
                .is_some()
    };
    if service
        .current()
        .ramp_downs
        .iter()
        .any(is_for_the_same_instances)
    {
        ramp_down::go_back(
            &mut change,
            &service,
            &control,
            &format!("alert rule {} matched", rule.name),
        )
        .await?;
    }

    let reason = match alert_name {
        Some(name) => format!("Alert {} fires.", quoted(name)),
        None => "An alert fires.".into(),
    };
    let wanted = Engage {
        percent: Some(rule.percent),
        selector: rule.selector.clone(),
        ..Engage::new(rule.lasts, reason.parse().map_err(Error::internal)?)
    };
    let current = change.current(&service);
    let (mut engaged, replaced) = override_rules::engage(
        &current,
        OverrideKind::Brownout,
        &rule.switch,
        &change.source,
        &wanted,
        now,
    )?;
    // A person may have raised, extended or held the rule's override, and that must not be undone.
    if let Some(replaced) = &replaced {
        engaged.percent = engaged.percent.max(replaced.percent);
        engaged.until = engaged.until.max(replaced.until);
        engaged.at_expiry = engaged.at_expiry.max(replaced.at_expiry);
    }
    let edit = OverrideEdit::engage(engaged, replaced.into_iter().collect());
    let result = overrides::save(&mut change, &service, edit, Some(&wanted.reason)).await?;
    change.commit(()).await?;
    let why = format!(
        "{} / {} is {}{}.",
        rule.service, rule.switch, result.position, result.audience
    );
    Ok(RuleOutcome {
        rule: rule.name.clone(),
        engaged: true,
        why,
    })
}

fn source_of(rule: &AlertRule) -> Source {
    Source {
        kind: SourceKind::AlertRule,
        id: rule.id.clone(),
        name: rule.name.to_string(),
    }
}

fn not_engaged(rule: &AlertRule, why: &str) -> RuleOutcome {
    RuleOutcome {
        rule: rule.name.clone(),
        engaged: false,
        why: why.into(),
    }
}
