//! Works out which rights a user or a token holds, from their own role and from the directory's
//! grants.

use std::collections::BTreeSet;

use fusebox_api::{Action, Grant, HolderKind, Right, Role, Token};
use fusebox_shared::Name;
use serde_json::{Value, json};

use super::Directory;
use crate::{Error, Result, audit::AuditEvent};

/// Returns the rights of a token that has `role`: one for each team or service that it is limited
/// to, or else one for every service.
pub fn token_rights(token: &Token, role: Role) -> Vec<Right> {
    let right = |team: Option<&Name>, service: Option<&Name>| Right {
        role,
        team: team.cloned(),
        service: service.cloned(),
        environment: token.environment.clone(),
    };
    let mut rights: Vec<Right> = token
        .teams
        .iter()
        .map(|team| right(Some(team), None))
        .collect();
    if token.service.is_some() || rights.is_empty() {
        rights.push(right(None, token.service.as_ref()));
    }
    rights
}

fn audit_details(grant: &Grant) -> Value {
    json!({ "id": grant.id, "holder": grant.holder_in_words(), "right": grant.right_in_words() })
}

pub fn addition_event(grant: &Grant) -> AuditEvent {
    AuditEvent {
        target: grant.holder.parse().ok(),
        ..AuditEvent::new(Action::AddGrant, (), audit_details(grant))
    }
}

pub fn removal_event(grant: &Grant) -> AuditEvent {
    AuditEvent {
        target: grant.holder.parse().ok(),
        ..AuditEvent::new(Action::RemoveGrant, audit_details(grant), ())
    }
}

impl Directory {
    /// Returns the team of this name, in any letter case. The error suggests the nearest name.
    pub fn team(&self, name: &str) -> Result<Name> {
        match self.teams.get_key_value(name.to_ascii_lowercase().as_str()) {
            Some((team, _)) => Ok(team.clone()),
            None => {
                let known = self.teams.keys().map(Name::as_str);
                Err(Error::unknown("team", name, "Fusebox", known))
            }
        }
    }

    /// Does the same for a team that a request may leave out.
    pub fn optional_team(&self, name: Option<&Name>) -> Result<Option<Name>> {
        name.map(|name| self.team(name)).transpose()
    }

    /// Returns the rights that have been granted to a user and to their groups.
    pub fn granted_to(&self, user: &Name) -> Vec<Right> {
        let groups = self.groups.get(user);
        let is_theirs = |grant: &&Grant| match grant.holder_kind {
            HolderKind::User => grant.holder == user.as_str(),
            HolderKind::Group => groups.is_some_and(|groups| groups.contains(&grant.holder)),
        };
        self.grants
            .iter()
            .filter(is_theirs)
            .map(|grant| grant.right.clone())
            .collect()
    }

    /// Returns the identity provider's groups that hold a grant.
    pub fn granted_groups(&self) -> BTreeSet<String> {
        let all = self.grants.iter();
        let of_groups = all.filter(|grant| grant.holder_kind == HolderKind::Group);
        of_groups.map(|grant| grant.holder.clone()).collect()
    }

    /// Whether a token was made for one person, which it shows by having an enabled user's name.
    pub fn is_personal(&self, token: &Token) -> bool {
        let account = self.users.get(&token.name.to_lowercase());
        account.is_some_and(|account| !account.user.disabled)
    }
}
