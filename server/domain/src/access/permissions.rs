//! Decides whether a caller may do something.
//!
//! An operation needs a [`Permission`] in a [`Scope`]. A caller holds one or more rights, each of
//! which is a role that may be limited to a team, a service or an environment. One right that has
//! the permission and extends to the scope is enough.

use fusebox_api::{Asset, Right, Role};
use fusebox_shared::{Name, text::listed};

use crate::error::{Error, Result};

/// A group of operations that are allowed or refused together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Receive snapshots, and send acknowledgements and reports.
    RunAgent,
    /// Send alerts for the alert rules to act on.
    SendAlerts,
    /// Read services, policies and history, and manage one's own session.
    View,
    /// Engage and release overrides, pause and roll back rollouts, and hand over a shift.
    Operate,
    /// Apply policies, and move their rollouts forward.
    EditPolicies,
    /// Add, change and delete environments.
    ManageEnvironments,
    /// Manage scrape targets, alert rules and the destinations of notices.
    ManageIntegrations,
    /// Manage users, teams, grants and tokens, and read the audit entries about them.
    ManageAccess,
}

impl Permission {
    /// Whether the permission is about Fusebox itself. No grant gives such a permission, because
    /// its holder could then give themselves any other.
    fn is_server_wide(self) -> bool {
        matches!(self, Self::ManageEnvironments | Self::ManageAccess)
    }

    /// Returns the least role that has this permission.
    pub fn least_role(self) -> Role {
        match self {
            Self::RunAgent => Role::Agent,
            Self::SendAlerts => Role::Alerter,
            Self::View => Role::Viewer,
            Self::Operate => Role::Operator,
            Self::EditPolicies => Role::Editor,
            Self::ManageEnvironments | Self::ManageIntegrations | Self::ManageAccess => Role::Admin,
        }
    }
}

/// What an operation reads or changes.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Something that all environments share, such as the list of users.
    Server,
    /// Only what the caller can reach. The operation must filter with [`Principal::reaches`].
    Filtered,
    /// Something in this environment. An operation that changes anything must go on to authorise
    /// each [`Scope::Asset`] that it touches.
    Within(&'a str),
    Asset(Asset<'a>),
}

/// An authenticated user or token, as far as permissions are concerned.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub name: &'a str,
    /// The environment that a token is limited to, if any.
    pub environment: Option<&'a str>,
    /// The rights of the user or the token itself.
    pub own: &'a [Right],
    pub granted: &'a [Right],
}

impl<'a> Principal<'a> {
    /// Returns the rights that give `permission`.
    fn rights_with(self, permission: Permission) -> impl Iterator<Item = &'a Right> {
        let is_server_wide = permission.is_server_wide();
        let granted = if is_server_wide { &[] } else { self.granted };
        self.own.iter().chain(granted).filter(move |right| {
            right.role.includes(permission.least_role())
                && (!is_server_wide || right.is_for_all_services())
        })
    }

    /// Whether the principal has `permission` in at least one scope.
    pub fn has(self, permission: Permission) -> bool {
        self.rights_with(permission).next().is_some()
    }

    /// Whether the principal has `permission` in `scope`. Teams and services never limit reading.
    pub fn may(self, permission: Permission, scope: Scope<'_>) -> bool {
        self.rights_with(permission).any(|right| match scope {
            Scope::Server => right.environment.is_none(),
            Scope::Filtered => true,
            Scope::Within(environment) => right.is_held_in(environment),
            Scope::Asset(asset) if permission == Permission::View => {
                right.is_held_in(asset.environment)
            }
            Scope::Asset(asset) => right.extends_to(asset),
        })
    }

    /// Whether the principal may see or change what belongs to `environment`. `None` stands for
    /// what belongs to all environments.
    pub fn reaches(self, environment: Option<&Name>) -> bool {
        self.environment.is_none() || self.environment == environment.map(Name::as_str)
    }
}

/// Fails, with the reason, unless `principal` has `permission` in `scope`.
pub fn authorize(principal: Principal<'_>, permission: Permission, scope: Scope<'_>) -> Result<()> {
    if principal.may(permission, scope) {
        Ok(())
    } else {
        Err(Error::forbidden(explain_refusal(
            principal, permission, scope,
        )))
    }
}

fn explain_refusal(principal: Principal<'_>, permission: Permission, scope: Scope<'_>) -> String {
    let name = principal.name;
    let needed = permission.least_role();
    let environment = match scope {
        Scope::Server | Scope::Filtered => None,
        Scope::Within(environment) | Scope::Asset(Asset { environment, .. }) => Some(environment),
    };
    let is_enough = |right: &&Right| right.role.includes(needed);
    let all = principal.own.iter().chain(principal.granted);
    let held: Vec<String> = all.clone().filter(is_enough).map(Right::scope).collect();
    if let Some(highest) = all
        .map(|right| right.role)
        .max()
        .filter(|_| held.is_empty())
    {
        return format!("This needs the role {needed}, and {name} has the role {highest}.");
    }
    if let Some(limit) = principal
        .environment
        .filter(|limit| Some(*limit) != environment)
    {
        return format!("The token {name} is only for {limit}.");
    }
    let wanted = match scope {
        Scope::Asset(Asset {
            service: Some(service),
            team: Some(team),
            ..
        }) => {
            format!("for {service}, which belongs to team {team}")
        }
        Scope::Asset(Asset {
            service: Some(service),
            ..
        }) => format!("for {service}, which belongs to no team"),
        Scope::Asset(Asset {
            team: Some(team), ..
        }) => format!("for team {team}"),
        Scope::Asset(Asset { environment, .. }) => format!("for all of {environment}"),
        Scope::Within(environment) if !permission.is_server_wide() => format!("in {environment}"),
        _ => "for all of Fusebox".into(),
    };
    format!(
        "This needs the role {needed} {wanted}. {name} has it only for {}.",
        listed(&held)
    )
}

