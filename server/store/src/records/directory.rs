//! Defines how the users, sessions and tokens are stored in the side file. The database has them
//! as columns.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_api::{Grant, HolderKind, Right, Role, StoredRole, Token, User};
use fusebox_domain::access::{Account, Directory, Unreviewed, UserSession};
use fusebox_shared::{Name, Time};
use serde::{Deserialize, Serialize};

use super::Storable;

#[derive(Serialize, Deserialize)]
pub struct DirectoryRecord {
    users: BTreeMap<Name, AccountRecord>,
    sessions: BTreeMap<String, UserSessionRecord>,
    tokens: BTreeMap<String, TokenRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    grants: Vec<GrantRecord>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    groups: BTreeMap<Name, BTreeSet<String>>,
    unreviewed: UnreviewedRecord,
    as_of: Time,
}

impl Storable for Directory {
    type Record = DirectoryRecord;

    fn to_record(&self) -> DirectoryRecord {
        DirectoryRecord {
            users: to_records(&self.users),
            sessions: to_records(&self.sessions),
            tokens: to_records(&self.tokens),
            grants: self.grants.to_record(),
            groups: self.groups.clone(),
            unreviewed: self.unreviewed.to_record(),
            as_of: self.as_of,
        }
    }

    fn from_record(record: DirectoryRecord) -> Self {
        Self {
            users: from_records(record.users).collect(),
            sessions: from_records(record.sessions).collect(),
            tokens: from_records(record.tokens).collect(),
            // A team gives no access by itself, so the file does not list them.
            teams: BTreeMap::new(),
            grants: Storable::from_record(record.grants),
            groups: record.groups,
            unreviewed: Storable::from_record(record.unreviewed),
            as_of: record.as_of,
        }
    }
}

fn to_records<'a, K: Clone + Ord + 'a, V: Storable + 'a>(
    map: impl IntoIterator<Item = (&'a K, &'a V)>,
) -> BTreeMap<K, V::Record> {
    map.into_iter()
        .map(|(key, value)| (key.clone(), value.to_record()))
        .collect()
}

fn from_records<K, V: Storable>(records: BTreeMap<K, V::Record>) -> impl Iterator<Item = (K, V)> {
    records
        .into_iter()
        .map(|(key, record)| (key, V::from_record(record)))
}

#[derive(Serialize, Deserialize)]
pub struct AccountRecord {
    user: UserRecord,
    password_hash: String,
    identity: Option<String>,
}

impl Storable for Account {
    type Record = AccountRecord;

    fn to_record(&self) -> AccountRecord {
        AccountRecord {
            user: self.user.to_record(),
            password_hash: self.password_hash.clone(),
            identity: self.identity.clone(),
        }
    }

    fn from_record(record: AccountRecord) -> Self {
        Self {
            user: Storable::from_record(record.user),
            password_hash: record.password_hash,
            identity: record.identity,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct UserRecord {
    name: Name,
    role: StoredRole,
    disabled: bool,
    single_sign_on: bool,
    created_at: Time,
}

impl Storable for User {
    type Record = UserRecord;

    fn to_record(&self) -> UserRecord {
        UserRecord {
            name: self.name.clone(),
            role: self.role.clone(),
            disabled: self.disabled,
            single_sign_on: self.single_sign_on,
            created_at: self.created_at,
        }
    }

    fn from_record(record: UserRecord) -> Self {
        Self {
            name: record.name,
            role: record.role,
            disabled: record.disabled,
            single_sign_on: record.single_sign_on,
            created_at: record.created_at,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct UserSessionRecord {
    user: Name,
    expires_at: Time,
}

impl Storable for UserSession {
    type Record = UserSessionRecord;

    fn to_record(&self) -> UserSessionRecord {
        UserSessionRecord {
            user: self.user.clone(),
            expires_at: self.expires_at,
        }
    }

    fn from_record(record: UserSessionRecord) -> Self {
        Self {
            user: record.user,
            expires_at: record.expires_at,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TokenRecord {
    id: String,
    name: Name,
    role: StoredRole,
    environment: Option<Name>,
    service: Option<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    teams: Vec<Name>,
    created_by: String,
    created_at: Time,
    revoked_at: Option<Time>,
}

impl Storable for Token {
    type Record = TokenRecord;

    fn to_record(&self) -> TokenRecord {
        TokenRecord {
            id: self.id.clone(),
            name: self.name.clone(),
            role: self.role.clone(),
            environment: self.environment.clone(),
            service: self.service.clone(),
            teams: self.teams.clone(),
            created_by: self.created_by.clone(),
            created_at: self.created_at,
            revoked_at: self.revoked_at,
        }
    }

    fn from_record(record: TokenRecord) -> Self {
        Self {
            id: record.id,
            name: record.name,
            role: record.role,
            environment: record.environment,
            service: record.service,
            teams: record.teams,
            created_by: record.created_by,
            created_at: record.created_at,
            revoked_at: record.revoked_at,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct UnreviewedRecord {
    users: BTreeSet<String>,
    tokens: BTreeSet<String>,
}

impl Storable for Unreviewed {
    type Record = UnreviewedRecord;

    fn to_record(&self) -> UnreviewedRecord {
        UnreviewedRecord {
            users: self.users.clone(),
            tokens: self.tokens.clone(),
        }
    }

    fn from_record(record: UnreviewedRecord) -> Self {
        Self {
            users: record.users,
            tokens: record.tokens,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct GrantRecord {
    id: String,
    holder_kind: HolderKind,
    holder: String,
    role: Role,
    team: Option<Name>,
    service: Option<Name>,
    environment: Option<Name>,
    created_at: Time,
}

impl Storable for Grant {
    type Record = GrantRecord;

    fn to_record(&self) -> GrantRecord {
        let Right {
            role,
            team,
            service,
            environment,
        } = self.right.clone();
        GrantRecord {
            id: self.id.clone(),
            holder_kind: self.holder_kind,
            holder: self.holder.clone(),
            role,
            team,
            service,
            environment,
            created_at: self.created_at,
        }
    }

    fn from_record(record: GrantRecord) -> Self {
        let right = Right {
            role: record.role,
            team: record.team,
            service: record.service,
            environment: record.environment,
        };
        Self {
            id: record.id,
            holder_kind: record.holder_kind,
            holder: record.holder,
            right,
            created_at: record.created_at,
        }
    }
}
