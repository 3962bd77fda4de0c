//! Roles, sessions, users and tokens.

use fusebox_shared::{Name, Time, text::Reason, wire, words};

words! {
    /// From `viewer` up, each role may do what those before it may.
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
    pub fn includes(self, needed: Self) -> bool {
        match needed {
            _ if needed.is_narrow() => self == needed || self == Self::Admin,
            _ => self >= needed,
        }
    }

    /// Whether it is for tokens alone, each limited to one environment.
    pub fn is_narrow(self) -> bool {
        self < Self::Viewer
    }
}

wire! {
    /// The role of a user or a token. A newer release may have stored one that is not a `Role`, and that has no rights.
    pub struct StoredRole(pub String);
}

impl StoredRole {
    pub fn known(&self) -> Option<Role> {
        Role::ALL.iter().copied().find(|role| role.as_str() == self.0)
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

words! {
    /// Why single sign-on let nobody in. The server's log has the details.
    pub enum Turnaway {
        Unreachable = "unreachable",
        Expired = "expired",
        Failed = "failed",
        NoRole = "no_role",
        Disabled = "disabled",
        Unverified = "unverified",
        TooManyGroups = "too_many_groups",
    }
}

impl Turnaway {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Unreachable => "The identity provider cannot be reached. A local account still works.",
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

words! {
    pub enum SourceKind {
        User = "user",
        Token = "token",
        /// The server itself, as when an override expires.
        System = "system",
        AlertRule = "alert_rule",
        /// Owns the overrides of one bulk change.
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
        /// Unique among sources of this kind.
        pub id: String,
        pub name: String,
    }

    /// Who the caller is.
    pub struct Session {
        pub source: Source,
        pub role: Role,
        /// False for a token, and for a user of single sign-on.
        pub has_password: bool,
        /// Whether this server is `fusebox demo`.
        pub demo: bool,
        /// For an admin, after the store has gone backwards: which users and tokens to review.
        pub access_review: Option<String>,
    }

    /// The ways to sign in, besides a password.
    pub struct SignInWays {
        pub single_sign_on: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct SignIn {
        pub name: String,
        pub password: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct Setup {
        /// What follows `#` in the link that the server printed.
        pub secret: String,
        pub name: Name,
        pub password: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct PasswordChange {
        pub current: String,
        pub password: String,
    }

    pub struct User {
        pub name: Name,
        pub role: StoredRole,
        pub disabled: bool,
        /// Such a user has no password, and gets a role from their groups each time that they sign in.
        pub single_sign_on: bool,
        pub created_at: Time,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewUser {
        pub name: Name,
        pub role: Role,
        /// At least 12 characters.
        pub password: String,
        pub reason: Option<Reason>,
    }

    /// What is left out stays as it is. Disabling a user or setting their password signs them out.
    #[serde(deny_unknown_fields)]
    pub struct UserChange {
        pub role: Option<Role>,
        pub disabled: Option<bool>,
        pub password: Option<String>,
        pub reason: Option<Reason>,
    }

    pub struct Token {
        pub id: String,
        pub name: Name,
        pub role: StoredRole,
        /// The only environment that it works in, if it is limited to one.
        pub environment: Option<Name>,
        /// An agent token's service, if it is limited to one.
        pub service: Option<Name>,
        pub created_by: String,
        pub created_at: Time,
        pub revoked_at: Option<Time>,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewToken {
        /// Shown as the owner of what the token does. Made from the role and the id if left out.
        pub name: Option<Name>,
        pub role: Role,
        /// Limits the token to one environment. Required for an agent or an alerter.
        pub environment: Option<Name>,
        pub service: Option<Name>,
        /// To register again a token that the store has lost.
        pub secret: Option<String>,
        pub reason: Option<Reason>,
    }

    pub struct CreatedToken {
        pub token: Token,
        /// Shown once. The server keeps a hash.
        pub secret: String,
    }
}

impl Token {
    /// What it is limited to: "checkout in production".
    pub fn scope(&self) -> String {
        match (&self.service, &self.environment) {
            (Some(service), Some(environment)) => format!("{service} in {environment}"),
            (None, Some(environment)) => format!("any service in {environment}"),
            (_, None) => "every environment".into(),
        }
    }
}
