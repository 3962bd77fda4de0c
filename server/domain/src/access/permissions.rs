//! Decides whether a caller may do something.
//!
//! An operation needs a [`Permission`] in a [`Scope`]. The caller's role decides which permissions
//! it has. A token can also be limited to one environment or one service, which narrows its scope.

use fusebox_api::Role;
use fusebox_shared::Name;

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
    /// Manage users and tokens, and read the audit entries about them.
    ManageAccess,
}

impl Permission {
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
    Environment(&'a str),
    Service {
        environment: &'a str,
        service: &'a str,
    },
}

/// An authenticated user or token, as far as permissions are concerned.
#[derive(Clone, Copy)]
pub struct Principal<'a> {
    pub name: &'a str,
    pub role: Role,
    /// The environment that a token is limited to, if any.
    pub environment: Option<&'a str>,
    /// The service that a token is limited to, if any.
    pub service: Option<&'a str>,
}

impl Principal<'_> {
    /// Whether the principal's role gives it `permission`, in at least one scope.
    pub fn has(self, permission: Permission) -> bool {
        self.role.includes(permission.least_role())
    }

    /// Whether the principal may see or change what belongs to `environment`. `None` stands for
    /// what belongs to all environments.
    pub fn reaches(self, environment: Option<&Name>) -> bool {
        self.environment.is_none() || self.environment == environment.map(Name::as_str)
    }
}

/// Fails, with the reason, unless `principal` has `permission` in `scope`.
pub fn authorize(principal: Principal<'_>, permission: Permission, scope: Scope<'_>) -> Result<()> {
    let Principal { name, role, .. } = principal;
    if !principal.has(permission) {
        let needed = permission.least_role();
        return Err(Error::forbidden(format!(
            "This needs the role {needed}, and {name} has the role {role}."
        )));
    }
    let outside = |limit| Error::forbidden(format!("The token {name} is only for {limit}."));
    if let Some(limit) = principal.environment {
        let is_inside = match scope {
            Scope::Server => false,
            Scope::Filtered => true,
            Scope::Environment(environment) | Scope::Service { environment, .. } => {
                environment == limit
            }
        };
        if !is_inside {
            return Err(outside(limit));
        }
    }
    if let Some(limit) = principal.service
        && !matches!(scope, Scope::Service { service, .. } if service == limit)
    {
        return Err(outside(limit));
    }
    Ok(())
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

    fn unlimited(role: Role) -> Principal<'static> {
        Principal {
            name: "ci",
            role,
            environment: None,
            service: None,
        }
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
                let outcome = authorize(unlimited(role), permission, Scope::Server);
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
        let anywhere = unlimited(Role::Agent);
        let in_staging = Principal {
            environment: Some("staging"),
            ..anywhere
        };
        let in_checkout = Principal {
            service: Some("checkout"),
            ..in_staging
        };
        let service = |environment, service| Scope::Service {
            environment,
            service,
        };
        // Each row says whether the three principals above are allowed, in that order.
        let table = [
            (Scope::Server, [true, false, false]),
            (Scope::Filtered, [true, true, false]),
            (Scope::Environment("staging"), [true, true, false]),
            (Scope::Environment("production"), [true, false, false]),
            (service("staging", "checkout"), [true, true, true]),
            (service("staging", "pricing"), [true, true, false]),
            (service("production", "checkout"), [true, false, false]),
        ];
        for (scope, expected) in table {
            let allowed = [anywhere, in_staging, in_checkout]
                .map(|principal| authorize(principal, RunAgent, scope).is_ok());
            assert_eq!(allowed, expected, "{scope:?}");
        }
    }

    #[test]
    fn a_refusal_names_the_missing_role_before_the_limit() {
        let viewer = Principal {
            environment: Some("staging"),
            ..unlimited(Role::Viewer)
        };
        let refusal = |permission| {
            authorize(viewer, permission, Scope::Server)
                .err()
                .map(|error| error.to_string())
        };

        assert_eq!(
            refusal(Operate).as_deref(),
            Some("This needs the role operator, and ci has the role viewer.")
        );
        assert_eq!(
            refusal(View).as_deref(),
            Some("The token ci is only for staging.")
        );
    }
}
