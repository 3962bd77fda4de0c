//! A control that the user may not use says who can. This module words that, and works out which
//! services are the user's own.

use std::collections::{BTreeSet, HashMap};

use fusebox_api::{Asset, Role, ServiceSummary, Session};

/// Explains why the user does not hold `needed` for `asset`, unless they do.
pub fn refusal(session: &Session, needed: Role, asset: Asset<'_>) -> Option<String> {
    if session.can(needed, asset) {
        return None;
    }
    let Asset {
        environment,
        team,
        service,
    } = asset;
    let is_member = team.is_some() && session.is_own(asset);
    Some(match (team, service) {
        (Some(team), _) if is_member => {
            format!("This needs the {needed} role in team {team}. Yours is lower.")
        }
        (Some(team), Some(service)) => format!(
            "Team {team} can do this, because it owns {service}. It needs the {needed} role there."
        ),
        (Some(team), None) => format!("Team {team} can do this. It needs the {needed} role there."),
        _ => refusal_anywhere(session, needed, environment)
            .unwrap_or_else(|| format!("This needs the {needed} role for all of {environment}.")),
    })
}

/// Explains why the user holds `needed` for nothing in `environment`, unless they do for something.
pub fn refusal_anywhere(session: &Session, needed: Role, environment: &str) -> Option<String> {
    let held = session
        .rights
        .iter()
        .filter(|right| right.is_held_in(environment));
    let highest = held.map(|right| right.role).max().unwrap_or(session.role);
    (!highest.includes(needed))
        .then(|| format!("This needs the {needed} role. Yours is {highest}."))
}

/// The services of the user's teams, and everything that those depend on, however indirectly.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Concerns {
    pub own: BTreeSet<String>,
    pub dependencies: BTreeSet<String>,
}

impl Concerns {
    pub fn of(session: &Session, environment: &str, services: &[ServiceSummary]) -> Self {
        let mut concerns = Self::default();
        let mut unvisited: Vec<_> = services
            .iter()
            .filter(|service| session.is_own(service.asset(environment)))
            .collect();
        if unvisited.is_empty() {
            return concerns;
        }
        concerns
            .own
            .extend(unvisited.iter().map(|service| service.name.to_string()));
        let indexes: HashMap<String, usize> = services
            .iter()
            .map(|service| service.name.to_string())
            .zip(0..)
            .collect();
        while let Some(service) = unvisited.pop() {
            for callee in &service.depends_on {
                if !concerns.own.contains(callee) && concerns.dependencies.insert(callee.clone()) {
                    unvisited.extend(indexes.get(callee).map(|index| &services[*index]));
                }
            }
        }
        concerns
    }

    pub fn includes(&self, name: &str) -> bool {
        self.own.contains(name) || self.dependencies.contains(name)
    }
}
