//! Describes teams, and the roles that are held for only some teams, services or environments. They
//! let many teams share one Fusebox without being able to change each other's services.

use fusebox_shared::{Name, Time, string_enum, text::Reason, wire};

use crate::Role;

string_enum! {
    /// Whom a grant is for.
    pub enum HolderKind {
        User = "user",
        /// A group at the identity provider.
        Group = "group",
    }
}

wire! {
    /// A team. A service belongs to the team that its policy names.
    pub struct Team {
        pub name: Name,
        pub created_at: Time,
        /// The number of its services, in all the environments that you may see.
        pub services: u32,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewTeam {
        /// The name is stored in lower case.
        pub name: Name,
        pub reason: Option<Reason>,
    }

    /// A role, and where it is held. With no limit, it is held everywhere.
    pub struct Right {
        pub role: Role,
        /// If set, the role is held only for this team's services.
        pub team: Option<Name>,
        /// If set, the role is held only for this service.
        pub service: Option<Name>,
        /// If set, the role is held only in this environment.
        pub environment: Option<Name>,
    }

    /// A right that a user or a group has been given, besides their own role.
    pub struct Grant {
        pub id: String,
        pub holder_kind: HolderKind,
        /// The name of the user or the group.
        pub holder: String,
        pub right: Right,
        pub created_at: Time,
    }

    /// A request to give a role for a team, a service or an environment. It replaces any role that
    /// the holder has been given for exactly the same.
    #[serde(deny_unknown_fields)]
    pub struct NewGrant {
        pub holder_kind: HolderKind,
        pub holder: String,
        pub role: Role,
        /// Give a team or a service, but not both.
        pub team: Option<Name>,
        pub service: Option<Name>,
        pub environment: Option<Name>,
        pub reason: Option<Reason>,
    }
}

/// Something in an environment that a right may or may not extend to.
#[derive(Clone, Copy, Debug)]
pub struct Asset<'a> {
    pub environment: &'a str,
    /// The team that it belongs to. What belongs to none needs a right that no team limits.
    pub team: Option<&'a str>,
    /// This is `None` for what belongs to a whole team or environment, such as a handoff.
    pub service: Option<&'a str>,
}

impl<'a> Asset<'a> {
    /// Returns what belongs to a whole team, or to the whole environment if there is no team.
    pub fn of_team(environment: &'a str, team: Option<&'a Name>) -> Self {
        Self {
            environment,
            team: team.map(Name::as_str),
            service: None,
        }
    }
}

impl Right {
    pub fn everywhere(role: Role) -> Self {
        Self {
            role,
            team: None,
            service: None,
            environment: None,
        }
    }

    /// Whether the right is held for at least some services of `environment`.
    pub fn is_held_in(&self, environment: &str) -> bool {
        self.environment
            .as_deref()
            .is_none_or(|limit| limit == environment)
    }

    /// Whether no team and no service limits the right.
    pub fn is_for_all_services(&self) -> bool {
        self.team.is_none() && self.service.is_none()
    }

    pub fn extends_to(&self, asset: Asset<'_>) -> bool {
        self.is_held_in(asset.environment)
            && (self.team.is_none() || self.team.as_deref() == asset.team)
            && (self.service.is_none() || self.service.as_deref() == asset.service)
    }

    /// Says where the role is held, as in "team payments in production".
    pub fn scope(&self) -> String {
        let what = match (&self.team, &self.service) {
            (Some(team), _) => format!("team {team}"),
            (None, Some(service)) => service.to_string(),
            (None, None) => "every service".into(),
        };
        match &self.environment {
            Some(environment) => format!("{what} in {environment}"),
            None => what,
        }
    }
}

impl Grant {
    /// Names the holder, as "ana" or "the group sre".
    pub fn holder_in_words(&self) -> String {
        match self.holder_kind {
            HolderKind::User => self.holder.clone(),
            HolderKind::Group => format!("the group {}", self.holder),
        }
    }

    /// Says what is granted, as in "the role editor for team payments".
    pub fn right_in_words(&self) -> String {
        format!("the role {} for {}", self.right.role, self.right.scope())
    }
}