/// Returns `role` if a user may have it, and fails if only a token may.
pub fn require_user_role(role: Role) -> Result<Role> {
    if role.is_token_only() {
        return Err(Error::invalid(
            "role",
            format!("only a token can have the role {role}"),
        ));
    }
    Ok(role)
}

#[cfg(test)]
mod tests {
    use super::{Permission::*, *};

    const ALL: [Permission; 8] = [
        RunAgent,
        SendAlerts,
        View,
        Operate,
        EditPolicies,
        ManageEnvironments,
        ManageIntegrations,
        ManageAccess,
    ];

    fn token(rights: &[Right]) -> Principal<'_> {
        Principal {
            name: "ci",
            environment: rights[0].environment.as_deref(),
            own: rights,
            granted: &[],
        }
    }

    fn right(role: Role, team: &str, service: &str, environment: &str) -> Right {
        Right {
            role,
            team: team.parse().ok(),
            service: service.parse().ok(),
            environment: environment.parse().ok(),
        }
    }

    fn service<'a>(environment: &'a str, team: &'a str, service: &'a str) -> Scope<'a> {
        Scope::Asset(Asset {
            environment,
            team: Some(team),
            service: Some(service),
        })
    }

    #[test]
    fn each_role_has_exactly_its_permissions() {
        let table: [(Role, &[Permission]); 6] = [
            (Role::Agent, &[RunAgent]),
            (Role::Alerter, &[SendAlerts]),
            (Role::Viewer, &[View]),
            (Role::Operator, &[View, Operate]),
            (Role::Editor, &[View, Operate, EditPolicies]),
            (Role::Admin, &ALL),
        ];
        for (role, granted) in table {
            for permission in ALL {
                let outcome =
                    authorize(token(&[Right::everywhere(role)]), permission, Scope::Server);
                assert_eq!(
                    outcome.is_ok(),
                    granted.contains(&permission),
                    "{role} and {permission:?}"
                );
            }
        }
    }

    #[test]
    fn a_limited_token_stays_inside_its_limit() {
        let rights = [
            right(Role::Operator, "", "", ""),
            right(Role::Operator, "", "", "staging"),
            right(Role::Operator, "shop", "", "staging"),
            right(Role::Operator, "", "checkout", "staging"),
        ];
        let whole = |environment, team| {
            Scope::Asset(Asset {
                environment,
                team,
                service: None,
            })
        };
        // Each row says whether each of the rights above is enough, in that order.
        let table = [
            (Scope::Server, [true, false, false, false]),
            (whole("staging", None), [true, true, false, false]),
            (whole("staging", Some("shop")), [true, true, true, false]),
            (whole("production", None), [true, false, false, false]),
            (
                service("staging", "shop", "checkout"),
                [true, true, true, true],
            ),
            (
                service("staging", "shop", "pricing"),
                [true, true, true, false],
            ),
            (
                service("staging", "bank", "ledger"),
                [true, true, false, false],
            ),
            (
                service("production", "shop", "checkout"),
                [true, false, false, false],
            ),
        ];
        for (scope, expected) in table {
            let allowed = rights
                .clone()
                .map(|right| token(&[right]).may(Operate, scope));
            assert_eq!(allowed, expected, "{scope:?}");
        }
        assert!(token(&rights[3..]).may(View, service("staging", "bank", "ledger")));
    }

    #[test]
    fn only_an_admin_of_every_service_in_their_own_right_manages_access() {
        let of_team = [right(Role::Admin, "shop", "", "")];
        assert!(!token(&of_team).has(ManageAccess));
        assert!(token(&of_team).has(ManageIntegrations));

        let viewer = [Right::everywhere(Role::Viewer)];
        let granted = &[right(Role::Admin, "", "", "staging")];
        let user = Principal {
            granted,
            ..token(&viewer)
        };
        assert!(!user.may(ManageAccess, Scope::Filtered));
        assert!(!user.may(ManageEnvironments, Scope::Within("staging")));
    }

    #[test]
    fn a_refusal_names_the_missing_role_before_the_limit() {
        let refusal = |right, permission, scope| {
            authorize(token(&[right]), permission, scope)
                .unwrap_err()
                .to_string()
        };
        let viewer = right(Role::Viewer, "", "", "staging");

        assert_eq!(
            refusal(viewer.clone(), Operate, Scope::Server),
            "This needs the role operator, and ci has the role viewer."
        );
        assert_eq!(
            refusal(viewer, View, Scope::Server),
            "The token ci is only for staging."
        );
        assert_eq!(
            refusal(
                right(Role::Editor, "shop", "", ""),
                Operate,
                service("staging", "bank", "ledger")
            ),
            "This needs the role operator for ledger, which belongs to team bank. ci has it only for team shop."
        );
    }
}
