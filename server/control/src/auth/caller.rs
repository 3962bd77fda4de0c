//! Turns a token or a session into the caller that it stands for.

use std::sync::Arc;

use fusebox_api::{ADMIN_TOKEN, Asset, Right, Role, Source, SourceKind, StoredRole, User};
use fusebox_domain::{
    Error, ErrorKind, Result,
    access::{
        Directory,
        grants::token_rights,
        permissions::{Permission, Principal, Scope, authorize},
        user_source,
    },
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::Name;

/// The secret that a request presents. The store has only its hash.
#[derive(Clone)]
pub enum Credential {
    Token(String),
    Session(String),
}

impl Credential {
    pub fn secret(&self) -> &str {
        let (Self::Token(secret) | Self::Session(secret)) = self;
        secret
    }

    /// Returns the key under which the directory holds this token or session.
    pub fn hash(&self) -> String {
        secret::hash(self.secret())
    }
}

/// The authenticated user or token behind a request.
#[derive(Clone)]
pub struct Caller {
    pub source: Source,
    pub role: Role,
    pub credential: Credential,
    /// The environment that a token is limited to, if any.
    pub environment: Option<Name>,
    /// Whether this is a user, or a token that was made for one.
    pub is_person: bool,
    /// The rights of the user or the token itself.
    own: Arc<[Right]>,
    granted: Arc<[Right]>,
}

impl Caller {
    /// Returns the caller for `FUSEBOX_ADMIN_TOKEN`, which is not in the directory.
    pub(super) fn admin_token(credential: &Credential) -> Self {
        Self {
            source: token_source(ADMIN_TOKEN, ADMIN_TOKEN),
            role: Role::Admin,
            credential: credential.clone(),
            environment: None,
            is_person: false,
            own: [Right::everywhere(Role::Admin)].into(),
            granted: Arc::default(),
        }
    }

    /// Looks up a credential by its `hash`.
    pub(super) fn find(directory: &Directory, credential: &Credential, hash: &str) -> Result<Self> {
        match credential {
            Credential::Token(_) => {
                let token = directory
                    .tokens
                    .get(hash)
                    .filter(|token| token.revoked_at.is_none());
                let token = token
                    .ok_or_else(|| unauthenticated("This token is not known, or was revoked."))?;
                let role = known_role(&token.name, &token.role)?;
                Ok(Self {
                    source: token_source(&token.id, &token.name),
                    role,
                    credential: credential.clone(),
                    environment: token.environment.clone(),
                    is_person: !role.is_token_only() && directory.is_personal(token),
                    own: token_rights(token, role).into(),
                    granted: Arc::default(),
                })
            }
            Credential::Session(secret) => {
                if let Some(session) = directory.sessions.get(hash)
                    && now() < session.expires_at
                    && let Some(account) = directory.users.get(&session.user)
                    && !account.user.disabled
                {
                    Self::signed_in(directory, &account.user, secret.clone())
                } else {
                    Err(unauthenticated("Your session has ended. Sign in again."))
                }
            }
        }
    }

    /// Returns the caller for one of a user's sessions.
    pub(crate) fn signed_in(
        directory: &Directory,
        user: &User,
        session_secret: String,
    ) -> Result<Self> {
        let role = known_role(&user.name, &user.role)?;
        Ok(Self {
            source: user_source(&user.name),
            role,
            credential: Credential::Session(session_secret),
            environment: None,
            is_person: true,
            own: [Right::everywhere(role)].into(),
            granted: directory.granted_to(&user.name).into(),
        })
    }

    pub fn principal(&self) -> Principal<'_> {
        Principal {
            name: &self.source.name,
            environment: self.environment.as_deref(),
            own: &self.own,
            granted: &self.granted,
        }
    }

    pub fn rights(&self) -> Vec<Right> {
        [&*self.own, &*self.granted].concat()
    }

    pub fn may(&self, permission: Permission, asset: Asset<'_>) -> bool {
        self.principal().may(permission, Scope::Asset(asset))
    }

    /// Fails, with the reason, unless the caller has `permission` for `asset`.
    pub fn require(&self, permission: Permission, asset: Asset<'_>) -> Result<()> {
        authorize(self.principal(), permission, Scope::Asset(asset))
    }

    /// See [`Principal::reaches`].
    pub fn reaches(&self, environment: Option<&Name>) -> bool {
        self.principal().reaches(environment)
    }
}

pub fn unauthenticated(detail: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, "unauthenticated", detail)
}

fn token_source(id: &str, name: &str) -> Source {
    Source {
        kind: SourceKind::Token,
        id: id.into(),
        name: name.into(),
    }
}

/// Fails for a role that only a newer release knows, because this release cannot tell what it
/// allows.
fn known_role(holder: &Name, role: &StoredRole) -> Result<Role> {
    role.known().ok_or_else(|| {
        Error::forbidden(format!(
            "{holder} has the role {}, which this release of Fusebox does not know, so it allows nothing here.",
            role.as_str()
        ))
    })
}
