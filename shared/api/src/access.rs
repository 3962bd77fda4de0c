//! Describes who may do what: roles, sessions, users and tokens.

use fusebox_shared::{Name, Time, string_enum, text::Reason, wire};

string_enum! {
    /// What a user or a token may do. From `viewer` to `admin`, each role includes the ones before
    /// it. `agent` and `alerter` are only for tokens.
    pub enum Role {
        /// Reads its snapshot and reports, in one environment.
        Agent = "agent",
        /// Sends alerts to one environment.
        Alerter = "alerter",
        Viewer = "viewer",
        /// Engages and releases overrides, and retires instances.
        Operator = "operator",
        /// Applies policies.
        Editor = "editor",
        /// Manages users, tokens and environments.
        Admin = "admin",
    }
}

impl Role {
    /// Whether this role may do everything that `needed` may.
    pub fn includes(self, needed: Self) -> bool {
        if needed.is_token_only() {
            self == needed || self == Self::Admin
        } else {
            self >= needed
        }
    }

    /// Whether only tokens may have this role. Such a token is limited to one environment.
    pub fn is_token_only(self) -> bool {
        self < Self::Viewer
    }
}

wire! {
    /// The role of a user or a token. It is usually a `Role`, but a newer release may have stored
    /// another value, which gives no rights here.
    pub struct StoredRole(pub String);
}

impl StoredRole {
    /// Returns the role, or `None` if only a newer release knows it.
    pub fn known(&self) -> Option<Role> {
        Role::ALL
            .iter()
            .copied()
            .find(|role| role.as_str() == self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<Role> for StoredRole {
    fn from(role: Role) -> Self {
        Self(role.as_str().into())
    }
}

string_enum! {
    /// Why a single sign-on attempt failed. The server's log has the details.
    #[cfg_attr(feature = "openapi", schema(as = Turnaway))]
    pub enum SsoError {
        Unreachable = "unreachable",
        Expired = "expired",
        Failed = "failed",
        NoRole = "no_role",
        Disabled = "disabled",
        Unverified = "unverified",
        TooManyGroups = "too_many_groups",
    }
}

impl SsoError {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Unreachable => {
                "The identity provider cannot be reached. A local account still works."
            }
            Self::Expired => "That sign-in took too long, or began in another browser. Try again.",
            Self::Failed => {
                "The identity provider did not confirm who you are. The server's log has the cause."
            }
            Self::NoRole => "None of your groups has a role in Fusebox. Ask an admin.",
            Self::Disabled => "An admin has disabled your account.",
            Self::Unverified => "Verify your e-mail address with the identity provider first.",
            Self::TooManyGroups => {
                "You have too many groups for the identity provider to list. Ask an admin."
            }
        }
    }
}

string_enum! {
    /// The kind of actor that made a change.
    pub enum SourceKind {
        User = "user",
        Token = "token",
        /// The server itself, as when an override expires.
        System = "system",
        AlertRule = "alert_rule",
        /// A bulk change, which owns the overrides that it engaged.
        Bulk = "bulk",
        /// A kind that a newer release has added.
        #[serde(other)]
        Unknown = "unknown",
    }
}

wire! {
    /// Who made a change.
    pub struct Source {
        pub kind: SourceKind,
        /// An id that is unique among sources of this kind.
        pub id: String,
        pub name: String,
    }

    /// The ways to sign in that are available besides a password.
    pub struct SignInWays {
        pub single_sign_on: bool,
    }

    /// A request to sign in with a password.
    #[serde(deny_unknown_fields)]
    pub struct SignIn {
        pub name: String,
        pub password: String,
    }

    /// A request to create the first admin.
    #[serde(deny_unknown_fields)]
    pub struct Setup {
        /// The text after `#` in the setup link that the server printed.
        pub secret: String,
        pub name: Name,
        pub password: String,
    }

    /// A request to change the caller's own password.
    #[serde(deny_unknown_fields)]
    pub struct PasswordChange {
        pub current: String,
        pub password: String,
    }

    pub struct User {
        pub name: Name,
        pub role: StoredRole,
        pub disabled: bool,
        /// Whether the user signs in through the identity provider. Such a user has no password,
        /// and gets a role from their groups at each sign-in.
        pub single_sign_on: bool,
        pub created_at: Time,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewUser {
        pub name: Name,
        pub role: Role,
        /// The password must have at least 12 characters.
        pub password: String,
        pub reason: Option<Reason>,
    }

    /// A change to a user. Fields that are left out keep their values. Disabling a user, or setting
    /// their password, signs them out.
    #[serde(deny_unknown_fields)]
    pub struct UserChange {
        pub role: Option<Role>,
        pub disabled: Option<bool>,
        pub password: Option<String>,
        pub reason: Option<Reason>,
    }

    /// An API token, without its secret.
    pub struct Token {
        pub id: String,
        pub name: Name,
        pub role: StoredRole,
        /// The environment that the token is limited to, if any.
        pub environment: Option<Name>,
        /// If this or `teams` is set, the role is held only for this service and those teams. The
        /// token can still read its whole environment, unless it is an agent's.
        pub service: Option<Name>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub teams: Vec<Name>,
        pub created_by: String,
        pub created_at: Time,
        pub revoked_at: Option<Time>,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewToken {
        /// The name that is shown as the owner of the token's changes. If it is left out, one is
        /// made from the role and the id.
        pub name: Option<Name>,
        pub role: Role,
        /// Limits the token to one environment. It is required for the `agent` and `alerter` roles.
        pub environment: Option<Name>,
        /// Limits the role to this service, and to the services of any `teams`.
        pub service: Option<Name>,
        /// Limits the role to the services of up to 100 teams.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub teams: Vec<Name>,
        /// Give the secret of an existing token to register it again, after the database has lost
        /// it.
        pub secret: Option<String>,
        pub reason: Option<Reason>,
    }

    pub struct CreatedToken {
        pub token: Token,
        /// The secret is shown only in this response. The server keeps only its hash.
        pub secret: String,
    }
}

/// The id and the name of `FUSEBOX_ADMIN_TOKEN`. No user can have this name.
pub const ADMIN_TOKEN: &str = "admin-token";

impl Source {
    /// Whether both are the same user, token, rule or bulk change.
    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.id == other.id
    }

    /// Names the source for people. A token or an alert rule may have the same name as a user, so
    /// its kind is added, as in "ana (token)".
    pub fn label(&self) -> String {
        let name = &self.name;
        match self.kind {
            SourceKind::Token if name != ADMIN_TOKEN => format!("{name} (token)"),
            SourceKind::AlertRule => format!("{name} (alert rule)"),
            _ => name.clone(),
        }
    }
}

impl Token {
    /// Describes what the token is limited to, as in "checkout in production".
    pub fn scope(&self) -> String {
        let mut limits: Vec<String> = self
            .teams
            .iter()
            .map(|team| format!("team {team}"))
            .collect();
        limits.extend(self.service.iter().map(Name::to_string));
        match (limits.join(", "), &self.environment) {
            (what, None) if what.is_empty() => "every environment".into(),
            (what, None) => format!("{what} in every environment"),
            (what, Some(environment)) if what.is_empty() => format!("any service in {environment}"),
            (what, Some(environment)) => format!("{what} in {environment}"),
        }
    }
}
