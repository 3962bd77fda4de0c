//! Managing alert rules.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, AlertRule, Done, NewAlertRule, Page, Why};
use fusebox_domain::{Error, Result, audit::Deed, secret};
use fusebox_shared::{Name, lever::Lever, switch::SwitchKind, text::quoted};
use fusebox_store as store;

use crate::{
    app::App,
    http::{Json, Query, Segments, Writer, routes::overrides},
    paging::Paging,
};

const MOST_RULES: usize = 1000;
const MOST_LABELS: usize = 20;
const LONGEST_LABEL: usize = 256;

pub const UNREADABLE: &str = "It is damaged, or a later release wrote it, so this server cannot run it.";

/// A policy can drop the brownout, or make it a kill switch, which no alert may throw.
pub fn problem(app: &App, environment: &Name, rule: &AlertRule) -> Option<String> {
    let kind = app
        .registry
        .find(environment, &rule.service)
        .and_then(|live| Some(live.current().declared(&rule.switch)?.kind));
    (kind != Some(SwitchKind::Brownout))
        .then(|| format!("The policy of {} declares no brownout called {}.", rule.service, rule.switch))
}

/// An environment's alert rules, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/alert-rules", params(Paging), responses((status = 200, body = Page<AlertRule>)))]
pub async fn list_rules(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AlertRule>>> {
    let environment = app.registry.environment(path.get("env"))?;
    let all = store::rules::all(&mut *app.store.reader().await?, &environment).await?;
    paging
        .of(
            all.readable.into_iter().map(|it| AlertRule { problem: problem(&app, &environment, &it), ..it }),
            |it| it.name.to_string(),
        )
        .map(Json)
}

/// Lets alerts with certain labels engage one brownout.
#[utoipa::path(post, path = "/api/v1/envs/{env}/alert-rules", responses((status = 200, body = AlertRule)))]
pub async fn add_rule(
    writer: Writer,
    path: Segments,
    Json(new): Json<NewAlertRule>,
) -> Result<Json<AlertRule>> {
    let NewAlertRule { name, labels, service, switch, percent, lasts, reason } = new;
    if !(1..=MOST_LABELS).contains(&labels.len()) {
        return Err(Error::invalid("labels", "a rule has 1 to 20, so that it never matches every alert"));
    }
    let is_odd = |text: &&String| {
        !(1..=LONGEST_LABEL).contains(&text.chars().count()) || text.contains(char::is_control)
    };
    if let Some(odd) = labels.keys().chain(labels.values()).find(is_odd) {
        return Err(Error::invalid(
            "labels",
            format!("{} will not do: write 1 to 256 printable characters", quoted(odd)),
        ));
    }
    if let Some((label, _)) =
        labels.iter().find(|(name, value)| name.ends_with('!') || value.starts_with(['~', '=']))
    {
        return Err(Error::invalid(
            "labels",
            format!("{} can only be matched exactly: write name=value", quoted(label)),
        ));
    }
    let (mut change, app) = (writer.begin().await?, &writer.app);
    let live = app.registry.service(path.get("env"), &service)?;
    overrides::find(&live, Lever::Switch, &switch)?;
    let rule = AlertRule {
        id: secret::id(),
        name,
        labels,
        service,
        switch,
        percent,
        lasts,
        matched_at: None,
        problem: None,
    };
    let environment = &live.id.environment;
    if problem(app, environment, &rule).is_some() {
        return Err(Error::invalid("switch", "an alert can engage only a brownout that the policy declares"));
    }
    let others = store::rules::all(change.db(), environment).await?;
    if let Some(twin) = others.names().find(|name| name.eq_ignore_ascii_case(&rule.name)) {
        let mut detail = format!("There is already a rule called {twin}.");
        if others.unreadable.contains(twin) {
            detail = format!("{detail} {UNREADABLE} Remove it first.");
        }
        return Err(Error::conflict("name_taken", detail));
    }
    if others.names().count() >= MOST_RULES {
        return Err(Error::conflict("too_many_rules", "An environment has at most 1,000 alert rules."));
    }
    store::rules::add(change.db(), environment, &rule).await?;
    change.audit(
        Deed::new(Action::AddRule, (), &rule)
            .in_environment(environment)
            .on(&rule.name)
            .because(reason.as_ref()),
    );
    change.commit(rule).await.map(Json)
}

/// Removes a rule. An override that it has engaged stays until its time is up.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/alert-rules/{rule}", responses((status = 200, body = Done)))]
pub async fn remove_rule(writer: Writer, path: Segments, Json(why): Json<Why>) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let (environment, name) = (writer.app.registry.environment(path.get("env"))?, path.get("rule"));
    let all = store::rules::all(change.db(), &environment).await?;
    let unknown = || Error::unknown("rule", name, &environment, all.names().map(Name::as_str));
    let name = all.names().find(|known| known.as_str() == name).ok_or_else(unknown)?;
    let rule = all.readable.iter().find(|rule| rule.name == *name);
    store::rules::remove(change.db(), &environment, name).await?;
    change.audit(
        Deed::new(Action::RemoveRule, rule, ())
            .in_environment(&environment)
            .on(name)
            .because(why.reason.as_ref()),
    );
    change.commit(Done {}).await.map(Json)
}
