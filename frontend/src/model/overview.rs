//! This module turns each service into one row of the overview, and filters and sorts the rows.

use fusebox_api::{Incident, ServiceState, ServiceSummary, Sparkline, incident_of};
use fusebox_shared::{Name, Time, time::humanize};

use super::{figures::ServiceFigure, order::sorted, rights::Concerns};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub name: Name,
    pub team: Option<Name>,
    pub is_drifted: bool,
    pub state: ServiceState,
    pub since: Option<Time>,
    /// This is true if the service is healthy and has no rollout in progress.
    pub is_quiet: bool,
    /// Explains the state. It is empty if the state needs no explanation.
    pub note: String,
    /// The values of [`ServiceFigure::OF_OVERVIEW`].
    pub figures: [String; 5],
    pub sparkline: Sparkline,
}

fn matches(service: &ServiceSummary, typed: &str) -> bool {
    let names = service
        .engaged
        .iter()
        .map(|engaged| &engaged.control.name)
        .chain([&service.name])
        .map(Name::as_str);
    names
        .chain(service.owner.as_deref())
        .chain(service.team.as_deref())
        .any(|text| text.to_lowercase().contains(typed))
}

fn row(service: &ServiceSummary, incidents: &[Incident], clock: &dyn Fn(Time) -> String) -> Row {
    let ServiceSummary {
        state,
        health,
        agents,
        engaged,
        ..
    } = service;
    let engaged = engaged.iter().map(|engaged| {
        format!(
            "{} {}{}.",
            engaged.control, engaged.position, engaged.audience
        )
    });
    let observed = health.observed_only.then(|| "Observed only.".to_owned());
    let why = (health.condition < ServiceState::NoAgents).then(|| {
        let incident = incident_of(incidents, &service.name);
        match incident.filter(|_| health.condition <= ServiceState::Strained) {
            Some(incident) => incident.headline.clone(),
            None => health.sentence(clock),
        }
    });
    let lagging = (agents.current < agents.total).then(|| format!("{}.", agents.sentence()));
    let rollout = service
        .rollout
        .as_ref()
        .map(|rollout| format!("Policy {}.", rollout.sentence()));
    let conflict = (*state == ServiceState::Conflict)
        .then(|| "Its agents hold a revision that the store does not have.".to_owned());
    let notes = conflict
        .into_iter()
        .chain(observed)
        .chain(engaged)
        .chain(why)
        .chain(rollout)
        .chain(lagging);
    Row {
        name: service.name.clone(),
        team: service.team.clone(),
        is_drifted: service.drift.is_some(),
        state: *state,
        since: health
            .since
            .filter(|_| *state == health.condition && *state != ServiceState::Normal),
        is_quiet: *state == ServiceState::Normal && service.rollout.is_none(),
        note: notes.collect::<Vec<_>>().join(" "),
        figures: ServiceFigure::OF_OVERVIEW.map(|figure| figure.value(service)),
        sparkline: health.sparkline.clone(),
    }
}

/// Returns the rows of the services that match the filter, worst first.
pub fn rows(
    all: &[ServiceSummary],
    incidents: &[Incident],
    typed: &str,
    clock: &dyn Fn(Time) -> String,
) -> Vec<Row> {
    let typed = typed.trim().to_lowercase();
    let found = sorted(
        all.iter().filter(|service| matches(service, &typed)),
        |service| (service.state, service.rollout.is_none(), &service.name),
    );
    found
        .iter()
        .map(|service| row(service, incidents, clock))
        .collect()
}

/// Keeps the rows of the user's own services, and of any that those depend on which are in trouble.
pub fn keep_concerns(rows: &mut Vec<Row>, concerns: &Concerns) {
    rows.retain_mut(|row| {
        let is_troubled_dependency =
            row.state < ServiceState::NoAgents && concerns.dependencies.contains(row.name.as_str());
        if is_troubled_dependency {
            row.note = format!("Your services depend on it. {}", row.note);
        }
        is_troubled_dependency || concerns.own.contains(row.name.as_str())
    });
}

impl Row {
    /// Says how long the service has been in its state.
    pub fn age(&self, now: Time) -> Option<String> {
        self.since.map(|since| humanize(now.since(since)))
    }
}
