//! Holds the users, sessions and tokens that requests are authenticated against, and the teams and
//! grants that say what they may change.

pub mod grants;
pub mod people;
pub mod permissions;
pub mod withdrawals;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fusebox_api::{Grant, Source, SourceKind, Token, User};
use fusebox_shared::{Name, Time};

/// Every user, session and token. Sessions and tokens are keyed by the hash of their secret.
pub struct Directory {
    pub users: BTreeMap<Name, Account>,
    pub sessions: HashMap<String, UserSession>,
    pub tokens: HashMap<String, Token>,
    /// When each team was created.
    pub teams: BTreeMap<Name, Time>,
    pub grants: Vec<Grant>,
    /// The groups that each user of single sign-on had at their last sign-in, among those that then
    /// had a grant.
    pub groups: BTreeMap<Name, BTreeSet<String>>,
    pub unreviewed: Unreviewed,
    /// The time of the newest change that the store had when this was read.
    pub as_of: Time,
}

/// What awaits an admin's review because the store has gone backwards: users by name, and tokens by
/// id.
#[derive(Clone, Default)]
pub struct Unreviewed {
    pub users: BTreeSet<String>,
    pub tokens: BTreeSet<String>,
}

/// A user and their credentials.
#[derive(Clone, PartialEq)]
pub struct Account {
    pub user: User,
    /// This is empty for a user of single sign-on, who has an `identity` instead.
    pub password_hash: String,
    pub identity: Option<String>,
}

/// A user's session in the dashboard.
pub struct UserSession {
    pub user: Name,
    pub expires_at: Time,
}

impl Default for Directory {
    fn default() -> Self {
        Self {
            users: BTreeMap::new(),
            sessions: HashMap::new(),
            tokens: HashMap::new(),
            teams: BTreeMap::new(),
            grants: Vec::new(),
            groups: BTreeMap::new(),
            unreviewed: Unreviewed::default(),
            as_of: Time(0),
        }
    }
}

impl Directory {
    pub fn has_local_users(&self) -> bool {
        self.users
            .values()
            .any(|account| account.identity.is_none())
    }
}

/// Returns a user as the source of a change.
pub fn user_source(name: &Name) -> Source {
    Source {
        kind: SourceKind::User,
        id: name.to_string(),
        name: name.to_string(),
    }
}
