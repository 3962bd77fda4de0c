//! Describes who is calling and what they may do, so that the dashboard offers only what will work.

use fusebox_shared::{Name, wire};

use crate::{Asset, Right, Role, Source};

wire! {
    /// The identity and role of the caller.
    pub struct Session {
        pub source: Source,
        /// The role of the user or the token itself.
        pub role: Role,
        /// Every role that the caller holds, with where it is held.
        #[serde(default)]
        pub rights: Vec<Right>,
        /// True for a user, and for a token that has the name of a user. Only a person can break glass.
        #[serde(default)]
        pub is_person: bool,
        /// Whether the caller has a password to change. It is false for a token, and for a user of
        /// single sign-on.
        pub has_password: bool,
        /// Whether this server is `fusebox demo`.
        pub demo: bool,
        /// Set for an admin after the database has been restored to an earlier state. It says which
        /// users and tokens to review.
        pub access_review: Option<String>,
    }
}

impl Session {
    /// Whether the caller holds `role` for `asset`.
    pub fn can(&self, role: Role, asset: Asset<'_>) -> bool {
        let mut rights = self.rights.iter();
        rights.any(|right| right.role.includes(role) && right.extends_to(asset))
    }

    /// Whether the caller holds `role` for at least some services of `environment`.
    pub fn can_somewhere(&self, role: Role, environment: &str) -> bool {
        let mut rights = self.rights.iter();
        rights.any(|right| right.role.includes(role) && right.is_held_in(environment))
    }

    /// Whether the caller may engage a protective override on another team's service.
    pub fn can_break_glass(&self, environment: &str) -> bool {
        self.is_person && self.can_somewhere(Role::Operator, environment)
    }

    /// Returns the teams that the caller is a member of in `environment`.
    pub fn teams(&self, environment: &str) -> Vec<Name> {
        let mut teams = Vec::new();
        for right in self
            .rights
            .iter()
            .filter(|right| right.is_held_in(environment))
        {
            if let Some(team) = right.team.as_ref().filter(|team| !teams.contains(*team)) {
                teams.push(team.clone());
            }
        }
        teams
    }

    /// Whether `asset` belongs to one of the caller's teams, or is a service that a right names.
    pub fn is_own(&self, asset: Asset<'_>) -> bool {
        let mut rights = self.rights.iter();
        rights.any(|right| !right.is_for_all_services() && right.extends_to(asset))
    }
}
